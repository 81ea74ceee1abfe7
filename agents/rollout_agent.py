"""A search of one's own. Try it: elfer eval agents.rollout_agent:RolloutAgent --games 200"""

import numpy as np

from elfer_env import Agent, load_agent, resample_batch, rollout


class RolloutAgent(Agent):
    """Tries each legal action in the same sampled worlds, and takes the one that does best."""

    variants = ("classic", "number_change", "free_start", "junior", "mini")
    is_slow = True

    def __init__(self, seed=None, worlds=128):
        super().__init__(seed)
        self.worlds, self.policy = worlds, load_agent("blocker")

    def act_batch(self, observations, action_masks):
        parts = (slice(start, start + 16) for start in range(0, len(observations), 16))
        # A few games at a time, so that their worlds fit in the processor's cache.
        return np.concatenate([self.search(observations[at], action_masks[at]) for at in parts])

    def search(self, observations, action_masks):
        worlds = resample_batch(observations, self.worlds, seed=int(self.rng.integers(2**63)))
        games, actions = action_masks.nonzero()
        rows = games[:, None] * self.worlds + np.arange(self.worlds)
        first = actions.repeat(self.worlds)
        rewards = rollout(worlds[rows.ravel()], self.policy, first_actions=first)
        values = np.full(action_masks.shape, -np.inf)
        values[games, actions] = rewards[:, 0].reshape(rows.shape).mean(axis=1)  # we are seat 0
        # The policy's own choice breaks a tie.
        return (values + 1e-4 * self.policy.action_probs(observations, action_masks)).argmax(axis=1)
