"""Playing positions to their end, with any agent."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elfer_env.agents.lineup import Lineup
from elfer_env.agents.loading.registry import AgentLike, load_agent
from elfer_env.agents.mixture import for_several_seats
from elfer_env.core.arrays import Floats
from elfer_env.core.common.rounds import REWARDS
from elfer_env.core.game_array import GameArray
from elfer_env.core.illegal import as_actions
from elfer_env.core.positions import Positions, checked_positions
from elfer_env.core.rng import checked_seed, derive
from elfer_env.errors import ElferError, IllegalActionError, choice
from elfer_env.options import Illegal, Reward


def rollout(
    positions: Positions,
    agent: AgentLike | Sequence[AgentLike],
    *,
    first_actions: Any = None,
    seed: int | None = None,
    reward: Reward = "win",
    illegal: Illegal = "raise",
) -> Floats:
    """Play copies of the positions to the end of their rounds.

    Each seat decides on its own observation. An agent with a memory starts with a new one.
    `blocker` in all seats is the fastest by far, since it plays inside compiled code.

    Args:
        positions: They are left as they are. A finished one just gives its rewards.
        agent: Anything that `load_agent` takes, for all seats, or a list with one for each seat.
        first_actions: [position]: a move to make before the agents take over.
        seed: Fixes the agents' random choices. Without one, an object uses its own generator.
        illegal: What an agent's illegal move does: `raise`, or `substitute` a legal one.

    Returns:
        The rewards [position, seat].

    Raises:
        IllegalActionError: If one of `first_actions` is illegal.
        AgentError: If an agent raises an exception or plays an illegal move.
    """
    rule_sets, reward = checked_positions(positions)._rule_sets, choice("reward", reward, REWARDS)
    given: list[Any] = [*agent] if isinstance(agent, list | tuple) else [agent]
    seats = max(rules.players for rules in rule_sets)
    if len(given) not in (1, seats):
        raise ElferError(f"name one agent or {seats}, one for each seat, not {len(given)}")
    agents = [*map(load_agent, given if len(given) > 1 else map(for_several_seats, given))]
    seated = np.tile(np.arange(seats) % len(agents), (len(positions), 1))
    lineup = Lineup(agents, seated, illegal)
    for index, each in enumerate(agents):
        for rules in rule_sets:
            each.check_rules(rules)
        if seed is not None:
            lineup.seed(index, derive(checked_seed(seed), "rollout", index))
    games = GameArray.of(positions, lineup.keeps_history)
    if first_actions is not None and len(positions):
        rows = games.rows[games.players(games.rows) >= 0]
        actions = as_actions(first_actions, len(positions))[rows]
        if refusal := games.refusal(rows, actions):
            raise IllegalActionError("the first action in position {}: {}".format(*refusal))
        games.apply(rows, actions)
    lineup.play(games, games.rows)
    return games.rewards(games.rows, reward)
