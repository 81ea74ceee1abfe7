"""Every training setting. A key in a TOML file is also a flag, and the flag wins."""

import contextlib
import itertools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import tomli_w
from pydantic import BeforeValidator, Field, model_validator

from elfer_env.agents.loading.code import CODE
from elfer_env.agents.loading.registry import default_partner
from elfer_env.agents.seats import check_partner
from elfer_env.baselines import NETWORKS
from elfer_env.core.common.rounds import REWARDS
from elfer_env.core.encoding import encoding_name
from elfer_env.core.match import MAX_ROUNDS
from elfer_env.core.rules import MIXABLE, OPTIONS, Rules
from elfer_env.core.variants import VARIANTS
from elfer_env.errors import ElferError, choice, quoted
from elfer_env.evaluation.jobs import Needs, cores
from elfer_env.networks.kinds import KINDS
from elfer_env.networks.weights import CUSTOM, MAX_WIDTH, Architecture
from elfer_env.options import Encoding, Reward
from elfer_env.settings import (
    Count,
    Flag,
    Number,
    OneOrMore,
    Settings,
    one_of,
    parse_count,
    with_rule_fields,
)

CONFIG_VERSION = 1
DEFAULT_MINUTES = 2.0
SNAPSHOTS = "snapshots"
_LEAST_STEPS_A_GAME = 64


def _shares(value: Any) -> Any:
    """A league as a flag has it: `blocker=0.3,snapshots=0.2`."""
    if not isinstance(value, str):
        return value
    pairs = [part.rpartition("=") for part in value.split(",") if part.strip()]
    if not all(name for name, _, _ in pairs):
        raise ElferError(f"write it as blocker=0.3,snapshots=0.2, not {quoted(value)}")
    return {name: share for name, _, share in pairs}


League = Annotated[
    dict[str, Annotated[Number, Field(ge=0, le=1)]], BeforeValidator(_shares), Field(max_length=64)
]


def _default_threads() -> int:
    if "WORLD_SIZE" in os.environ:
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:  # OpenMP ignores any other value too
        return min(cores(), 4, int(limit))
    return min(cores(), 4)


def _network_name(name: Any) -> str:
    if isinstance(name, str) and CODE.fullmatch(name.strip()):
        return name.strip()
    return choice("network", name, KINDS)


def _default_network(given: Mapping[str, Any]) -> str:
    variants = {*given.get("variant", ())}
    is_plain = given.get("encoding") or given.get("algo") == "sb3"
    if given.get("encoding") == "compact" or ("partners" in variants and is_plain):
        return "mlp"
    if "ratefix" in variants and not is_plain:
        return "compact_mlp"
    return next(name for name, kind in KINDS.items() if variants <= {*kind.VARIANTS})


def _default_league(given: Mapping[str, Any]) -> dict[str, float]:
    family = VARIANTS[given.get("variant", ["classic"])[0]].family
    return {family.baselines[-1]: 0.5, SNAPSHOTS: 0.1}


def curve_partner(shares: Mapping[str, float] | None) -> str | None:
    """Whom to measure a learner with that never plays with itself: its most frequent partner."""
    named = {name: share for name, share in (shares or {}).items() if name.lower() != SNAPSHOTS}
    return max(named, key=named.__getitem__) if sum(named.values()) > 1 - 1e-9 else None


def _default_partners(given: Mapping[str, Any]) -> dict[str, float] | None:
    partner = default_partner(Rules(variant=given.get("variant", ["classic"])[0]))
    return {str(partner): 1.0} if partner else None


if TYPE_CHECKING:  # which cannot derive from a class that a function makes
    _RuleFields = Settings
else:
    _RuleFields = with_rule_fields(MIXABLE)


