"""A whole PPO in one file, to copy and edit: python training/ppo.py

It trains in self-play on the compact encoding, in `classic` or with `--variant partners`. The
method is that of Schulman et al. (2017), with action masks. Then: elfer report trusted:runs/ppo
"""

import time

import numpy as np
import torch
import typer
from torch import nn

from elfer_env import BatchEnv, RecurrentAgent, Rules, compact, evaluate
from elfer_env.evaluation import RunLog

GAMES, STEPS = 512, 64  # a batch has this many steps in each of these games
MINIBATCHES, EPOCHS = 16, 1
LEARNING_RATE, MAX_GRAD_NORM = 3e-3, 0.5
GAE_LAMBDA, CLIP, VALUE_WEIGHT = 0.9, 0.2, 0.5
ENTROPY, FINAL_ENTROPY = 0.05, 0.005
WIDTH = 64
POINTS = 10  # on the learning curve


def mlp(inputs, outputs, gain):
    last = nn.Linear(WIDTH, outputs)
    nn.init.orthogonal_(last.weight, gain)
    hidden = nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
    return nn.Sequential(*hidden, last)


class BySeat(nn.ModuleList):
    """One network for all seats, or one for each."""

    def forward(self, inputs, seats):
        if len(self) == 1:
            return self[0](inputs)
        outputs = inputs.new_zeros(len(inputs), self[0][-1].out_features)
        for seat, network in enumerate(self):
            outputs[seats == seat] = network(inputs[seats == seat])
        return outputs


def log_policy(actor, observations, masks, seats):
    return actor(observations, seats).masked_fill(masks == 0, -1e4).log_softmax(1)


def critic_inputs(env, rules, observations, central):
    """A central critic goes here. It may see every hand, because only training uses it."""
    if not central:
        return observations
    holders = torch.from_numpy(rules.state_layout.split(env.state())["holder"])
    hands = [holders == 1 + seat for seat in range(1, rules.players)]
    return torch.cat([observations, *hands], dim=1)


class Player(RecurrentAgent):
    """The actor as an agent. With a network for each seat, the moves tell it where it sits."""

    def __init__(self, actor, variant):
        super().__init__()
        self.actor, self.variants, self.wants_moves = actor, (variant,), len(actor) > 1

    @torch.no_grad()
    def step_batch(self, observations, action_masks, memories, moves=()):
        seen, masks = map(torch.from_numpy, compact.encode(observations, action_masks))
        seats = torch.tensor([each.seat for each in moves])
        actions = log_policy(self.actor, seen, masks, seats).argmax(1)
        return compact.action_to_v0(observations, actions.numpy()), memories


@torch.no_grad()
def collect(env, step, rules, actor, critic, central):
    """Play on from `step`. Returns the last step, and tensors [step, game, ...] by name."""
    rollout = []
    for _ in range(STEPS):
        seen, masks, seats = map(torch.tensor, (step.observation, step.action_mask, step.player))
        states = critic_inputs(env, rules, seen, central)
        log_probs = log_policy(actor, seen, masks, seats)
        actions = torch.multinomial(log_probs.exp(), 1)
        step = env.step(actions[:, 0].numpy())
        rollout.append(
            {
                "observations": seen,
                "masks": masks,
                "seats": seats,
                "states": states,
                "actions": actions,
                "log_probs": log_probs.gather(1, actions)[:, 0],
                "values": critic(states, seats)[:, 0],
                "rewards": torch.tensor(step.rewards),
                "done": torch.tensor(step.done),
            }
        )
    return step, {name: torch.stack([each[name] for each in rollout]) for name in rollout[0]}


