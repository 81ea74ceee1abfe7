"""The exact solver's strategies as agents."""

import numpy as np

from elfer_env.agents.action_probs import UnstatedError, legal_only, stated_probs
from elfer_env.agents.base import Agent, one_hot
from elfer_env.agents.infostate import InfostateAgent
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import ACTIONS
from elfer_env.core.history import SeatHistory
from elfer_env.core.ratefix.observation import PLAYERS
from elfer_env.core.rows.family import ROWS
from elfer_env.core.rows.seen_rules import rules_of
from elfer_env.core.rules import Rules
from elfer_env.core.variants import variants_of
from elfer_env.errors import ElferError
from elfer_env.solver.guesses import from_seat, trick_probs
from elfer_env.solver.strategies import TOLERANCE, checked_tolerance, equilibrium_of
from elfer_env.solver.tree import Tree, check_size, tree_of, within_memory


class TreeAgent(InfostateAgent):
    """Plays a policy that has a weight for each sequence of a tree."""

    def policy(self, tree: Tree, opener: int) -> Array:
        """[sequence], for the rounds that this seat opens."""
        raise NotImplementedError

    def probs(self, history: SeatHistory, observation: Bytes) -> Array:
        self.check_rules(rules := rules_of(observation, len(history.hand)))
        tree, probs = tree_of(rules), np.zeros(ACTIONS)
        own = tree.find(history)
        probs[tree.actions[own]] = self.policy(tree, history.first_player)[own]
        return probs


class EquilibriumAgent(TreeAgent):
    """Solves a small two-player deck with CFR+, and plays that strategy."""

    name = "equilibrium"
    variants = variants_of(ROWS)

    def __init__(self, seed: int | None = None, tolerance: float = TOLERANCE) -> None:
        super().__init__(seed)
        self.tolerance = checked_tolerance(tolerance)

    def check_rules(self, rules: Rules) -> None:
        super().check_rules(rules)
        try:
            check_size(rules)
        except ElferError as error:
            raise type(error)(f"{self.name} cannot play: {error}") from None

    def policy(self, tree: Tree, opener: int) -> Array:
        with within_memory(tree.rules):
            return equilibrium_of(tree, self.tolerance).policy


class ResponseAgent(TreeAgent):
    """The best response to one agent under one set of rules."""

    def __init__(self, name: str, rules: Rules, policies: tuple[Array, Array]) -> None:
        super().__init__(0)
        self.name, self.rules, self._policies = name, rules, policies

    def check_rules(self, rules: Rules) -> None:
        if rules != self.rules:
            raise ElferError(f"{self.name} is for {self.rules}, not for {rules}")

    def policy(self, tree: Tree, opener: int) -> Array:
        return self._policies[opener]


class BestGuessAgent(Agent):
    """In `ratefix`, the guess that is likeliest to take this trick from copies of one agent."""

    variants = ("ratefix",)

    def __init__(self, against: Agent) -> None:
        super().__init__(0)
        self.name, self._against = f"the best guess against {against.name}", against
        #: Over its guesses so far: how many, and the sum of their chances to take the trick.
        self.guesses, self.tricks = 0, 0.0

    def check_rules(self, rules: Rules) -> None:
        super().check_rules(rules)
        self._against.check_rules(rules)

    def trick_probs(self, observations: Bytes, action_masks: Bytes) -> Array:
        """[game, guess]: the exact chance that each legal guess takes the trick."""
        observations, masks = self.checked(observations, action_masks)
        others = []
        for steps in range(1, observations[0, PLAYERS]):
            probs = stated_probs(self._against, from_seat(observations, steps), masks)
            if probs is None:
                raise UnstatedError(
                    f"{self._against.name} does not state its probabilities (action_probs), "
                    "so there is no exact best guess against it"
                )
            others.append(legal_only(self._against, probs, masks))
        return trick_probs(observations, np.stack(others, axis=1)) * masks

    def _act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        probs = self.trick_probs(observations, action_masks)
        self.guesses, self.tricks = self.guesses + len(probs), self.tricks + probs.max(1).sum()
        return np.asarray(probs.argmax(axis=1))

    def action_probs(self, observations: Bytes, action_masks: Bytes) -> Array:
        return one_hot(self.trick_probs(observations, action_masks).argmax(1), action_masks)
