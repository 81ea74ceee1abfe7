"""`SelfPlay` for the default network on a CPU: the same method, compiled and on all threads."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from elfer_env.core.arrays import Array, Bytes, Floats, Ints
from elfer_env.core.cards import ACTIONS
from elfer_env.core.compiled.jit import jit
from elfer_env.core.compiled.threads import in_parts
from elfer_env.core.rows.observation import STATE, observe, reveal
from elfer_env.networks.compiled.dense import Dense
from elfer_env.networks.compiled.half_rows import LAYERS, WORK, forward, new_work
from elfer_env.networks.torch_policy import Outputs
from elfer_env.training.algorithms import critic
from elfer_env.training.algorithms.selfplay import UNPATCHED, SelfPlay
from elfer_env.training.compiled.gradients import (
    METRICS,
    MORE,
    Bench,
    Decisions,
    Nets,
    add_gradients,
    correction,
)
from elfer_env.training.run import Run


def can_be_fused(config: Any) -> bool:
    is_plain = config.device == "cpu" and torch.get_default_dtype() == torch.float32
    is_patched = any(getattr(SelfPlay, name) is not hook for name, hook in UNPATCHED.items())
    return bool(is_plain and config.network == "half_rows" and not is_patched)


@jit
def _assess(
    nets: Nets,
    bench: Bench,
    games: Array,
    rows: Ints,
    opponents: Ints,
    seen: Bytes,
    logits: Floats,
    values: Floats,
    states: Floats,
) -> None:
    for at, row in enumerate(rows):
        game = games[row]
        observe(game, game.player + 0, seen)
        forward(nets.forward, nets.history, seen, bench.work, bench.cards, logits[at])
        values[at] = bench.work[WORK.outputs, 1]
        if nets.has_critic:  # which alone is shown the hidden cards
            reveal(game, game.player + 0, seen)
            critic.describe(seen, opponents[row], states[at])
            values[at] += correction(nets.forward, states[at], bench.more)


class FusedSelfPlay(SelfPlay):
    """Torch keeps the weights and takes the optimiser's steps. No hook may be overridden."""

    def __init__(self, config: Any, run: Run, make_network: Callable[[], nn.Module]) -> None:
        super().__init__(config, run, make_network)
        torch.set_num_threads(1)  # its idle threads would spin on the cores that ours need
        self._layers: list[Any] = [self.network.get_submodule(name) for name in LAYERS]
        if self.critic:
            self._layers += [each for each in self.critic.modules() if isinstance(each, nn.Linear)]
        shapes = [tuple(layer.weight.shape) for layer in self._layers]
        forward, backward = Dense.zeros(shapes), Dense.zeros(shape[::-1] for shape in shapes)
        self._nets = Nets(forward, backward, config.history, bool(self.critic))
        self._views = [(*forward.views(i), backward.views(i)[0]) for i in range(len(shapes))]
        self._is_compiled = False
        room = max(forward.room, backward.room)
        self._benches = [
            Bench(
                Dense.zeros(shapes),
                np.zeros(len(METRICS)),
                *new_work(room),
                np.zeros((MORE.size, room), np.float32),
            )
            for _ in range(config.threads)
        ]

    def _copy_weights(self) -> None:
        for layer, (weight, bias, transposed) in zip(self._layers, self._views, strict=True):
            weight[:], bias[:] = layer.weight.detach().numpy(), layer.bias.detach().numpy()
            transposed[:] = weight.T

    def collect(self) -> dict[str, Array]:
        self._copy_weights()
        batch = super().collect()
        if not self._is_compiled:  # before the clock starts
            self._is_compiled = bool(self._backward(batch, [np.zeros(1, np.int64)]))
        return batch

    def _assess(
        self, rows: Ints, seats: Ints, observation: Bytes
    ) -> tuple[Outputs, dict[str, Array]]:
        count, games, opponents = len(rows), self.games.states, self._league.opponents
        logits, values = np.empty((count, ACTIONS), np.float32), np.empty(count, np.float32)
        states = np.zeros((count, critic.WHOLE.size * self._nets.has_critic), np.float32)

        def work(part: int, start: int, stop: int) -> None:
            seen, own = np.empty(STATE.size, np.int8), slice(start, stop)
            out = logits[own], values[own], states[own]
            _assess(self._nets, self._benches[part], games, rows[own], opponents, seen, *out)

        in_parts(work, count, len(self._benches))
        outputs = Outputs(self.tensor(logits), self.tensor(values), (), torch.empty(count, 0))
        return outputs, {"value": values, "state": states}

    def _backward(self, batch: dict[str, Array], steps: list[Ints]) -> dict[str, Any]:
        picks, config = np.sort(steps[0]), self.config  # in the order of memory
        decisions = Decisions._make(batch[name] for name in Decisions._fields)
        settings = float(config.clip), float(self.run.entropy()), float(config.value_weight)

        def work(part: int, start: int, stop: int) -> None:
            bench = self._benches[part]
            bench.gradient.weights[:] = bench.metrics[:] = 0
            add_gradients(self._nets, bench, decisions, picks[start:stop], *settings)

        self._copy_weights()
        in_parts(work, len(picks), len(self._benches))
        total = np.sum([bench.gradient.weights for bench in self._benches], axis=0) / len(picks)
        gradient = self._nets.forward._replace(weights=total)
        for index, layer in enumerate(self._layers):
            for parameter, view in zip(
                (layer.weight, layer.bias), gradient.views(index), strict=True
            ):
                if parameter.requires_grad:
                    parameter.grad = self.tensor(np.ascontiguousarray(view))
        means = np.sum([bench.metrics for bench in self._benches], axis=0) / len(picks)
        return dict(zip(METRICS, means, strict=True))
