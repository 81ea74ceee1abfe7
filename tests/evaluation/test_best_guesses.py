import itertools
from collections import Counter

import numpy as np
import pytest

from elfer_env import Agent, ElferError, Rules
from elfer_env.core.ratefix import observation as ratefix
from elfer_env.evaluation.exact import best_guesses

from helpers import played


class Wavering(Agent):
    """Mixes two guesses that depend on its own seat's part of the observation."""

    def action_probs(self, observations, masks):
        seen, probs = ratefix.OBSERVATION.split(observations), np.zeros(masks.shape)
        own = seen["won"][:, 0] + seen["guesses"][:, 1] + (seen["taken_by"] == 2).sum(axis=1)
        middle = 10 * seen["players"] + own % 4
        probs[range(len(masks)), middle], probs[range(len(masks)), middle + 2] = 0.25, 0.75
        return probs

    def act(self, observation):
        probs = self.action_probs(*(observation[key][None] for key in observation))[0]
        return self.rng.choice(len(probs), p=probs)


@pytest.mark.parametrize(("players", "tricks"), [(2, 0), (3, 5), (6, 6)])
def test_each_guesss_chance_is_that_of_going_through_every_case(players, tricks):
    rules, agent = Rules(players, "ratefix"), Wavering(0)
    game = played(rules, 1, players * tricks)
    seen, masks = game.observe(0)["observation"], game.observe(0)["action_mask"][None]
    ways = Counter({(0, 0): 1})
    for card in set(range(80)) - set(game.table):
        ways += {(n + 1, t + card % 20 + 1): w for (n, t), w in ways.items() if n < players}
    totals = {total: count for (n, total), count in ways.items() if n == players}
    others = [
        agent.action_probs(game.observe(seat)["observation"][None], masks)[0]
        for seat in range(1, players)
    ]
    expected, guesses = np.zeros(rules.actions), np.arange(rules.actions)
    for theirs in itertools.product(*map(np.flatnonzero, others)):
        chance = np.prod([each[guess] for each, guess in zip(others, theirs, strict=True)])
        for total, count in totals.items():
            misses, own = np.abs(np.array(theirs) - total), np.abs(guesses - total)
            share = (own <= misses.min()) / (1 + (own[:, None] == misses).sum(axis=1))
            expected += chance * count / sum(totals.values()) * share
    found = best_guesses(agent, rules, games=1).agent.trick_probs(seen[None], masks)
    assert found == pytest.approx(expected * masks, abs=1e-12)


def test_the_share_of_tricks_is_what_the_guesses_then_take():
    result = best_guesses("counter", rules := Rules(3, "ratefix"), games=1500)
    taken = 1 - result.evaluation.mean_penalty / (3 * rules.hand_size)
    assert result.trick_share == pytest.approx(taken, abs=0.01)
    assert (result.first_trick, result.gain) == pytest.approx((0.5, 0.158), abs=0.002)
    assert best_guesses("counter", Rules(2, "ratefix"), games=100).gain < 0.001


def test_the_command_reports_the_gain(elfer):
    flags = ["counter", "--variant", "ratefix", "--players", 3, "--games", 300, "--exact"]
    assert elfer.json("exploit", *flags)["per_trick"]["gain"] == pytest.approx(0.158, abs=0.005)
    assert "a gain of 0.15" in elfer("exploit", *flags)


def test_an_agent_that_states_no_probabilities_is_refused_by_name():
    class Silent(Agent):
        def act(self, observation):
            return 30

    with pytest.raises(ElferError, match=r"^Silent does not state its probabilities"):
        best_guesses(Silent(), Rules(3, "ratefix"))
