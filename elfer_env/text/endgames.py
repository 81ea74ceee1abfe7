"""Finds endgames in which the move matters, and which no rule of thumb gets right."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from elfer_env.agents.lineup import Lineup
from elfer_env.agents.scripted import BlockerAgent
from elfer_env.agents.styles import Laying, StyleAgent
from elfer_env.core.arrays import Array, Ints
from elfer_env.core.cards import NUMBERS, colour_of, number_of
from elfer_env.core.game import Game
from elfer_env.core.game_array import GameArray
from elfer_env.core.rng import deal_key, derive
from elfer_env.core.rows.observation import OBSERVATION
from elfer_env.core.rules import Rules
from elfer_env.solver.endgame import search_within

RULES = Rules(2)
#: By the solver's positions, of which each level has fewer than this.
DIFFICULTIES = {"easy": 256, "medium": 2048, "hard": 2**17}
#: With fewer cards in the hands, the same endgame would turn up again and again.
_LEAST_CARDS = 8
#: A rule of thumb may solve this share more or less than guessing. With none, hardly any would do.
_MARGIN = 0.05
#: The squares of all rules' further leads, in puzzles, may add up to this.
_SLACK = 16
_BATCH = 256


class Endgame(NamedTuple):
    game: Game
    #: For each legal action: 1 if it wins against any defence, and else -1.
    values: dict[int, float]
    positions: int

    @property
    def difficulty(self) -> str:
        return next(name for name, most in DIFFICULTIES.items() if self.positions < most)

    @property
    def wins(self) -> Array:
        """[legal action]"""
        return np.array([*self.values.values()]) > 0


def solved(game: Game) -> Endgame:
    return Endgame(game, *search_within(game, DIFFICULTIES["hard"] - 1))


def traits(game: Game, card: int) -> list[float]:
    """What a rule of thumb might go by: the card, and the cards that wait behind it."""
    own, other = (game.hands[(game.current_player + steps) % 2] for steps in range(2))
    number = number_of(card)
    steps = [-1, 1] if number == 11 else [1 if number > 11 else -1]
    behind = [
        card + s * n for s in steps for n in range(1, NUMBERS) if 0 < number + s * n <= NUMBERS
    ]
    theirs = [each in other for each in behind]
    farthest = max((place for place, each in enumerate(behind) if each in own), default=0)
    return [
        number,
        colour_of(card),
        len(behind),
        sum(theirs),
        len(behind) - sum(theirs),
        sum(theirs[:farthest]),
        [*theirs, True].index(True),
        [*theirs, False].index(False),
        bool(behind) and behind[-1] in own,
    ]


def rules_of_thumb(game: Game) -> Array:
    """[rule, legal card]: how `blocker` chooses, and for each trait its most and its least."""
    cards, seen = game.legal_actions(), game.observe(game.current_player)
    values = np.transpose([traits(game, card) for card in cards])
    extremes = (values == pick(values, axis=1)[:, None] for pick in (np.max, np.min))
    chosen = np.vstack([np.equal(cards, BlockerAgent(0).act(seen)), *extremes])
    return np.asarray(chosen / chosen.sum(axis=1, keepdims=True))


def _decisive(seed: int, numbers: Ints, held_out: bool) -> list[tuple[int, Endgame]]:
    """The turns of these rounds that can be begun with a winning card, but with half at most.

    Later in a turn it is all but always right to hold back. Players who lay one card at random
    leave far more hard choices than good ones do.
    """
    games, found = GameArray([RULES], len(numbers), keeps_history=True), []
    player = StyleAgent(Laying(), derive(seed, "puzzles", numbers[0]))
    lineup, rows = Lineup([player], np.zeros((len(numbers), 2), np.int64)), games.rows
    games.deal(rows, deal_key(seed, held_out), numbers)
    games.play_forced(rows)
    while len(rows := rows[games.players(rows) >= 0]):
        seen = OBSERVATION.split(games.observe(rows, games.players(rows))[0])
        is_open = (seen["pile_size"] == 0) & (seen["has_laid"] == 0)
        for row in rows[is_open & (seen["hand_sizes"].sum(axis=1) >= _LEAST_CARDS)]:
            if (endgame := solved(games.game(row))).values and 0 < endgame.wins.mean() <= 0.5:
                found.append((int(numbers[row]), endgame))
        lineup.move(games, rows)
        games.play_forced(rows)
    return sorted(found, key=lambda pair: pair[0])


def hard_endgames(seed: int, held_out: bool = False) -> Iterator[tuple[int, Endgame]]:
    """Without end, each with its deal's number, and at most one from a deal.

    Keeping just those that a rule gets wrong would let its opposite solve them all. So one is kept
    only while every rule stays about as good as guessing, at each difficulty.
    """
    leads: dict[str, Any] = dict.fromkeys(DIFFICULTIES, 0.0)
    counts, last = Counter[str](), -1
    for start in itertools.count(0, _BATCH):
        for number, endgame in _decisive(seed, start + np.arange(_BATCH), held_out):
            level, wins = endgame.difficulty, endgame.wins
            lead = leads[level] + rules_of_thumb(endgame.game) @ wins - wins.mean()
            beyond = np.maximum(np.abs(lead) - _MARGIN * counts[level], 0)
            if number != last and beyond @ beyond <= _SLACK:
                leads[level], counts[level], last = lead, counts[level] + 1, number
                yield number, endgame
