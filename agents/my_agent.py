"""An agent of one's own. Try it: elfer eval agents.my_agent:OuterCardsFirst --players 2"""

import numpy as np

from elfer_env import END_TURN, OBSERVATION, Agent


class OuterCardsFirst(Agent):
    """Lays one card a turn: the one with the most of its own cards waiting behind it."""

    variants = ("classic",)

    def act(self, observation):
        legal = np.flatnonzero(observation["action_mask"])
        if legal[-1] >= END_TURN:  # END_TURN or DRAW
            return int(legal[-1])
        hand = OBSERVATION.split(observation["observation"])["hand"].reshape(4, 20)

        def waiting_behind(card):
            colour, number = card // 20, card % 20 + 1
            below, above = hand[colour, : number - 1].sum(), hand[colour, number:].sum()
            return below * (number <= 11) + above * (number >= 11)

        # self.rng is the agent's own generator, seeded by whoever loads it.
        return int(max(self.rng.permutation(legal), key=waiting_behind))
