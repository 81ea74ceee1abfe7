"""One seat of the game, with text in and text out."""

import functools
import string
from collections.abc import Sequence
from typing import Any, Unpack

import gymnasium
from gymnasium.spaces import Text
from gymnasium.vector.utils import read_from_shared_memory

from elfer_env.agents.loading.registry import AgentLike
from elfer_env.core.common.state import NO_ACTION
from elfer_env.core.game import Game
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, whole_number
from elfer_env.evaluation.grading.moves import grade_move
from elfer_env.evaluation.grading.values import MAX_WORLDS, WORLDS, check_gradable, values_of
from elfer_env.options import IllegalInEnv, Reward, RuleFields
from elfer_env.solo.gym_env import ElferGymEnv
from elfer_env.solo.seating import Opponents
from elfer_env.text.dialogue import RETRIES, Dialogue
from elfer_env.text.parser import MAX_REPLY
from elfer_env.text.prompts import PROMPT_VERSION, checked_version, looked_at


class _Text(Text):
    """`AsyncVectorEnv` reads its shared memory once, so a plain `Text` would never change."""


class _SharedTexts(Sequence[str]):
    """Reads that memory whenever it is looked at or copied."""

    def __init__(self, *arguments: Any) -> None:
        self._read = functools.partial(read_from_shared_memory.dispatch(Text), *arguments)

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __len__(self) -> int:
        return len(self._read())

    def __deepcopy__(self, memo: Any) -> Any:
        return self._read()


@read_from_shared_memory.register
def _read_texts(space: _Text, shared_memory: Any, n: int = 1) -> Any:
    return _SharedTexts(space, shared_memory, n)


class TextEnv(gymnasium.Env[str, str]):
    """A Gymnasium env for a language model: one seat's prompts go out, and its replies come in.

    It has the prompts and the retries of `TextAgent`, and plays forced moves by itself. An episode
    in which the model has no choice asks once for `END_TURN`, and then pays its result.

    Args:
        rules: The game to play; by default `classic` with four players.
        opponents: Anything that `load_agent` takes, or a list with one for each other seat. By
            default `blocker`, or `counter` in `ratefix`.
        opponent_pool: A list from which each other seat is drawn, for each episode.
        partner: In `partners`, who sits across the table; by default `caller`.
        seat: The model's; by default it is drawn for each episode.
        reward: `win` pays +1 to the winner, and the others share -1. `points` pays minus the
            penalty over 100.
        rounds: Make each episode a match of this many rounds.
        retries: How often the model is asked again after a reply without a legal move.
        illegal: What happens after that: `forfeit`, `substitute` a legal move, or `raise`.
        graded: Add `info["loss"]`, the chance to win that the move gave away, as in a review.
        worlds: For `graded`, as in `review`. Fewer are quicker and noisier.
        prompt_version: Of the wording, as for `prompt`.
        **rule_fields: The arguments of `Rules`, in place of `rules`.
    """

    _prompt_version = 1

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        opponents: Opponents = None,
        opponent_pool: Sequence[AgentLike] | None = None,
        partner: AgentLike | None = None,
        seat: int | None = None,
        reward: Reward = "win",
        rounds: int = 1,
        retries: int = RETRIES,
        illegal: IllegalInEnv = "forfeit",
        graded: bool = False,
        worlds: int = WORLDS,
        prompt_version: int = PROMPT_VERSION,
        **rule_fields: Unpack[RuleFields],
    ) -> None:
        self.rules = rules_from(rules, rule_fields, TextEnv)
        self._env = ElferGymEnv(
            self.rules,
            opponents=opponents,
            opponent_pool=opponent_pool,
            partner=partner,
            seat=seat,
            reward=reward,
            rounds=rounds,
            illegal=illegal,
            skip_forced=True,
            moves=True,
        )
        self._env._session.illegal._warned = True  # its advice is about masks
        self._retries = whole_number("retries", retries, 0, 100)
        self._prompt_version = checked_version(prompt_version)
        if graded:
            check_gradable(self.rules.family)
        self._worlds = whole_number("worlds", worlds, 1, MAX_WORLDS) if graded else 0
        self.observation_space = _Text(MAX_REPLY, min_length=0, charset=string.printable)
        self.action_space = _Text(MAX_REPLY, min_length=0, charset=string.printable)

    @property
    def game(self) -> Game:
        """The current round, hidden cards and all."""
        return self._env.game

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Deal, and play up to the model's first decision.

        Args:
            seed: Deal this seed's first game. Without one, the next game of the last seed is dealt.
            options: Those of the Gymnasium env, such as `seat`.

        Returns:
            The prompt, and an info with the `messages` to send and the `legal_moves`.
        """
        seen = self._env.reset(seed=seed, options=options)
        self._env._session.needs_reset = True
        shown, self.np_random = self._shown(*seen), self._env.np_random
        self._env._session.needs_reset = False
        return shown

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Take a reply, and play on to the model's next decision if it names a legal move.

        Args:
            action: The model's whole reply.

        Returns:
            The next text, the reward, whether the episode has ended, False, and the info. After a
            reply without a legal move, the text says so and asks again. The info also has the
            `move` that the reply named, and whether it was `legal`.
        """
        if self.game.is_over and not self._env._is_decided:
            raise ElferError("the round is over: call reset()")
        (dialogue := self._dialogue).hear(action)
        heard: dict[str, Any] = {"move": dialogue.move, "legal": dialogue.objection is None}
        if self._worlds:
            heard["loss"] = (
                self._loss(dialogue) if dialogue.is_over and not self.game.is_over else 0.0
            )
        if not dialogue.is_over:
            return dialogue.messages[-1]["content"], 0.0, False, False, self._info() | heard
        chosen = NO_ACTION if dialogue.action is None else dialogue.action
        observation, reward, is_over, _, info = self._env.step(chosen)
        self._env._session.needs_reset = True  # until the prompt has followed the game
        text, info = self._shown(observation, info)
        self._env._session.needs_reset = False
        return text, reward, is_over, False, info | heard

    def _loss(self, dialogue: Dialogue) -> float:
        """As in `grade`, an illegal move counts as the worst legal one."""
        seed, action = int(self.np_random.integers(2**63)), dialogue.action
        if dialogue.objection or action is None:
            values = values_of(self._seen, self._worlds, seed)
            action = int(values.actions[values.values[values.actions].argmin()])
        return grade_move(self._seen, action, self._worlds, seed).loss[0]

    def _shown(self, observation: Any, info: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        self._seen: Any = {key: info.pop(key) for key in ("action_mask", "moves")}
        self._seen["observation"], self._plain_info = observation, info
        if self.game.is_over and not self._env._is_decided:
            ending = (
                "You named no legal move, and lose." if info["forfeited"] else "The game is over."
            )
            return ending, info | {"messages": [], "legal_moves": []}
        self._dialogue = Dialogue(self._seen, self._retries, self._prompt_version)
        return self._dialogue.messages[0]["content"], self._info()

    def _info(self) -> dict[str, Any]:
        family, _, legal = looked_at(self._seen)
        return self._plain_info | {
            "messages": [dict(each) for each in self._dialogue.messages],
            "legal_moves": [*map(family.action_name, legal)],
        }
