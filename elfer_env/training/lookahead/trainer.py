"""Self-play in which a judge with open hands rates every move. It made `pretrained-v1`.

A round's result says little about any one move. The judge's ratings of all moves in the same deal
share that deal's luck, so their differences are a far quieter signal.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import ACTIONS, COLOURS, NUMBERS
from elfer_env.core.decks import redeals
from elfer_env.core.game_array import GameArray
from elfer_env.core.rng import deal_key, derive, generator
from elfer_env.core.rows.observation import HAND_SIZES, HOLDER, PILE_SIZE, PLAYERS
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError
from elfer_env.networks import reader
from elfer_env.networks.base import UNREACHABLE
from elfer_env.networks.compiled.reader import InferenceBuffers
from elfer_env.networks.history_features import END
from elfer_env.networks.judge_features import STYLE, STYLES
from elfer_env.networks.reader import DEPTH, HOLDERS
from elfer_env.networks.torch_modules import TorchLayers, architecture_of
from elfer_env.settings import Count, Number
from elfer_env.training import ranks
from elfer_env.training.checkpoint import Learner
from elfer_env.training.config import League, TrainConfig
from elfer_env.training.lookahead.muon import Muon
from elfer_env.training.lookahead.rounds import Decisions, Settings, play_rounds
from elfer_env.training.run import Run


class Lookahead:
    """Collect decisions with every move judged, update the policy and the judge, and repeat."""

    class Config(TrainConfig):
        network: str = "reader"
        width: Count = Field(64, ge=1, le=4096)
        league: League = {"blocker": 0.35, "greedy": 0.07, "random": 0.07}
        own_decks: Number = Field(0, ge=0, le=1)
        batch_size: Count = Field(8192, ge=2, le=1_000_000)
        minibatch_size: Count = Field(1024, ge=2)
        learning_rate: Number = Field(8e-3, gt=0)
        gae_lambda: Number = Field(0.5, ge=0, le=1)
        entropy: Number = Field(0.01, gt=0)
        final_entropy: Number = Field(0.003, gt=0)
        epsilon: Number = Field(0.05, ge=0, le=1)
        spread: Number = Field(0.01, ge=0, le=1)
        value_weight: Number = Field(0.01, ge=0)
        belief_weight: Number = Field(0.003, ge=0)

        @model_validator(mode="after")
        def _check_lookahead(self) -> Self:
            if self.network != "reader" or self.reward != "win" or self.encoding == "compact":
                raise ElferError("lookahead trains a reader network on v0, for the reward win")
            if not {*self.league} <= {*STYLES[1:]} or sum(self.league.values()) > 1 + 1e-9:
                raise ElferError(
                    f"lookahead's league takes {', '.join(STYLES[1:])}, with shares up to 1 in all"
                )
            for name in ("gamma", "clip", "max_grad_norm"):
                if getattr(self, name) != TrainConfig.model_fields[name].default:
                    raise ElferError(f"{name} is no setting of lookahead")
            return self

    def __init__(self, config: Any, run: Run, make_network: Callable[[], nn.Module]) -> None:
        self.config, self.run, self.network = config, run, make_network().to(run.device)
        if architecture_of(self.network).network != "reader":
            raise ElferError("lookahead trains a reader network, and none of your own")
        self._layers, self._parameters = TorchLayers(self.network), [*self.network.parameters()]
        self.optimizer = Muon(self._parameters, config.learning_rate)
        run.restore(Learner(nn.ModuleDict({"network": self.network}), self.optimizer))

        seed = derive(config.seed, "lookahead", ranks.rank(), run.progress.updates)
        self.rng, self._key = np.random.default_rng(seed), deal_key(seed)
        self._action_rng, rule_sets = generator(seed, "actions"), config.rule_sets()
        own = round(config.own_decks * config.num_envs)
        rule_sets = [rule_sets[index] for index in self.rng.choice(len(rule_sets), config.num_envs)]
        rule_sets[:own] = map(self._with_any_deck, rule_sets[:own])
        self.games = GameArray(rule_sets, config.num_envs + 1)  # the last is for trying moves
        longest = max(rules.most_moves for rules in rule_sets)
        self.decisions = Decisions.room_for(config.batch_size + longest)

    def _with_any_deck(self, rules: Rules) -> Rules:
        while True:
            colours, numbers = self.rng.integers(len(COLOURS)), self.rng.integers(NUMBERS, size=2)
            low, high = sorted(1 + numbers)
            most = min((1 + colours) * (1 + high - low) // rules.players, 25)
            with contextlib.suppress(ElferError):  # not every deck can be played
                deck: dict[str, Any] = {"colours": 1 + colours, "numbers": (low, high)}
                deck["hand_size"] = self.rng.integers(2, max(most, 2) + 1)
                return Rules(**vars(rules) | deck)

    def train(self) -> None:
        count = 0 if self.run.is_done else self.collect()  # compiles before the clock starts
        self.run.begin()
        while not self.run.is_done:
            count = count or self.collect()
            self.run.after_update(count, self.update(count))
            count = 0

    def collect(self) -> int:
        """Fill `decisions` with whole rounds, and count them."""
        fused, count = self.run.snapshot().weights.fused, 0  # type: ignore[attr-defined]
        while count < self.run.affordable(self.config.batch_size):
            tries = (self._play(fused.buffers(), count) for _ in redeals(self.games.rules[0]))
            count = next(more for more in tries if more > count)
        return self.run.affordable(count)

    def _play(self, buffers: InferenceBuffers, count: int) -> int:
        config, logits = self.config, np.empty(ACTIONS, np.float32)
        shares = np.array([config.league.get(name, 0) for name in STYLES], float)
        shares[STYLE.itself] = max(1 - shares.sum(), 0)
        rows = self.rng.permutation(config.num_envs)[: config.batch_size // 16 + 1]
        self.games.deal(rows, self._key)
        styles = self.rng.choice(len(STYLES), len(rows), p=shares)
        wanted = self.run.affordable(config.batch_size)
        how = Settings(float(config.epsilon), float(config.gae_lambda), wanted)
        games, rng = self.games.states, self._action_rng
        return play_rounds(buffers, games, rows, styles, rng, logits, how, self.decisions, count)

    def update(self, count: int) -> dict[str, float]:
        config, reports = self.config, defaultdict(list)
        for group in self.optimizer.param_groups:
            group["lr"] = self.run.learning_rate()
        parts = max(self.run.affordable(config.batch_size) // config.minibatch_size, 1)
        for _ in range(config.epochs):
            order = self.rng.permutation(count)
            for picks in np.array_split(order, parts):
                report = self._losses(np.sort(picks))
                self.optimizer.zero_grad()
                loss = report["policy_loss"] + config.value_weight * report["value_loss"]
                loss += config.belief_weight * report["belief_loss"] + report["judge_loss"]
                loss.backward()
                ranks.average_gradients(self._parameters)
                self.optimizer.step()
                for name, value in report.items():
                    reports[name].append(value.item())
        return {name: float(np.mean(values)) for name, values in reports.items()}

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.run.device)

    def _losses(self, picks: Ints) -> dict[str, Tensor]:
        noted, states = self.decisions, self.decisions.state[picks]
        reading = reader.read(self._layers, states, self.config.history)
        players = states[:, PLAYERS].astype(np.float32)
        # `win_reward`, with the rounding that the recipe of pretrained-v1 had.
        rewards = self._tensor((noted.returns[picks] * players - 1) / (players - 1))
        ended = picks[noted.ends_turn[picks]]
        verdicts = reader.judge(self._layers, noted.after[ended], noted.style[ended])
        misjudged = functional.binary_cross_entropy_with_logits(
            verdicts, self._tensor(noted.returns_after[ended]), reduction="sum"
        )
        return {
            "policy_loss": self._policy_loss(reading.logits, picks),
            "value_loss": functional.mse_loss(reading.values, rewards),
            "belief_loss": self._belief_loss(reading, states),
            "judge_loss": misjudged / max(len(ended), 1),
        }

    def _policy_loss(self, logits: Tensor, picks: Ints) -> Tensor:
        """Fits `entropy * logits` to the judged chances, but for a constant.

        Weighted by the policy, that is the policy gradient over all actions with an entropy bonus.
        `spread` of the weight is even, so that a move that was given up can come back.
        """
        mask, entropy = self._tensor(self.decisions.mask[picks]).float(), self.run.entropy()
        policy = (logits.detach() + (1 - mask) * UNREACHABLE).softmax(1)
        weights = policy.lerp(mask / mask.sum(1, keepdim=True), self.config.spread)
        errors = self._tensor(self.decisions.judged[picks]) - entropy * logits
        errors = errors - (weights * errors).sum(1, keepdim=True)
        return (weights * errors.square()).sum() / (2 * entropy * len(picks))

    def _belief_loss(self, reading: reader.Reading, states: Bytes) -> Tensor:
        """The cross-entropy of the unseen cards' holders, summed over a decision's cards."""
        games, ends, depths = reading.seen.games, reading.seen.ends, np.arange(DEPTH)
        rows, depths = np.nonzero(depths < ends[:, END.length, None])
        cards = ends[rows, END.card] + depths * ends[rows, END.direction]
        holders = states[games[rows], HOLDER + cards].astype(np.int64)
        unseen = holders != 1
        rows, depths, holders = rows[unseen], depths[unseen], np.maximum(holders[unseen] - 1, 0)
        room = states[:, HAND_SIZES : HAND_SIZES + HOLDERS].astype(np.float32)
        room[:, 0] = states[:, PILE_SIZE]
        blind = np.log(room + 1e-9)[games[rows]]
        beliefs = self._layers.take(reading.beliefs.view(-1, HOLDERS), rows * DEPTH + depths)
        # Holders first: torch's softmax is slow over a short last axis.
        logits = (beliefs + self._tensor(blind)).T[None]
        loss = functional.cross_entropy(logits, self._tensor(holders)[None], reduction="sum")
        return loss / len(states)
