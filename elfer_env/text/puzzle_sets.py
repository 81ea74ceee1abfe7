"""Endgames as puzzles: fresh ones to train on, their reward, and a held-out set to be scored on."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from elfer_env.agents.loading.registry import AgentLike, load_agent
from elfer_env.core.cards import action_name
from elfer_env.core.game import Game
from elfer_env.errors import whole_number
from elfer_env.evaluation.questions import scored_answers
from elfer_env.evaluation.results import Puzzle, PuzzleScore, tokens_in
from elfer_env.evaluation.stats import estimate
from elfer_env.files import Stamp, read_stamped, stamp
from elfer_env.text.endgames import DIFFICULTIES, RULES, Endgame, hard_endgames, solved
from elfer_env.text.parser import Completions, named_moves
from elfer_env.text.prompts import ROUND_VERSION, prompt
from elfer_env.version import __version__

PUZZLE_VERSION = SCORE_VERSION = 1
MAX_PUZZLES = 10_000_000
HELD_OUT = "elfer-puzzles-1"
#: The first 500 of `hard_endgames` on its seed's held-out deals, as each deal's number and actions.
HELD_OUT_FILE = Path(__file__).with_name(f"{HELD_OUT}.json")


@functools.cache
def held_out_games() -> list[tuple[int, Game]]:
    stored, games = read_stamped(HELD_OUT_FILE, "puzzle-set", 1), []
    for number, actions in stored["games"].items():
        game = Game(RULES, stored["seed"], number=int(number), held_out=True)
        for action in bytes.fromhex(actions):
            game.apply(action)
        games.append((int(number), game))
    return games


def _position(game: Game) -> int:
    seat = game.current_player
    return hash((game.hands[seat], game.hands[1 - seat]))


def _fresh(seed: int) -> Iterator[tuple[int, Endgame]]:
    met = {_position(game) for _, game in held_out_games()}
    for number, endgame in hard_endgames(seed):
        if (position := _position(endgame.game)) not in met:
            met.add(position)
            yield number, endgame


def _line(name: str, endgame: Endgame) -> Puzzle:
    game, values = endgame.game, endgame.values
    return {
        **cast(Stamp, stamp("puzzle", PUZZLE_VERSION)),
        "id": name,
        "prompt_version": ROUND_VERSION,
        "prompt": prompt(game.observe(game.current_player)),
        "winning_moves": [action_name(action) for action in values if values[action] > 0],
        "losing_moves": [action_name(action) for action in values if values[action] < 0],
        "difficulty": endgame.difficulty,
        "positions": endgame.positions,
    }


def puzzles(count: int | None = None, seed: int = 0, *, held_out: bool = False) -> Iterator[Puzzle]:
    """Make two-player endgames whose winning moves are known exactly.

    Args:
        count: How many. By default fresh ones never end, and the held-out set is given whole.
        seed: Another seed gives other fresh puzzles.
        held_out: Give the fixed set `elfer-puzzles-1` instead.
    """
    count = None if count is None else whole_number("count", count, 1, MAX_PUZZLES)
    if held_out:
        lines = (_line(f"{HELD_OUT}-{number}", solved(game)) for number, game in held_out_games())
    else:
        fresh = _fresh(whole_number("seed", seed))
        lines = (_line(f"{seed}-{number}", endgame) for number, endgame in fresh)
    return itertools.islice(lines, count)


def puzzle_reward(
    completions: Completions,
    winning_moves: Sequence[Sequence[str]],
    **_: object,
) -> list[float]:
    """A reward function for TRL's `GRPOTrainer`.

    Args:
        completions: Each is a text, or a list of messages of which the last counts.
        winning_moves: For each completion, that column of its puzzle.
        **_: The other columns, which TRL passes too.

    Returns:
        1 for each completion that settles on a winning move, and else 0.
    """
    pairs = zip(named_moves(completions, winning_moves), winning_moves, strict=True)
    return [float(move in ([wins] if isinstance(wins, str) else wins)) for move, wins in pairs]


def score_puzzles(
    agent: AgentLike,
    count: int | None = None,
    seed: int = 0,
    progress: Callable[[float], None] = lambda done: None,
) -> PuzzleScore:
    """Measure how many of the held-out puzzles an agent solves.

    It is shown the position alone, as in the puzzle's prompt. An illegal move is a wrong answer.

    Args:
        agent: Anything that `load_agent` takes.
        count: Use only this many, from the first on.
        seed: For the agent's random choices.
        progress: Called from time to time with the share of the work that is done, from 0 to 1.

    Returns:
        The share that it solved with its interval, in all and for each difficulty.

    Raises:
        AgentError: If the agent raises an exception, or its server fails.
    """
    loaded, most = load_agent(agent, whole_number("seed", seed)), len(held_out_games())
    chosen = held_out_games()[: whole_number("count", most if count is None else count, 1, most)]
    games = [game for _, game in chosen]
    return scored_answers(loaded, games, functools.partial(_score, loaded.name, games), progress)


def _score(
    name: str, games: Sequence[Game], actions: list[int], usage: Counter[str]
) -> PuzzleScore:
    """`actions` are for the first of the games."""
    endgames = [*map(solved, games[: len(actions)])]
    values = [each.values.get(action, 0) for each, action in zip(endgames, actions, strict=True)]
    right, guessed = np.greater(values, 0), np.array([each.wins.mean() for each in endgames])
    levels = np.array([each.difficulty for each in endgames])
    parts = {"all": levels != ""} | {each: levels == each for each in DIFFICULTIES}
    score = {
        **stamp("puzzle-score", SCORE_VERSION),
        "agent": name,
        "set": HELD_OUT,
        "prompt_version": ROUND_VERSION,
        "package_version": __version__,
        "illegal_rate": values.count(0) / len(values),
        "cut_off": usage["cut_off"],
        "tokens": tokens_in(usage),
        "solved": {
            level: {"puzzles": int(part.sum()), "by_guessing": float(guessed[part].mean())}
            | estimate(right[part].astype(float))._asdict()
            for level, part in parts.items()
            if part.any()
        },
    }
    return cast(PuzzleScore, score)
