"""What an agent, and the exact solver, make of each decision in a recorded round."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elfer_env.agents.action_probs import stated_preferences, stated_probs
from elfer_env.agents.base import Agent, as_batch, is_shielded
from elfer_env.agents.errors import naming_failures_of
from elfer_env.agents.lineup import given_to
from elfer_env.core.game import Game
from elfer_env.play.human_match import Adviser
from elfer_env.solver.endgame import solve_within

#: For each decision, so that a deck that is dealt to its last card does not hold the page up.
_ENDGAME_POSITIONS = 2**17
#: An agent that chooses at random is not held to disagree with a move that it makes this often.
_PLAUSIBLE = 0.01


def opinion(adviser: Adviser, rounds: Sequence[Game], played: int) -> dict[str, Any]:
    """The agent's probabilities, choice and estimate of winning, in the current player's place.

    Unless they are `stated`, its `probs` only repeat the one choice that it made.
    """
    game, agent, choice = rounds[-1], adviser.agent, adviser.choice(rounds)
    batch, legal = as_batch(given_to(agent, game)), game.legal_actions()
    adviser.reseed(game)  # so that a search rates the move that it chose
    asked = Agent() if is_shielded(agent, batch[1]) else agent  # the first states nothing
    wins, known = asked.win_probs(*batch), stated_preferences(asked, *batch)
    probs = np.arange(game.rules.actions) == choice if known is None else np.asarray(known)[0]
    figures = np.append(probs[legal], [] if wins is None else wins[0])
    if not ((figures >= 0) & (figures <= 1 + 1e-6)).all():
        raise ValueError("its probabilities and its chance of winning must be from 0 to 1")
    choice = max(legal, key=lambda action: (probs[action], action == choice))
    mixture = stated_probs(asked, *batch)
    might_play = mixture is not None and mixture[0, played] >= _PLAUSIBLE
    listed = sorted(legal, key=lambda a: (a not in (played, choice), -float(probs[a])))
    return {
        "player": game.current_player,
        "played": played,
        "choice": choice,
        "differs": bool(probs[played] < probs[choice]) and not might_play,
        "chances": sorted(([a, float(probs[a])] for a in listed[:10]), key=lambda pair: -pair[1]),
        "stated": known is not None,
        "win_chance": None if wins is None else float(wins[0]),
    }


def opinions(agent: Agent, rounds: Sequence[Game], seat: int | None) -> list[dict[str, Any] | None]:
    """One for each move of the last round; None if it was forced, or would tell `seat` too much."""
    *earlier, game = rounds
    advisers = [Adviser(agent, each, game.rules.players) for each in range(game.rules.players)]
    with naming_failures_of(agent.name):
        agent.check_rules(game.rules)
        return [
            opinion(advisers[position.current_player], [*earlier, position], played)
            if position.forced_action is None and seat in (None, position.current_player)
            else None
            for position, played in zip(game.positions(), game.actions, strict=False)
        ]


def thrown_away(game: Game) -> dict[str, Any]:
    """By a move's place, what would have won instead; and the places that were too large to solve.

    With two players and an empty pile each knows the other's hand, so any seat may be shown this.
    """
    blunders, unsolved = {}, []
    for place, (position, played) in enumerate(zip(game.positions(), game.actions, strict=False)):
        is_open = game.rules.is_row_game and game.rules.players == 2 and not position.pile
        if is_open and position.forced_action is None:
            if not (values := solve_within(position, _ENDGAME_POSITIONS)):
                unsolved.append(place)
            elif values[played] < max(values.values()):
                blunders[place] = [action for action, value in values.items() if value > 0]
    return {"thrown_away": blunders, "unsolved": unsolved}