def with_advantages(rollout, players):
    """The decisions as one flat batch. Each seat's advantages follow its own decisions.

    A seat may move several times in a row, and is paid on whichever move ends the round. Its last
    decision in an unfinished round has no known result, and is left out.
    """
    advantages, is_known = torch.zeros(STEPS, GAMES), torch.zeros(STEPS, GAMES, dtype=torch.bool)
    # [game, seat]: the return after that seat's latest decision, and whether there is one.
    returns, has_return = torch.zeros(GAMES, players), torch.zeros(GAMES, players, dtype=torch.bool)
    for t in reversed(range(STEPS)):
        done, values = rollout["done"][t], rollout["values"][t]
        returns[done], has_return[done] = rollout["rewards"][t, done], True
        mover = torch.arange(GAMES), rollout["seats"][t]
        is_known[t] = has_return[mover]
        advantages[t] = torch.where(is_known[t], returns[mover] - values, 0)
        returns[mover], has_return[mover] = values + GAE_LAMBDA * advantages[t], True
    rollout |= {"advantages": advantages, "targets": advantages + rollout["values"]}
    return {name: column[is_known] for name, column in rollout.items()}


def update(batch, actor, critic, optimizer, entropy_weight):
    advantages = batch["advantages"]
    batch["advantages"] = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(advantages)).chunk(MINIBATCHES):
            part = {name: column[rows] for name, column in batch.items()}
            log_probs = log_policy(actor, part["observations"], part["masks"], part["seats"])
            ratio = (log_probs.gather(1, part["actions"])[:, 0] - part["log_probs"]).exp()
            clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
            gain = torch.min(ratio * part["advantages"], clipped * part["advantages"]).mean()
            entropy = -(log_probs.exp() * log_probs).sum(1).mean()
            values = critic(part["states"], part["seats"])[:, 0]
            value_loss = nn.functional.mse_loss(values, part["targets"])
            optimizer.zero_grad()
            (VALUE_WEIGHT * value_loss - gain - entropy_weight * entropy).backward()
            nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], MAX_GRAD_NORM)
            optimizer.step()
    return {"value_loss": value_loss.item(), "entropy": entropy.item()}


def main(
    variant: str = "classic",
    players: int | None = None,
    minutes: float = 2.0,
    steps: int | None = None,
    shared: bool = True,
    central: bool = False,
    seed: int = 0,
    out: str = "runs/ppo",
):
    """Train for `minutes`, or for `steps` decisions, which can be repeated exactly."""
    torch.manual_seed(seed)
    rules = Rules(players or (4 if variant == "partners" else 2), variant)
    env = BatchEnv(rules, GAMES, seed, encoding="compact", skip_forced=True)
    step = env.reset()
    inputs, actions = step.observation.shape[1], step.action_mask.shape[1]
    state_size = critic_inputs(env, rules, torch.tensor(step.observation), central).shape[1]
    copies = range(1 if shared else rules.players)
    actor = BySeat(mlp(inputs, actions, 0.01) for _ in copies)
    critic = BySeat(mlp(state_size, 1, 1.0) for _ in copies)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], eps=1e-5)

    settings = {"shared": shared, "central": central, "budget": steps or f"{minutes} minutes"}
    decisions, seconds, spent = 0, 0.0, 0.0
    with RunLog(out, "ppo.py", seed, rules, settings=settings) as log:
        while spent < 1:
            began, before = time.monotonic(), spent
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - spent)
            entropy_weight = np.interp(spent, [0, 1], [ENTROPY, FINAL_ENTROPY])
            step, rollout = collect(env, step, rules, actor, critic, central)
            batch = with_advantages(rollout, rules.players)
            metrics = update(batch, actor, critic, optimizer, entropy_weight)
            decisions, seconds = decisions + STEPS * GAMES, seconds + time.monotonic() - began
            spent = decisions / steps if steps else seconds / 60 / minutes
            if int(spent * POINTS) > int(before * POINTS):
                win_rate = log.measure(Player(actor, variant), decisions, **metrics)
                print(f"{decisions:>12,} decisions: {win_rate:.1%}")
    for opponent in ("random", "blocker"):
        result = evaluate(f"trusted:{out}", opponent, rules)
        print(f"{result.win_rate:.1%} against {opponent}")


if __name__ == "__main__":
    typer.run(main)
