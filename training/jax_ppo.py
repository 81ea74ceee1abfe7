"""PPO as one jitted loop, with Flax and Optax: python training/jax_ppo.py

It needs the `jax` extra, matplotlib, and `pip install flax optax`.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import typer

from elfer_env.evaluation import RunLog, report
from elfer_env.jax import JaxAgent, SoloEnv, auto_reset

GAMES, LENGTH, EPOCHS, MINIBATCHES, POINTS = 256, 16, 3, 4, 10
CLIP, ENTROPY, LAMBDA = 0.2, 0.02, 0.8

env = SoloEnv(players=2, opponents="blocker", encoding="compact")
step = jax.vmap(auto_reset(env))


class Network(nn.Module):
    @nn.compact
    def __call__(self, observations):
        def mlp(outputs):
            hidden = nn.Sequential([nn.Dense(64), nn.tanh, nn.Dense(64), nn.tanh])(observations)
            return nn.Dense(outputs, kernel_init=nn.initializers.orthogonal(0.01))(hidden)

        return mlp(env.num_actions), mlp(1)[:, 0]


network = Network()


def policy(params, observations, masks):
    logits, values = network.apply(params, observations)
    return nn.log_softmax(jnp.where(masks, logits, -1e9)), values


def collect(params, states, key):
    """LENGTH steps of every game, as one flat batch."""

    def play(states, key):
        own, theirs = jax.random.split(key)
        log_probs, values = policy(params, states.observation, states.legal_action_mask)
        actions = jax.random.categorical(own, log_probs)
        after = step(states, actions, jax.random.split(theirs, GAMES))
        taken = (states.observation, states.legal_action_mask, actions, log_probs)
        return after, (taken, (values, after.rewards[:, 0], after.terminated))

    def back(later, now):
        (next_values, advantages), (values, rewards, has_ended) = later, now
        advantages = rewards + ~has_ended * (next_values + LAMBDA * advantages) - values
        return (values, advantages), (advantages, advantages + values)

    states, (taken, outcomes) = jax.lax.scan(play, states, jax.random.split(key, LENGTH))
    last = network.apply(params, states.observation)[1], jnp.zeros(GAMES)
    _, returns = jax.lax.scan(back, last, outcomes, reverse=True)
    return states, [each.reshape(-1, *each.shape[2:]) for each in (*taken, *returns)]


def loss(params, observations, masks, actions, old_log_probs, advantages, targets):
    log_probs, values = policy(params, observations, masks)
    ratios = jnp.exp((log_probs - old_log_probs)[jnp.arange(len(actions)), actions])
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gains = jnp.minimum(ratios * advantages, ratios.clip(1 - CLIP, 1 + CLIP) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=1)
    return (0.5 * (values - targets) ** 2 - gains - ENTROPY * entropy).mean()


@jax.jit(static_argnums=1)
def train(key, updates):
    """Returns the parameters at each of POINTS, which are that many updates apart."""
    rate = optax.linear_schedule(3e-3, 0, POINTS * updates * EPOCHS * MINIBATCHES)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(rate, eps=1e-5))

    def update(carry, key):
        (learner, states), (for_play, for_order) = carry, jax.random.split(key)
        states, batch = collect(learner[0], states, for_play)

        def descend(learner, rows):
            gradients = jax.grad(loss)(learner[0], *(each[rows] for each in batch))
            changes, moments = optimizer.update(gradients, learner[1])
            return (optax.apply_updates(learner[0], changes), moments), None

        order = jnp.tile(jax.random.permutation(for_order, GAMES * LENGTH), EPOCHS)
        learner, _ = jax.lax.scan(descend, learner, order.reshape(EPOCHS * MINIBATCHES, -1))
        return (learner, states), None

    def to_next_point(carry, keys):
        carry, _ = jax.lax.scan(update, carry, keys)
        return carry, carry[0][0]

    for_deals, for_params, key = jax.random.split(key, 3)
    states = jax.vmap(env.init)(jax.random.split(for_deals, GAMES))
    params = network.init(for_params, states.observation)
    carry = (params, optimizer.init(params)), states
    return jax.lax.scan(to_next_point, carry, jax.random.split(key, (POINTS, updates)))[1]


def main(steps: int = 1_000_000, seed: int = 0, games: int = 10_000, out: str = "runs/jax"):
    updates = max(steps // (POINTS * GAMES * LENGTH), 1)
    history = train(jax.random.key(seed), updates)
    with RunLog(f"{out}/seed-{seed}", "JAX PPO", seed, players=2, games=games // 5) as log:
        for point in range(POINTS):
            params = jax.tree.map(lambda each, point=point: each[point], history)
            log.measure(
                JaxAgent(network.apply, params, env), (point + 1) * updates * GAMES * LENGTH
            )
    board = report(
        [f"trusted:{log.path}"], f"{out}/report-{seed}", track="learn", games=games, workers=1
    )
    (row,) = (each for each in board["rows"] if each["role"] == "entry")
    print(f"{row['columns']['score']['mean']:.1%} against blocker")


if __name__ == "__main__":
    typer.run(main)
