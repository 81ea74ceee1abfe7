"""What an agent makes of each decision in a recorded round."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elfer_env.agents.base import Agent, as_batch
from elfer_env.agents.blame import blaming
from elfer_env.agents.lineup import given_to
from elfer_env.core.game import Game
from elfer_env.play.table import Chair


def opinion(chair: Chair, rounds: Sequence[Game], played: int) -> dict[str, Any]:
    """The agent's probabilities, choice and estimate of winning, in the current player's place."""
    game, agent, choice = rounds[-1], chair.agent, chair.choice(rounds)
    batch = as_batch(given_to(agent, game))
    with blaming(agent.name):
        known, wins = agent.preferences(*batch), agent.win_chances(*batch)
    chances = np.arange(game.rules.actions) == choice if known is None else known[0]
    listed = sorted(
        game.legal_actions(), key=lambda a: (a not in (played, choice), -float(chances[a]))
    )
    return {
        "player": game.current_player,
        "played": played,
        "choice": choice,
        # A move as likely as the agent's own choice is one that it might have made.
        "differs": bool(chances[played] < chances[choice]),
        "chances": sorted(([a, float(chances[a])] for a in listed[:10]), key=lambda pair: -pair[1]),
        "win_chance": None if wins is None else float(wins[0]),
    }


def opinions(agent: Agent, rounds: Sequence[Game], seat: int | None) -> list[dict[str, Any] | None]:
    """One for each move of the last round; None if it was forced, or would tell `seat` too much."""
    *earlier, game = rounds
    agent.check_rules(game.rules)
    chairs = [Chair(agent, each, game.rules.players) for each in range(game.rules.players)]
    return [
        opinion(chairs[position.current_player], [*earlier, position], played)
        if position.forced_action is None and seat in (None, position.current_player)
        else None
        for position, played in zip(game.positions(), game.actions, strict=False)
    ]
