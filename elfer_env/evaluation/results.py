"""The keys of the results. Each is a plain dict, and the same as its JSON file."""

from typing import Any, NotRequired, TypedDict

from elfer_env.files import Stamp
from elfer_env.options import Illegal, RuleFields, TrackName, VariantName

__all__ = [
    "Cell",
    "DatasetSummary",
    "Difference",
    "EvaluationResult",
    "ExploitResult",
    "GuessesResult",
    "Interval",
    "Puzzle",
    "PuzzleScore",
    "Report",
    "SolvedShare",
    "TournamentResult",
    "TrackRow",
]


class Interval(TypedDict):
    """A mean, and the ends of its 95% interval."""

    mean: float
    low: float
    high: float


class Difference(Interval):
    """The result of `agent` minus that of `minus`, on the same deals."""

    agent: str
    minus: str
    p_value: NotRequired[float]
    #: On a track: whether `minus` is an `entry`, or a published `baseline` or `rule`.
    minus_role: NotRequired[str]
    #: On a track: the chance that a seed of `agent` has a better score than a seed of `minus`.
    probability_of_improvement: NotRequired[float]
    #: In the first protocol: the game and the opponent.
    variant: NotRequired[VariantName]
    players: NotRequired[int]
    deck: NotRequired[str]
    against: NotRequired[str]


class _Versions(Stamp):
    env_version: str
    package_version: str


class _Match(_Versions, RuleFields, total=False):
    agent: str
    sees_hidden_cards: list[str]
    seed: int
    rounds: int
    games: int
    deals: int
    mean_penalty: float
    illegal: Illegal
    illegal_rate: float
    opponents_illegal_rate: float
    cut_off: int


class EvaluationResult(_Match):
    """What `Evaluation.to_dict` returns: its fields, the rules, and these figures."""

    against: str
    win_rate: float
    ci95: list[float]
    #: What each of several equal players would win: `1 / players`.
    even_share: float


class GuessesResult(TypedDict):
    """What `BestGuesses.to_dict` returns."""

    gain: float
    trick_share: float
    first_trick: float
    games: int
    win_rate: float
    ci95: list[float]


class ExploitResult(EvaluationResult):
    """What `exploit` returns. The win rate is that of the response."""

    #: Whether a better response may exist.
    lower_bound: bool
    training_steps: int
    training_seconds: float
    #: If the deck was solved.
    exploitability: NotRequired[float]
    information_sets: NotRequired[int]
    sampled: NotRequired[bool]
    #: In `ratefix`.
    per_trick: NotRequired[GuessesResult]


class TournamentResult(_Versions):
    """What `tournament` returns."""

    agents: list[str]
    sees_hidden_cards: list[str]
    rules: RuleFields
    games: int
    seed: int
    illegal: NotRequired[Illegal]
    illegal_rate: dict[str, float]
    #: `[one][other]`: the win rate of one agent with the other in every other seat.
    cross_play: dict[str, dict[str, Interval]]
    #: Each agent's win rate in games of three or more different agents.
    mixed: dict[str, Interval]
    ratings: dict[str, Interval]
    differences: list[Difference]


class Cell(TypedDict):
    """In the first protocol: one method against one opponent in one game."""

    agent: str
    variant: VariantName
    players: int
    deck: NotRequired[str]
    against: str
    games: int
    sees_hidden_cards: bool
    seeds: int
    #: One for each seed.
    win_rates: list[float]
    mean: Interval
    iqm: Interval
    mean_penalty: float
    illegal_rate: NotRequired[float]


class TrackRow(TypedDict):
    """One row of a track's leaderboard."""

    agent: str
    #: `entry` for yours, and else `baseline`, `rule`, `reference`, `context` or `floor`.
    role: str
    seeds: int
    games: int
    #: Why the row has a †: each way in which it does not follow the protocol.
    departures: list[str]
    #: By title. The first is `score`.
    columns: dict[str, Interval]
    tasks: dict[str, Interval]
    #: [seed][group of deals]: the score, or None if a task is missing.
    blocks: list[list[float]] | None
    illegal_rate: NotRequired[float]
    #: In `play`, in `learn` and in `adapt`.
    ms_a_decision: NotRequired[float]
    curve: NotRequired[dict[str, Any]]
    worst: NotRequired[dict[str, Any]]
    #: In `adapt`: by column, the share of the first rounds that it won, of the second, and so on.
    by_round: NotRequired[dict[str, list[float]]]


class Report(_Versions):
    """What `report` returns. It has `rows` for a track, and `cells` without one."""

    protocol: str
    comparisons: list[Difference]
    track: NotRequired[TrackName]
    rows: NotRequired[list[TrackRow]]
    protocol_games: NotRequired[int]
    cells: NotRequired[list[Cell]]


class Puzzle(Stamp):
    """What `puzzles` yields."""

    id: str
    prompt_version: int
    #: Messages, each with a `role` and a `content`.
    prompt: list[dict[str, str]]
    winning_moves: list[str]
    losing_moves: list[str]
    difficulty: str
    #: How many positions the solver had to search.
    positions: int


class SolvedShare(Interval):
    """The share of some puzzles that an agent solved."""

    puzzles: int
    by_guessing: float


class PuzzleScore(Stamp):
    """What `score_puzzles` returns."""

    agent: str
    set: str
    prompt_version: int
    package_version: str
    illegal_rate: float
    cut_off: int
    #: For `all`, and for each difficulty.
    solved: dict[str, SolvedShare]


class DatasetSummary(TypedDict):
    """What `write_dataset` returns."""

    #: For `minari.load_dataset`.
    name: str
    path: str
    episodes: int
    steps: int
    bytes: int
