"""OpenSpiel's NFSP through rl_environment on a small deck: python training/openspiel_nfsp.py"""

import typer
from open_spiel.python import policy, rl_environment
from open_spiel.python.pytorch import nfsp

from elfer_env import Rules
from elfer_env.evaluation.exact import exact_exploitability
from elfer_env.openspiel import load_game


class AveragePolicy(policy.Policy):
    def __init__(self, game, learners):
        super().__init__(game, [0, 1])
        self.env, self.learners = rl_environment.Environment(game), learners

    def action_probabilities(self, state, player_id=None):
        self.env.set_state(state)
        learner = self.learners[state.current_player()]
        with learner.temp_mode_as(nfsp.MODE.AVERAGE_POLICY):
            return dict(enumerate(learner.step(self.env.get_time_step(), is_evaluation=True).probs))


def main(steps: int = 9000, numbers: str = "7-14", points: int = 3, seed: int = 0):
    rules = Rules(players=2, colours=1, numbers=numbers, hand_size=3)
    env = rl_environment.Environment(game := load_game(rules))
    env.seed(seed)
    sizes = game.information_state_tensor_size(), game.num_distinct_actions(), [64]
    settings = {"optimizer_str": "adam", "rl_learning_rate": 3e-3, "sl_learning_rate": 3e-3}
    settings |= {"learn_every": 16, "update_target_network_every": 200, "seed": seed}
    settings |= {"epsilon_start": 0.2, "epsilon_end": 0.01, "epsilon_decay_duration": steps}
    learners = [nfsp.NFSP(seat, *sizes, 100_000, 0.5, **settings) for seat in range(2)]
    for point in range(1, points + 1):
        for _ in range(steps // points):
            step = env.reset()
            while not step.last():
                step = env.step([learners[step.current_player()].step(step).action])
            for learner in learners:
                learner.step(step)
        gain = exact_exploitability(AveragePolicy(game, learners), rules=rules)
        print(f"{point * (steps // points)} rounds: exploitability {gain:.4f}")


if __name__ == "__main__":
    typer.run(main)
