"""The shipped agents. A versioned name never changes its weights; a bare name is the newest."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from elfer_env.agents.network import StoredAgent
from elfer_env.agents.weights import Weights
from elfer_env.core.arrays import Bytes, Floats
from elfer_env.core.cards import ACTIONS
from elfer_env.core.rows.observation import PLAYERS, VARIANT
from elfer_env.core.rules import Rules
from elfer_env.core.variants import ROW_GAMES
from elfer_env.errors import choice

_FOLDER = Path(__file__).parent / "shipped"

NEWEST = {
    "pretrained": "pretrained-v0",
    "pretrained-medium": "pretrained-medium-v0",
    "pretrained-easy": "pretrained-easy-v0",
}
ABOUT = {
    "pretrained": "The strongest self-play network.",
    "pretrained-medium": "A short run of the same trainer, a little above blocker.",
    "pretrained-easy": "A very short run, between greedy and blocker.",
}
NAMES = (*NEWEST, *NEWEST.values())


@functools.cache
def _weights(name: str, variant: str, players: int) -> Weights:
    """The specialist for this table if there is one, else the network for all row games."""
    specialist = _FOLDER / name / f"{variant}-{players}.safetensors"
    return Weights.load(specialist if specialist.exists() else specialist.with_stem("general"))


class PretrainedAgent(StoredAgent):
    """A shipped network, which picks its weights from the observation."""

    variants = ("classic", "number_change", "free_start", "junior")

    def __init__(
        self, name: str = "pretrained", seed: int | None = None, temperature: float = 0.0
    ) -> None:
        super().__init__(seed, temperature)
        name = choice("pretrained agent", name, NAMES)
        self.name = self._folder = NEWEST.get(name, name)

    def weights_for(self, rules: Rules) -> Weights:
        self._check_variant(rules.variant)
        return _weights(self._folder, rules.variant, rules.players)

    def _content(self) -> Any:
        return self._folder, self.temperature

    def forward(self, observations: Bytes) -> tuple[Floats, Floats]:
        tables = observations[:, PLAYERS : VARIANT + 1].tobytes()
        if len(observations) and tables == tables[:2] * len(observations):  # the usual case
            name = ROW_GAMES[tables[1]] if tables[1] < len(ROW_GAMES) else "this variant"
            self._check_variant(name)
            return _weights(self._folder, name, tables[0]).forward(observations)
        logits = np.empty((len(observations), ACTIONS), np.float32)
        values, codes = np.empty(len(observations), np.float32), np.frombuffer(tables, np.int16)
        for code in np.unique(codes):
            games = codes == code
            logits[games], values[games] = PretrainedAgent.forward(self, observations[games])
        return logits, values
