"""What an agent makes of each decision in a recorded round."""

from typing import Any

import numpy as np

from elfer_env.agents.base import Agent, as_batch
from elfer_env.agents.network import PolicyAgent
from elfer_env.core.game import Game
from elfer_env.play.table import given_to


def opinion(agent: Agent, game: Game, played: int) -> dict[str, Any]:
    """The agent's probabilities, choice and estimate of winning, in the current player's place."""
    seen = given_to(agent, game)
    batch, choice = as_batch(seen), int(agent.act(seen))
    if isinstance(agent, PolicyAgent):
        chances = agent.probabilities(seen)
    elif (known := agent.action_chances(*batch)) is not None:
        chances = known[0]
    else:
        chances = np.arange(game.rules.actions) == choice
    wins = agent.win_chances(*batch)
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


def opinions(agent: Agent, game: Game, seat: int | None) -> list[dict[str, Any] | None]:
    """One for each move; None where it was forced, or would tell `seat` of another's hand."""
    agent.check_rules(game.rules)
    return [
        opinion(agent, position, played)
        if position.forced_action is None and seat in (None, position.current_player)
        else None
        for position, played in zip(game.positions(), game.actions, strict=False)
    ]
