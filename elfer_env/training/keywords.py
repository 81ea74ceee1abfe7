"""The keywords of `train`, for editors and type checkers. `config.py` says what each means."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from elfer_env.files import PathLike
from elfer_env.options import Encoding, Reward, VariantName

Algo = Literal[
    "selfplay", "sb3", "mmd", "dmc", "nfsp", "escher", "psro", "eccles", "fcp", "liam", "lookahead"
]


class _Settings(TypedDict, total=False):
    algo: Algo
    trainer: Algo | str | type
    players: int | Sequence[int]
    variant: VariantName | Sequence[VariantName]
    drop_blue: bool | Sequence[bool]
    play_on_after_draw: bool | Sequence[bool]
    colours: int
    numbers: tuple[int, int] | str
    hand_size: int
    reward: Reward
    seed: int
    minutes: float
    steps: int
    init: PathLike
    device: str
    threads: int
    encoding: Encoding
    network: (
        Literal["half_rows", "reader", "portable", "mlp", "compact_mlp"]
        | Literal["talker", "listener", "silent"]
        | str
        | Callable[..., Any]
    )
    width: int
    history: bool
    num_envs: int
    batch_size: int
    minibatch_size: int
    epochs: int
    learning_rate: float
    gamma: float
    gae_lambda: float
    clip: float
    entropy: float
    final_entropy: float
    value_weight: float
    max_grad_norm: float
    partners: Mapping[str, float] | str
    eval_against: str
    eval_games: int
    eval_points: int
    eval_exact: bool
    checkpoint_seconds: float
    keep: int
    # Self-play
    critic: Literal["state", "observation"]
    league: Mapping[str, float] | str
    snapshot_every: int
    snapshots: int
    unroll: int
    rounds: int
    episode: Literal["round", "match"]
    round_rewards: bool
    trick_rewards: bool
    expected_tricks: bool
    shuffle_calls: bool
    deaf: bool
    averaging: float
    # MaskablePPO
    opponents: str | Sequence[str]
    # The other algorithms
    backward_kl: float
    epsilon: float
    anticipation: float
    reservoir: int
    responses: int
    warm_start: bool
    payoff_games: int
    distillation: float
    own_decks: float
    spread: float
    belief_weight: float
    signalling: float
    call_entropy: float
    listening: float
    population: int
    population_steps: int
    encoder_learning_rate: float


class SweepSettings(_Settings, total=False):
    """What `sweep` can override in its file."""

    seeds: int | Sequence[int]
    grid: Mapping[str, Sequence[Any]]
    cases: Mapping[str, Mapping[str, Any]]


class TrainSettings(_Settings, total=False):
    """Every setting of the package's own trainers. A trainer of your own may take more."""

    out: PathLike


class ExploitSettings(TrainSettings, total=False):
    """What `exploit` passes on to `train`."""

    config: PathLike | None
    resume: bool
    overwrite: bool
    make_network: Callable[[], Any]
    progress: Callable[[float, str], None]
    callbacks: Sequence[Callable[[Any], object]]
