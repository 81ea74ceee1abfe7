"""A recorded round, decision by decision: who lost how much, and how much was luck."""

import os
from collections.abc import Callable, Mapping
from typing import cast

import numpy as np

from elfer_env.core.cards import CARDS
from elfer_env.core.game import Game
from elfer_env.core.match import Match
from elfer_env.core.outcome import even_share, win_shares
from elfer_env.core.rng import derive
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, quoted, whole_number
from elfer_env.evaluation.grading.moves import GradedMove, grade_move, kind_of
from elfer_env.evaluation.grading.values import JUDGE, MAX_WORLDS, WORLDS
from elfer_env.evaluation.results import Interval, Review, ReviewedMove, ReviewedSeat
from elfer_env.files import PathLike, Stamp, stamp
from elfer_env.options import RuleFields
from elfer_env.records import Record
from elfer_env.version import __version__

REVIEW_VERSION = 1
_WORST = 3


def review(
    record: Record | Game | Match | PathLike,
    round: int | None = None,
    *,
    worlds: int = WORLDS,
    seed: int = 0,
    progress: Callable[[float], None] = lambda done: None,
) -> Review:
    """Grade each decision of a round, from what its seat could see at the time.

    Args:
        record: A record, its file, or the game or match itself. The round may be unfinished.
        round: Which round of a match, from 1; by default the last.
        worlds: How many choose the best move. It is then compared with the move that was played on
            four times as many. More find smaller mistakes, and take longer.
        seed: Fixes the worlds.
        progress: Called from time to time with the share of the work that is done, from 0 to 1.

    Returns:
        For each seat its decisions, its worst moves in words, and its result without the luck.
    """
    worlds, seed = whole_number("worlds", worlds, 1, MAX_WORLDS), whole_number("seed", seed)
    if isinstance(record, Match):
        record = Record(record.game, (), record)
    elif isinstance(record, Game):
        record = Record(record)
    elif isinstance(record, str | os.PathLike):
        record = Record.load(record)
    elif not isinstance(record, Record):
        raise ElferError(f"expected a Record, its file, a Game or a Match, not {quoted(record)}")
    game, moves = record.round(round), dict[tuple[int, int], GradedMove]()
    for number, (position, played) in enumerate(zip(game.positions(), game.actions, strict=False)):
        if position.forced_action is None:
            seen = position.observe(seat := position.current_player)
            moves[number + 1, seat] = grade_move(seen, played, worlds, derive(seed, number))
        progress((number + 1) / len(game.actions))
    names = record.names or [f"player {seat}" for seat in range(game.rules.players)]
    return {
        **cast(Stamp, stamp("review", REVIEW_VERSION)),
        "rules": cast(RuleFields, dict(vars(game.rules))),
        "round": int(round or len(record.games)),
        "rounds": len(record.games),
        "finished": game.is_over,
        "forfeited": game.forfeited,
        "judge": JUDGE,
        "worlds": worlds,
        "seed": seed,
        "package_version": __version__,
        "seats": [_seat(game, seat, name, moves) for seat, name in enumerate(names)],
    }


def _sum(terms: list[tuple[float, float]], start: float = 0) -> Interval:
    """Of independent estimates, each with its standard error."""
    means, errors = np.reshape(terms, (-1, 2)).T
    mean, margin = start + float(means.sum()), 1.96 * float(np.linalg.norm(errors))
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


def _seat(
    game: Game, seat: int, name: str, moves: Mapping[tuple[int, int], GradedMove]
) -> ReviewedSeat:
    rules, own = game.rules, {n: move for (n, mover), move in moves.items() if mover == seat}
    mistakes = sorted((n for n in own if own[n].is_mistake), key=lambda n: -own[n].loss[0])
    # If all played the best move, each would win an even share over all deals. The rest is skill.
    effects = [
        move.values.gain(move.played, move.best, (seat - mover) % rules.players)
        for (_, mover), move in moves.items()
    ]
    skill = _sum(effects, even_share(rules)) if game.is_over and game.forfeited is None else None
    result = float(win_shares(rules, game.penalties)[seat])
    return {
        "seat": seat,
        "name": name,
        "decisions": [_decision(rules, number, move) for number, move in own.items()],
        "loss": _sum([move.loss for move in own.values()]),
        "worst": [_in_words(rules, number, own[number]) for number in mistakes[:_WORST]],
        "result": result if skill else None,
        "without_luck": skill,
        "luck": result - skill["mean"] if skill else None,
    }


def _decision(rules: Rules, number: int, move: GradedMove) -> ReviewedMove:
    return {
        "move": number,
        "played": rules.family.action_name(move.played),
        "best": rules.family.action_name(move.best),
        "value": float(move.values.values[move.played]),
        "loss": move.loss[0],
        "error": move.loss[1],
        "exact": move.values.exact,
        "mistake": kind_of(move.played, move.best, rules.is_row_game) if move.is_mistake else None,
    }


def _in_words(rules: Rules, number: int, move: GradedMove) -> str:
    def doing(action: int) -> str:
        name = rules.family.action_name(action)
        if not rules.is_row_game:
            return f"guessing {name}"
        return f"laying {name}" if action < CARDS else "ending the turn"

    played, best = move.values.values[[move.played, move.best]]
    kind = kind_of(move.played, move.best, rules.is_row_game)
    return (
        f"Move {number} {kind}: {doing(move.played)} wins {played:.0%} of the time, and "
        f"{doing(move.best)} wins {best:.0%}."
    )