class TrainConfig(_RuleFields):
    """The settings of every trainer, among them the arguments of `Rules`.

    `players`, `variant`, `drop_blue` and `play_on_after_draw` are lists, for self-play on each mix.
    """

    algo: str
    """selfplay (the default), sb3, mmd, dmc, nfsp, escher, psro, eccles, fcp, liam or lookahead."""
    trainer: str | None = None
    """A subclass of SelfPlay, as module:Class, or one of the names that algo takes."""
    reward: Annotated[Reward, one_of("reward", REWARDS)] = "win"
    """win or points."""
    seed: Count = Field(0, ge=0, lt=2**63)
    """Fixes the deals, the first weights and every random choice."""
    minutes: Number | None = Field(None, gt=0)
    """Budget in minutes; 2 if no budget is given."""
    steps: Count | None = Field(None, gt=0, lt=2**63)
    """Budget in the learner's decisions. With this alone, a run can be repeated exactly."""
    out: str | None = Field(None, min_length=1)
    """The run folder; by default a new one under runs/."""
    init: str | None = None
    """Start from these weights: a pretrained agent's name, a run folder or a weights file."""
    device: str = "cpu"
    """The torch device, such as cuda."""
    threads: Count = Field(default_factory=_default_threads, ge=1, le=256)
    """The most torch threads; by default the cores, up to 4 and up to OMP_NUM_THREADS."""
    encoding: Annotated[Encoding, BeforeValidator(encoding_name)] | None = None
    """What the network and the hooks work in: v0 or compact, which is the default of talker."""
    network: Annotated[str, BeforeValidator(_network_name)] = Field(
        default_factory=_default_network
    )
    """half_rows, reader, portable, mlp or module:Class. In partners: talker, listener or silent."""
    width: Count = Field(32, ge=1, le=MAX_WIDTH)
    """Units in a hidden layer."""
    history: Flag = True
    """Let the network see who laid what, and how long cards have waited."""
    num_envs: Count = Field(1024, ge=1, le=100_000)
    """Games played side by side."""
    batch_size: Count = Field(32_768, ge=2, le=4_000_000)
    """Decisions collected for each update."""
    minibatch_size: Count = Field(2048, ge=2)
    """Decisions in each gradient step."""
    epochs: Count = Field(1, ge=1, le=1000)
    """Passes over each batch."""
    learning_rate: Number = Field(8e-3, gt=0)
    """Adam's, at the start; it falls linearly to zero."""
    gamma: Number = Field(1.0, gt=0, le=1)
    """Discount for each of a seat's own decisions."""
    gae_lambda: Number = Field(0.9, ge=0, le=1)
    """Lower values trust the critic more, and the game's luck less."""
    clip: Number = Field(0.2, gt=0)
    """PPO's limit on the change of a probability ratio."""
    entropy: Number = Field(0.06, ge=0)
    """Weight of the entropy bonus at the start."""
    final_entropy: Number = Field(0.005, ge=0)
    """Its weight at the end."""
    value_weight: Number = Field(0.5, ge=0)
    """Weight of the value loss."""
    max_grad_norm: Number = Field(0.5, gt=0)
    """Gradients are scaled down to this norm."""
    partners: League | None = None
    """In partners: the share of games with each agent, or snapshots, as the learner's partner."""
    eval_against: str | None = None
    """The learning curve's opponent; by default blocker, or counter in ratefix."""
    eval_games: Count = Field(1000, ge=1, le=1_000_000)
    """Rounds for each point of the curve."""
    eval_points: Count = Field(20, ge=1, le=10_000)
    """Points on the curve after the first."""
    eval_exact: Flag | None = None
    """Add the exact exploitability to the curve, on a deck that the solver takes."""
    checkpoint_seconds: Number = Field(20, ge=0)
    """Time between checkpoints."""
    keep: Count | None = Field(None, ge=1, le=1000)
    """Keep the first weights as an agent, and this many more, evenly along the run."""

    @model_validator(mode="before")
    @classmethod
    def _fit_the_sizes(cls, given: Any) -> Any:
        """The default of either size gives way to the other size, if only that was given."""
        for name, other, pick in (
            ("minibatch_size", "batch_size", min),
            ("batch_size", "minibatch_size", max),
        ):
            default = cls.model_fields[name].default
            if name not in given and other in given and isinstance(default, int):
                with contextlib.suppress(ElferError):  # its own field will report it
                    return {**given, name: pick(default, max(parse_count(given[other]), 2))}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        for rules in self.rule_sets():
            if self.network in KINDS and rules.variant not in KINDS[self.network].VARIANTS:
                advice = "mlp with another trainer" if self.algo == "lookahead" else "mlp"
                raise ElferError(
                    f"a {self.network} network cannot play {rules.variant}: use {advice}"
                )
        if len({(rules.family, rules.actions) for rules in self.rule_sets()}) > 1:
            raise ElferError(
                "a run can mix row games, but not ratefix or partners with other rules"
            )
        check_partner(self.rule_sets()[0], self.partners)
        if sum((self.partners or {}).values()) > 1 + 1e-9:
            raise ElferError("the partners' shares add up to more than 1")
        self.architecture()
        if not (self.out or "").isprintable():
            raise ElferError(f"out is {quoted(self.out)}: write a path in TOML with / or in '...'")
        if self.minibatch_size > self.batch_size:
            raise ElferError(f"minibatch_size is larger than batch_size ({self.batch_size})")
        return self

    def _with_games_for_budget(self) -> Self:
        """With fewer games side by side, if the budget would run out before their rounds end."""
        most = max(self.steps // _LEAST_STEPS_A_GAME, 1) if self.steps else self.num_envs
        return self.model_copy(update={"num_envs": min(self.num_envs, most)})

    def rule_sets(self) -> list[Rules]:
        """The rules to train on. The curve is measured on the first."""
        rule_sets, given = [], {name: getattr(self, name) for name in OPTIONS}
        for values in itertools.product(*(given[name] for name in MIXABLE)):
            own = given | dict(zip(MIXABLE, values, strict=True))
            if len(given["drop_blue"]) > 1 and not Rules(own["players"], own["variant"]).drop_blue:
                own["drop_blue"] = None
            rule_sets.append(Rules(**own))
        return rule_sets

    def architecture(self) -> Architecture:
        """The network that the settings ask for."""
        rules = self.rule_sets()[0]
        players = None if rules.is_row_game else rules.players
        network = self.network if self.network in KINDS else CUSTOM
        if self.encoding == "compact" and network != CUSTOM:
            network = "compact_mlp" if network == "mlp" else network
            if not hasattr(KINDS[network], "in_compact"):
                raise ElferError(f"a {network} network reads v0: leave encoding out, or use mlp")
        return Architecture(
            network=network,
            width=self.width,
            history=self.history,
            ratefix_players=players,
            calls=bool(rules.setup.partners),
        )

    def opponent_names(self) -> list[str]:
        """The agents that the learner trains against."""
        return []

    def _prefixes(self) -> list[str]:
        """`deaf` and `shuffled`, where the learner plays as those prefixes would make it."""
        return []

    def partner_names(self) -> list[str]:
        """The agents that the learner trains with."""
        return [name for name in self.partners or () if name.lower() != SNAPSHOTS]

    def agent_names(self) -> list[str]:
        """Every agent that the run loads."""
        return [
            *filter(None, (self.eval_against, self.init)),
            *self.opponent_names(),
            *self.partner_names(),
        ]

    def _code_names(self) -> list[str]:
        """Every name that might import code."""
        return [*filter(None, {self.trainer, self.network} - {*NETWORKS}), *self.agent_names()]

    def _needs(self) -> Needs:
        return Needs(self.threads, int("cuda" in self.device))

    def to_dict(self) -> dict[str, Any]:
        """The settings as a file has them, with every default filled in."""
        values = self.model_dump(mode="json", include={*OPTIONS}) | self.model_dump(
            exclude={*OPTIONS}
        )
        if values["players"] == [None] and len(usual := {r.players for r in self.rule_sets()}) == 1:
            values["players"] = usual.pop()
        settings = {
            k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in values.items()
        }
        return {key: value for key, value in settings.items() if value is not None}

    def to_toml(self) -> str:
        """The text of a run's `config.toml`."""
        return tomli_w.dumps({"version": CONFIG_VERSION, **self.to_dict()})


class SelfPlayConfig(TrainConfig):
    """The self-play trainer's settings."""

    algo: str = "selfplay"
    critic: Annotated[str, one_of("critic", ("state", "observation"))] = "observation"
    """Self-play: what the critic sees, observation or state. The policy never sees the state."""
    league: League = Field(default_factory=_default_league)
    """Self-play: the share of games against each agent, or snapshots. The rest is self-play."""
    snapshot_every: Count = Field(10, ge=1)
    """Self-play: updates between snapshots."""
    snapshots: Count = Field(10, ge=1, le=1000)
    """Self-play: how many snapshots are kept."""
    unroll: Count | None = Field(None, ge=1, le=1000)
    """Self-play: decisions of a seat that a recurrent network's gradient spans; by default 8."""
    rounds: Count | None = Field(None, ge=1, le=MAX_ROUNDS)
    """Self-play: rounds through which memories last, as in a match; by default 1."""
    episode: Annotated[Literal["round", "match"], one_of("episode", ("round", "match"))] | None = (
        None
    )
    """Self-play: with match, its result is paid, and returns and gradients span its rounds."""
    round_rewards: Flag | None = None
    """Self-play: where the episode is a match, pay each round instead of the match's result."""
    trick_rewards: Flag | None = None
    """Self-play: in ratefix, pay each trick as it is taken, instead of the result."""
    expected_tricks: Flag | None = None
    """Self-play: with trick_rewards, pay the chance that the guess had, not what the cards gave."""
    shuffle_calls: Flag | None = None
    """Self-play: swap the words of the learner and its partners anew for each seat and match."""
    deaf: Flag | None = None
    """Self-play: in partners, the learner hears no call."""
    averaging: Number | None = Field(None, ge=0, le=1)
    """Self-play: the agent is a mean of past weights. 1 weighs all alike, and 0 only the last."""

    @model_validator(mode="after")
    def _check_league(self) -> Self:
        is_row_game = self.rule_sets()[0].is_row_game
        if not is_row_game and self.critic == "state" and not self.trainer:
            raise ElferError("the full-state critic is for the row games")
        if self._prefixes() and not self.rule_sets()[0].setup.partners:
            raise ElferError("shuffle_calls and deaf are for partners: no other game has calls")
        if self.trick_rewards and is_row_game:
            raise ElferError("trick_rewards is for ratefix: the row games have no tricks")
        if self.expected_tricks and not self.trick_rewards:
            raise ElferError("expected_tricks needs trick_rewards")
        if self.episode == "match" and not self.rounds:
            raise ElferError("an episode that is a match needs its number of rounds")
        if sum(self.league.values()) > 1 + 1e-9:
            raise ElferError("the league's shares add up to more than 1")
        return self

    def opponent_names(self) -> list[str]:
        return [name for name in self.league if name.lower() != SNAPSHOTS]

    def _prefixes(self) -> list[str]:
        chosen = {"deaf": self.deaf, "shuffled": self.shuffle_calls}
        return [prefix for prefix, is_set in chosen.items() if is_set]


class SB3Config(TrainConfig):
    """MaskablePPO's settings, with its own defaults."""

    algo: str = "sb3"
    opponents: Annotated[list[str], OneOrMore] = []
    """SB3: the agent to train against, or a pool; by default blocker, or counter in ratefix."""
    partners: League | None = Field(default_factory=_default_partners)
    num_envs: Count = Field(256, ge=1, le=100_000)
    batch_size: Count = Field(16_384, ge=2, le=4_000_000)
    minibatch_size: Count = Field(1024, ge=2)
    epochs: Count = Field(2, ge=1, le=1000)
    learning_rate: Number = Field(5e-3, gt=0)
    entropy: Number = Field(0.03, ge=0)

    @model_validator(mode="after")
    def _check_one_game(self) -> Self:
        if len(self.rule_sets()) > 1:
            raise ElferError("sb3 trains on one set of rules; lists are for self-play")
        if self.partners is not None and not curve_partner(self.partners):
            raise ElferError(
                "sb3 learns one seat, so the shares of named partners must add up to 1"
            )
        return self

    def opponent_names(self) -> list[str]:
        return self.opponents


#: What `algo` and `trainer` can name. Each is a class with a `Config`,
#: `__init__(config, run, make_network)` and `train()`.
ALGORITHMS = {
    "selfplay": "elfer_env.training.algorithms.selfplay:SelfPlay",
    "sb3": "elfer_env.training.algorithms.maskable_ppo:MaskedPPO",
    "mmd": "elfer_env.training.algorithms.mmd:MagneticMirrorDescent",
    "dmc": "elfer_env.training.algorithms.dmc:DeepMonteCarlo",
    "nfsp": "elfer_env.training.algorithms.nfsp:FictitiousSelfPlay",
    "escher": "elfer_env.training.algorithms.escher:Escher",
    "psro": "elfer_env.training.algorithms.psro:PolicySpaceResponseOracles",
    "eccles": "elfer_env.training.algorithms.eccles:SignallingAndListening",
    "fcp": "elfer_env.training.algorithms.fcp:FictitiousCoPlay",
    "liam": "elfer_env.training.algorithms.liam:LocalInformationAgentModelling",
    "lookahead": "elfer_env.training.lookahead.trainer:Lookahead",
}
#: Each `Config` that is known without importing torch. Its settings are flags too.
CONFIGS_WITH_FLAGS: dict[str, type[TrainConfig]] = {"selfplay": SelfPlayConfig, "sb3": SB3Config}
