"""TorchRL's MAPPO in `partners`, on the Parallel env: python training/torchrl_mappo.py

All four seats share one actor, and the critic sees every card. TorchRL's PettingZoo wrapper plays
one round at a time and is slow. `--small` takes a deck of 20 cards, which is learnt sooner.
"""

import torch
import typer
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor
from torchrl.objectives.multiagent import MAPPOLoss

import elfer_env
from elfer_env.evaluation import RunLog
from elfer_env.training import TorchAgent

#: The wrapper puts `player_0` to `player_3` into one group of this name.
GROUP = "player"
BATCH = 1000
SMALL = elfer_env.Rules(variant="partners", numbers=(9, 13), hand_size=5)


class Critic(torch.nn.Module):
    """From `state()` to a value for each seat."""

    def __init__(self, space):
        super().__init__()
        self.register_buffer("high", torch.tensor(space.high, dtype=torch.float32))
        self.network = MLP(len(space.high), 4, num_cells=[64, 64])

    def forward(self, state):
        # The state counts the seats from the one to move, whose own number is its last value.
        counted = (torch.arange(4) - state[..., -1:]) % 4
        return self.network(state / self.high).gather(-1, counted).unsqueeze(-1)


def main(steps: int = 120_000, small: bool = False, seed: int = 0, out: str = "runs/mappo"):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    rules = SMALL if small else elfer_env.Rules(variant="partners")
    game = elfer_env.parallel_env(rules, encoding="compact")
    env = PettingZooWrapper(game, return_state=True, seed=seed)
    network = MLP(rules.compact_layout.size, game.action_space("player_0").n, num_cells=[64, 64])
    actor = ProbabilisticActor(
        TensorDictModule(network, [(GROUP, "observation", "observation")], [(GROUP, "logits")]),
        {"logits": (GROUP, "logits"), "mask": (GROUP, "action_mask")},
        [env.action_key],
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    critic = TensorDictModule(Critic(game.state_space), ["state"], [(GROUP, "state_value")])
    loss = MAPPOLoss(actor, critic, functional=False)
    loss.set_keys(
        action=env.action_key,
        reward=env.reward_key,
        value=(GROUP, "state_value"),
        done=(GROUP, "done"),
        terminated=(GROUP, "terminated"),
    )
    loss.make_value_estimator(gamma=1.0, lmbda=0.95)
    optimizer = torch.optim.Adam(loss.parameters(), 1e-3)
    collector = Collector(
        env, actor, frames_per_batch=BATCH, total_frames=steps, auto_register_policy_transforms=True
    )
    agent = TorchAgent(network, encoding="compact")
    with RunLog(out, "TorchRL MAPPO", seed, rules, against="random", games=2000) as log:
        before, played = log.measure(agent, 0), 0
        for batch in collector:
            with torch.no_grad():
                loss.value_estimator(batch)
            for rows in torch.randperm(BATCH).repeat(4).split(250):
                optimizer.zero_grad()
                sum(v for key, v in loss(batch[rows]).items() if key.startswith("loss_")).backward()
                optimizer.step()
            played += BATCH
        rate = log.measure(agent, played)
    print(f"{rate:.1%} against random, and {before:.1%} before it trained")


if __name__ == "__main__":
    typer.run(main)
