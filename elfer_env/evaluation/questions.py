"""Asks an agent for one move in each of some positions."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from elfer_env.agents.base import Agent
from elfer_env.agents.errors import ServerError
from elfer_env.agents.lineup import Lineup
from elfer_env.core.game import Game
from elfer_env.core.game_array import GameArray
from elfer_env.evaluation.arena import deals_per_batch

Result = TypeVar("Result")


def scored_answers(
    agent: Agent,
    games: Sequence[Game],
    score: Callable[[list[int], Counter[str]], Result],
    progress: Callable[[float], None],
) -> Result:
    """It is shown each position without its past. `score` gets its moves, legal or not.

    If its server fails, the error has the score of the first positions.
    """
    rule_sets = [*dict.fromkeys(game.rules for game in games)]
    for rules in rule_sets:
        agent.check_rules(rules)
    actions: list[int] = []
    size, before = deals_per_batch(rule_sets[0], agent), agent._usage()
    for start in range(0, len(games), size):
        try:
            actions += _answers(agent, games[start : start + size])
        except ServerError as error:
            error.finished = score(actions, agent._usage() - before) if actions else None
            raise
        progress(len(actions) / len(games))
    return score(actions, agent._usage() - before)


def _answers(agent: Agent, games: Sequence[Game]) -> list[int]:
    """As in an evaluation, a batch has one set of rules."""
    actions = np.empty(len(games), np.int64)
    for rules in dict.fromkeys(game.rules for game in games):
        places = [place for place, game in enumerate(games) if game.rules == rules]
        batch = GameArray.of([games[place] for place in places])
        lineup = Lineup([agent], np.zeros((len(places), rules.players), np.int64))
        actions[places] = lineup.proposals(0, batch, batch.rows, batch.players(batch.rows))
    return [*actions.tolist()]
