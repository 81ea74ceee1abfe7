"""An agent with a memory. Try it: elfer eval agents.gru_agent:GRUAgent --players 2

A GRU reads every move that the seat has seen, and adds its opinion to a shipped network's logits.
Its own weights are untrained, so it plays about as that network does. It shows the interface:
training/gru_self_play.py trains a recurrent network.
"""

import numpy as np
import torch
from torch import nn

from elfer_env import OBSERVATION, RecurrentAgent, RoundEnd, load_agent

WIDTH, ACTIONS, SEATS = 32, 82, 6
ROUND_END = SEATS * ACTIONS


def token(move, seat, players):
    """Who did what, with the seats counted from the agent's own."""
    if isinstance(move, RoundEnd):
        return ROUND_END
    return (move.player - seat) % players * ACTIONS + move.action


class GRUAgent(RecurrentAgent):
    variants = ("classic", "number_change", "free_start", "junior")
    wants_moves = True

    def __init__(self, seed=None):
        super().__init__(seed)
        self.prior = load_agent("pretrained-medium-v0")
        with torch.random.fork_rng(devices=[]):  # the same weights in every instance
            torch.manual_seed(0)
            self.embed = nn.Embedding(ROUND_END + 1, WIDTH)
            self.gru = nn.GRU(WIDTH, WIDTH)
            self.opinion = nn.Linear(WIDTH, ACTIONS)

    def initial_memory(self):
        """One for each seat of each game, kept through a match's rounds."""
        return torch.zeros(WIDTH)

    @torch.no_grad()
    def step_batch(self, observations, action_masks, memories, moves):
        players = OBSERVATION.split(observations)["players"].tolist()
        tokens = [
            # Whoever opens a round has seen no move yet, and gets the mark of a round's end.
            torch.tensor([token(move, told.seat, count) for move in told] or [ROUND_END])
            for told, count in zip(moves, players, strict=True)
        ]
        packed = nn.utils.rnn.pack_sequence(tokens, enforce_sorted=False)
        packed = packed._replace(data=self.embed(packed.data))
        _, (after,) = self.gru(packed, torch.stack(memories)[None])
        logits = self.prior.forward(observations)[0] + self.opinion(after).numpy()
        return np.where(action_masks, logits, -np.inf).argmax(axis=1), after.unbind()
