"""The keys of the results. Each is a plain dict, and the same as its JSON file."""

from collections import Counter
from typing import Any, NotRequired, TypedDict

from elfer_env.files import Stamp
from elfer_env.options import Illegal, RuleFields, TrackName, VariantName

__all__ = [
    "Cell",
    "DatasetSummary",
    "Difference",
    "EvaluationResult",
    "ExploitResult",
    "Grade",
    "GuessesResult",
    "Interval",
    "MeanLoss",
    "MistakeLoss",
    "PositionPrompt",
    "Puzzle",
    "PuzzleScore",
    "Report",
    "Review",
    "ReviewedMove",
    "ReviewedSeat",
    "SolvedShare",
    "Tokens",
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
    #: On a track: the chance that a seed of `agent` beats a seed of `minus` in a task.
    probability_of_improvement: NotRequired[float]
    #: In the first protocol: the game and the opponent.
    variant: NotRequired[VariantName]
    players: NotRequired[int]
    deck: NotRequired[str]
    against: NotRequired[str]


class Tokens(TypedDict):
    """What language models read and wrote, as far as their replies said so."""

    prompt: int
    completion: int


def tokens_in(usage: Counter[str]) -> Tokens:
    return {"prompt": usage["prompt"], "completion": usage["completion"]}


class _Versions(Stamp):
    env_version: str
    package_version: str


class WithPartner(TypedDict, total=False):
    #: In `partners`, unless that was a copy of the agent.
    partner: str


class _Match(_Versions, RuleFields, WithPartner, total=False):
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
    tokens: Tokens


class EvaluationResult(_Match):
    """What `Evaluation.to_dict` returns: its fields, the rules, and these figures."""

    against: str
    win_rate: float
    ci95: list[float]
    #: What each of several equal players would win.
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
    #: In `partners`: the response that hears no call, and how much more the other one wins.
    deaf: NotRequired[EvaluationResult]
    overhearing: NotRequired[Interval]


class TournamentResult(_Versions):
    """What `tournament` returns."""

    agents: list[str]
    sees_hidden_cards: list[str]
    rules: RuleFields
    games: int
    seed: int
    illegal: NotRequired[Illegal]
    illegal_rate: dict[str, float]
    #: `[one][other]`: the win rate of one agent with the other in every opponent's seat.
    cross_play: dict[str, dict[str, Interval]]
    #: Each agent's win rate in rounds with three or more different agents.
    mixed: dict[str, Interval]
    ratings: dict[str, Interval]
    differences: list[Difference]
    #: In `partners`: `[one][other]` is their win rate as a pair, against a pair of `against`.
    as_partners: NotRequired[dict[str, dict[str, Interval]]]
    against: NotRequired[str]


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


class CallMeanings(_Versions):
    """What `call_meanings` returns."""

    agent: str
    against: str
    meaning: str
    seed: int
    games: int
    #: [half-row][call]: how often. Index 0 stands for no half-row, and for silence.
    counts: list[list[int]]
    #: Between the two, in bits.
    mutual_information: float
    #: What that comes to when the calls are set against the needs of other rounds.
    by_chance: float


class TrackRow(TypedDict):
    """One row of a track's leaderboard."""

    agent: str
    #: `entry` for yours, and else `baseline`, `rule`, `reference`, `context` or `floor`.
    role: str
    seeds: int
    games: int
    #: The most that one of its runs trained on. A published baseline has its recipe's budget.
    decisions: NotRequired[int]
    #: Of a published baseline: what it is, and how it departs from its paper.
    note: NotRequired[str]
    #: Why the row has a †: each way in which it does not follow the protocol.
    departures: list[str]
    #: By title. The first is `score`.
    columns: dict[str, Interval]
    tasks: dict[str, Interval]
    #: By task: each seed's figure.
    by_seed: NotRequired[dict[str, list[float]]]
    #: [seed][group of deals]: the score, or None if a task is missing.
    blocks: list[list[float]] | None
    illegal_rate: NotRequired[float]
    #: In `team`, in `play`, in `learn` and in `adapt`.
    worth_of_calls: NotRequired[Interval]
    ms_a_decision: NotRequired[float]
    curve: NotRequired[dict[str, Any]]
    worst: NotRequired[dict[str, Any]]
    #: In `adhoc`, by column: the last five rounds of a match, and each of its rounds.
    last_five: NotRequired[dict[str, Interval]]
    each_round: NotRequired[dict[str, list[Interval]]]
    #: In `adapt`: by column, the share of the first rounds that it won, the second, and so on.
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
    tokens: Tokens
    #: For `all`, and for each difficulty.
    solved: dict[str, SolvedShare]


class PositionPrompt(Stamp):
    """What `position_prompts` yields."""

    id: str
    prompt_version: int
    #: Messages, each with a `role` and a `content`.
    prompt: list[dict[str, str]]
    players: int
    phase: str
    legal_moves: list[str]
    #: For each legal move: its chance to win.
    values: list[float]


class MeanLoss(Interval):
    """The mean loss on some of the positions."""

    positions: int


class MistakeLoss(Interval):
    """The part of the mean loss that comes from one kind of mistake."""

    #: How many of the moves were of this kind, and not the best.
    moves: int


class Grade(Stamp):
    """What `grade` returns. A loss is a chance to win that was given away, so lower is better."""

    agent: str
    set: str
    judge: str
    package_version: str
    sees_hidden_cards: bool
    positions: int
    loss: Interval
    by_phase: dict[str, MeanLoss]
    by_players: dict[str, MeanLoss]
    #: These add up to `loss`.
    by_mistake: dict[str, MistakeLoss]
    illegal_rate: float
    cut_off: int
    tokens: Tokens
    #: For each position, with its weight: for a paired test of two agents. Their mean is `loss`.
    losses: list[float]


class ReviewedMove(TypedDict):
    """One decision in a review."""

    #: Which of the round's moves it is, from 1.
    move: int
    played: str
    best: str
    #: The chance to win after the move that was played.
    value: float
    #: How much higher that is after the best move, and the standard error of the difference.
    loss: float
    error: float
    exact: bool
    #: Its kind, or None if the loss is within the noise or below 0.01.
    mistake: str | None


class ReviewedSeat(TypedDict):
    """One seat in a review."""

    seat: int
    name: str
    decisions: list[ReviewedMove]
    #: The sum over its decisions.
    loss: Interval
    #: Its three worst mistakes at most, in words.
    worst: list[str]
    #: Its share of the win, that share without the luck of the cards, and the first minus the
    #: second. They are None if the round is unfinished or was forfeited.
    result: float | None
    without_luck: Interval | None
    luck: float | None


class Review(Stamp):
    """What `review` returns."""

    rules: RuleFields
    #: Which of the record's rounds it is, from 1, and how many there are.
    round: int
    rounds: int
    finished: bool
    #: The seat that ended the round with an illegal move, if one did.
    forfeited: int | None
    judge: str
    worlds: int
    seed: int
    package_version: str
    seats: list[ReviewedSeat]


class DatasetSummary(TypedDict):
    """What `write_dataset` returns."""

    #: For `minari.load_dataset`.
    name: str
    path: str
    episodes: int
    steps: int
    bytes: int
