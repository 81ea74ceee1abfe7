"""OpenSpiel's IS-MCTS against a baseline: python training/openspiel_ismcts.py"""

import numpy as np
import typer
from open_spiel.python.algorithms import ismcts, mcts

from elfer_env import Rules, evaluate
from elfer_env.openspiel import load_game


class Search:
    """Anything with `action_probabilities` is taken as an agent."""

    def __init__(self, game, simulations, seed):
        rng = np.random.RandomState(seed)
        rollouts = mcts.RandomRolloutEvaluator(1, rng)
        self.bot = ismcts.ISMCTSBot(game, rollouts, 1.4, simulations, random_state=rng)
        # Its own sampler takes no seed.
        self.bot.set_resampler(lambda state, seat: state.resample_from_infostate(seat, rng.rand))

    def action_probabilities(self, state):
        return dict(self.bot.get_policy(state))


def main(games: int = 400, simulations: int = 50, seed: int = 0):
    rules = Rules(players=2, colours=1, numbers=(6, 16), hand_size=4)
    result = evaluate(Search(load_game(rules), simulations, seed), "random", rules, games=games)
    print(f"{result.estimate.percent()}% against random")


if __name__ == "__main__":
    typer.run(main)
