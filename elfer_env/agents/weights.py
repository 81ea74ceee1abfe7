"""The weights file, and the forward passes that run it without torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from elfer_env.agents import tensors
from elfer_env.agents.features import ROW_FEATURES, TABLE_FEATURES, encode
from elfer_env.core.arrays import Array, Bytes, Floats, Ints
from elfer_env.core.cards import ACTIONS, END_TURN
from elfer_env.core.jit import jit_allocating
from elfer_env.core.rounds import observation_layout
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError
from elfer_env.files import PathLike, about, plain_keys, read_bytes, write_atomically
from elfer_env.settings import Count, Settings, one_of

WEIGHTS_VERSION = 1
WEIGHTS_FILE = "weights.safetensors"

#: Keeps the sum over about eight half-rows near the size of one.
POOL_SCALE = 0.25


class Architecture(Settings):
    """What it takes to rebuild a network. It names no code."""

    network: Annotated[str, one_of("network", ("half_rows", "mlp", "custom"))] = "half_rows"
    width: Count = Field(32, ge=1, le=4096)
    history: bool = True
    #: Set for `ratefix` alone, whose number of actions depends on it.
    ratefix_players: Count | None = Field(None, ge=2, le=6)

    @property
    def rules(self) -> Rules:
        """Rules with this network's observation and actions."""
        return Rules(self.ratefix_players, "ratefix") if self.ratefix_players else Rules()

    def layers(self) -> dict[str, tuple[int, int]]:
        """The outputs and inputs of each linear layer."""
        width, wide = self.width, 2 * self.width
        if self.network == "half_rows":
            return {
                "embed": (width, ROW_FEATURES),
                "gather": (wide, width + TABLE_FEATURES),
                "think": (wide, wide),
                "advise": (width, wide),
                "weigh": (width, width),
                "score": (1, width),
                "end_and_value": (2, wide),
            }
        inputs = observation_layout(self.rules).size
        return {
            "policy_1": (width, inputs),
            "policy_2": (width, width),
            "policy_3": (self.rules.actions, width),
            "value_1": (width, inputs),
            "value_2": (width, width),
            "value_3": (1, width),
        }

    def input_scale(self) -> Floats:
        """What the MLP multiplies an observation by."""
        layout = observation_layout(self.rules)
        scale: Floats = (1 / np.minimum(layout.high, 20)).astype(np.float32)
        if not self.history and not self.ratefix_players:
            for name in ("drawn", "laid_by", "waiting"):
                scale[layout[name]] = 0
        return scale


@jit_allocating
def _sum_by(groups: Ints, values: Floats, count: int) -> Floats:
    sums = np.zeros((count, values.shape[1]), np.float32)
    for row, group in enumerate(groups):
        for column in range(values.shape[1]):
            sums[group, column] += values[row, column]
    return sums


@dataclass(frozen=True)
class Weights:
    """A trained network."""

    architecture: Architecture
    tensors: dict[str, Array]
    #: How it was trained: `steps`, `seconds`, `seed`, `reward`.
    about: dict[str, Any]

    def save(self, path: PathLike) -> None:
        header = {"architecture": self.architecture.model_dump(), "about": self.about}
        write_atomically(path, tensors.pack("weights", WEIGHTS_VERSION, header, self.tensors))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a weights file, or the one in a run folder."""
        path = Path(path, WEIGHTS_FILE) if Path(path).is_dir() else path
        with about(path):
            data = read_bytes(path, tensors.MAX_TENSOR_BYTES)
            header, arrays = tensors.unpack("weights", WEIGHTS_VERSION, data)
            architecture = Architecture.parse(header.get("architecture", ()))
            if architecture.network != "custom":
                layers = architecture.layers().items()
                shapes: dict[str, tuple[int, ...]] = {f"{k}.weight": shape for k, shape in layers}
                tensors.check_shapes(arrays, shapes | {f"{k}.bias": s[:1] for k, s in layers})
                arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
            if architecture.network == "half_rows" and architecture.ratefix_players:
                raise ElferError("a half_rows network cannot be for ratefix")
            return cls(architecture, arrays, plain_keys("about", header.get("about", {})))

    def forward(self, observations: Bytes) -> tuple[Floats, Floats]:
        """Unmasked logits [game, action] and values [game]. It mirrors `training.networks`."""
        if self.architecture.network == "mlp":
            scaled = observations * self.architecture.input_scale()
            return self._tower("policy", scaled), self._tower("value", scaled)[:, 0]
        count, seen = len(observations), encode(observations, self.architecture.history)
        rows = self._relu("embed", seen.rows)
        pooled = _sum_by(seen.games, rows, count) * np.float32(POOL_SCALE)
        table = self._relu("gather", np.concatenate([pooled, seen.tables], axis=1))
        table = table + self._relu("think", table)
        advice = self._linear("advise", table)[seen.games[seen.choices]]
        choices = np.maximum(self._linear("weigh", rows[seen.choices]) + advice, 0)
        logits = _sum_by(seen.slots, self._linear("score", choices), count * ACTIONS)
        logits = logits.reshape(count, ACTIONS)
        logits[:, END_TURN], values = self._linear("end_and_value", table).T
        return logits, values

    def _linear(self, layer: str, inputs: Array) -> Floats:
        outputs: Floats = inputs @ self.tensors[f"{layer}.weight"].T
        outputs += self.tensors[f"{layer}.bias"]
        return outputs

    def _relu(self, layer: str, inputs: Array) -> Floats:
        outputs = self._linear(layer, inputs)
        return np.maximum(outputs, 0, out=outputs)

    def _tower(self, name: str, inputs: Array) -> Floats:
        return self._linear(f"{name}_3", self._relu(f"{name}_2", self._relu(f"{name}_1", inputs)))
