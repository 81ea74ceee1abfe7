"""TorchRL's PPO with its stock MLPs, on the vector env: python training/torchrl_ppo.py"""

import gymnasium
import torch
import typer
from tensordict.nn import TensorDictModule
from torchrl.envs import GymWrapper
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from elfer_env.evaluation import RunLog
from elfer_env.training import TorchAgent

GAMES, LENGTH = 256, 16


def main(steps: int = 200_000, seed: int = 0, out: str = "runs/torchrl"):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    options = {"players": 2, "encoding": "compact", "skip_forced": True}
    games = gymnasium.make_vec("elfer/ElferRaus-v0", GAMES, **options)
    env, size = (
        GymWrapper(games, categorical_action_encoding=True),
        games.observation_space.shape[1],
    )
    env.set_seed(seed)
    network = MLP(size, 9, num_cells=[64, 64])
    actor = ProbabilisticActor(
        TensorDictModule(
            lambda seen, mask: (network(seen), mask != 0),
            ["observation", "action_mask"],
            ["logits", "mask"],
        ),
        ["logits", "mask"],
        distribution_class=MaskedCategorical,
        return_log_prob=True,
        default_interaction_type="random",
    )
    critic = ValueOperator(MLP(size, 1, num_cells=[64, 64]), ["observation"])
    advantages = GAE(gamma=1.0, lmbda=0.9, value_network=critic)
    loss = ClipPPOLoss(actor, critic, normalize_advantage=True, functional=False)
    optimizer = torch.optim.Adam([*network.parameters(), *critic.parameters()], 3e-3)
    with RunLog(out, "TorchRL PPO", seed, players=2, against="random", games=2000) as log:
        step = env.reset()
        for _ in range(updates := -(-steps // (GAMES * LENGTH))):
            with torch.no_grad():
                batch = env.rollout(
                    LENGTH, actor, auto_reset=False, tensordict=step, break_when_any_done=False
                )
                step, batch = (
                    env.maybe_reset(env.step_mdp(batch[:, -1])),
                    advantages(batch).reshape(-1),
                )
            for rows in torch.randperm(len(batch)).repeat(2).split(1024):
                optimizer.zero_grad()
                sum(v for key, v in loss(batch[rows]).items() if key.startswith("loss_")).backward()
                optimizer.step()
        rate = log.measure(TorchAgent(network, encoding="compact"), updates * GAMES * LENGTH)
    print(f"{rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
