"""TorchRL's PPO loss on the AEC env, with one network for both seats."""

import torch
import typer
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss

import elfer_env
from elfer_env.training import HalfRowNetwork, save_weights


def play_round(env, actor):
    """The round's decisions, with lambda-returns along each seat's own."""
    step, decisions, seats = env.reset(), [], []
    while not step["done"].item():
        seat = env.agent_selection
        seen = {"seen": step[seat, "observation", "observation"], "mask": step[seat, "action_mask"]}
        decision = actor(TensorDict(seen, batch_size=[1]))
        for agent in env.possible_agents:  # the wrapper wants an action from each, and uses one
            step[agent, "action"] = decision["action"]
        step = env.step(step)["next"]
        decisions.append(decision)
        seats.append(seat)
    decisions = torch.cat(decisions)
    ahead, targets = {seat: step[seat, "reward"][0] for seat in seats}, []
    for seat, value in zip(seats[::-1], decisions["state_value"].flip(0), strict=True):
        targets.append(ahead[seat])
        ahead[seat] = 0.8 * ahead[seat] + 0.2 * value
    decisions["value_target"] = torch.stack(targets[::-1])
    decisions["advantage"] = decisions["value_target"] - decisions["state_value"]
    return decisions


def main(steps: int = 30_000, out: str = "runs/torchrl.safetensors"):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    env = PettingZooWrapper(elfer_env.env(players=2, skip_forced=True), use_mask=True, seed=0)
    network = HalfRowNetwork()
    network.register_forward_hook(lambda _, inputs, outputs: (outputs[0], outputs[1][:, None]))
    heads = TensorDictModule(network, ["seen"], ["logits", "state_value"])
    actor = ProbabilisticActor(
        heads,
        ["logits", "mask"],
        distribution_class=MaskedCategorical,
        return_log_prob=True,
        default_interaction_type="random",
    )
    loss = ClipPPOLoss(actor, heads, normalize_advantage=True, functional=False, entropy_coeff=0.05)
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    while steps > 0:
        with torch.no_grad():
            batch = torch.cat([play_round(env, actor) for _ in range(min(16, 1 + steps // 32))])
        steps -= len(batch)
        for _ in range(4):
            optimizer.zero_grad()
            sum(value for key, value in loss(batch).items() if key.startswith("loss_")).backward()
            optimizer.step()
    save_weights(network, out)  # `elfer eval` takes this file
    print(f"{elfer_env.evaluate(out, 'random', players=2, games=2000).win_rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
