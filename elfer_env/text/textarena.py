"""Importing this registers `ElferRaus-v0` with TextArena, and an unwrapped `ElferRaus-v0-raw`."""

from typing import Any, Unpack

from elfer_env.errors import require

require("textarena")

import textarena

from elfer_env.core.game import Game
from elfer_env.core.rng import checked_seed
from elfer_env.core.rules import rules_from
from elfer_env.core.seat_log import SeatLog
from elfer_env.errors import ElferError, whole_number
from elfer_env.options import RuleFields
from elfer_env.text.dialogue import RETRIES, Dialogue


class ElferRausEnv(textarena.Env):  # type: ignore[misc]
    """One round. A reply is shown to nobody, since its reasoning would give the hand away.

    Args:
        retries: How often a reply without a legal move is objected to. After that it forfeits.
        rule_fields: The arguments of `Rules`, but `players`.
    """

    def __init__(self, retries: int = RETRIES, **rule_fields: Unpack[RuleFields]) -> None:
        self._retries, self._fields = whole_number("retries", retries, 0, 100), rule_fields

    def reset(self, num_players: int, seed: int | None = None) -> None:
        rules, seed = rules_from(None, self._fields | {"players": num_players}), checked_seed(seed)
        (game := Game(rules, seed)).play_forced()
        # A round in which nobody has a choice asks for its first move.
        self.game = Game(rules, seed) if game.is_over else game
        # Given the seed, it would seed Python's global generator.
        self.state = textarena.FFAMultiPlayerState(num_players, error_allowance=0)
        self.state.reset()
        self._seat_logs = [SeatLog(seat) for seat in range(num_players)]
        self._ask()

    def step(self, action: str) -> tuple[bool, dict[str, Any]]:
        game, state = self.game, self.state
        if game.is_over:
            raise ElferError("the round is over: call reset()")
        dialogue = self._dialogue
        dialogue.hear(action)
        if reason := dialogue.objection:
            state.made_invalid_move = True
            if dialogue.is_over:
                state.set_invalid_move(reason)
                game.forfeit()
            else:  # not in TextArena's words, which count the players from 0, unlike the prompt
                self._tell(f"{reason}\n\n{dialogue.messages[0]['content']}")
        elif dialogue.action is not None:
            game.apply(dialogue.action)
            game.play_forced()
        if game.is_over:
            ending = f"Invalid move: {reason}" if reason else f"Won by {[*game.winners]}."
            state.set_game_outcome(dict(enumerate(game.rewards())), ending)
        done, info = state.step(rotate_player=False)
        if not (done or reason):
            self._ask()
        return done, info

    def _ask(self) -> None:
        seat = self.game.current_player
        self.state.manually_set_current_player_id(seat)
        seen = {**self.game.observe(seat), "moves": self._seat_logs[seat].tell(self.game)}
        self._dialogue = Dialogue(seen, self._retries)
        self._tell(self._dialogue.messages[0]["content"])

    def _tell(self, text: str) -> None:
        kind = textarena.ObservationType.PROMPT
        self.state.add_observation(text, kind, to_id=self.game.current_player)


class LatestPrompt(textarena.ObservationWrapper):  # type: ignore[misc]
    """Each prompt stands alone, so the earlier ones are left out."""

    _latest = ""

    def observation(self, player_id: int, observation: list[tuple[int, str, Any]]) -> str:
        self._latest = "\n\n".join(text for _, text, _ in observation) or self._latest
        return self._latest


textarena.register("ElferRaus-v0", ElferRausEnv, [LatestPrompt])
textarena.register("ElferRaus-v0-raw", ElferRausEnv)
