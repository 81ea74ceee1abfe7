"""The JAX engine's speed and its soak: python benchmarks/jax_engine.py PART"""

import itertools
import time

import jax
import numpy as np
import pgx
import typer
from pgx.experimental import auto_reset as pgx_auto_reset
from soak import every_rules

from elfer_env import BatchEnv, Rules, load_agent
from elfer_env.jax import auto_reset, make

from pages import machine, publish, table

app = typer.Typer()
BATCH = 1024


def random_play(env, step, steps):
    """Returns a function that plays that many steps of a batch, and the seconds to compile it."""

    def one(states, key):
        own, theirs = jax.random.split(key)
        counts = states.legal_action_mask.cumsum(axis=1)
        actions = (counts > jax.random.uniform(own, (BATCH, 1)) * counts[:, -1:]).argmax(axis=1)
        states = jax.vmap(step)(states, actions, jax.random.split(theirs, BATCH))
        # Else the compiler would leave out all observations but the last.
        return jax.lax.optimization_barrier(states), states.observation[:, 0].sum()

    began, keys = time.perf_counter(), jax.random.split(jax.random.key(0), max(steps, BATCH))
    states = jax.jit(jax.vmap(env.init))(keys[:BATCH])
    run = jax.jit(lambda states: jax.lax.scan(one, states, keys[:steps])).lower(states).compile()

    def play():
        nonlocal states
        states, _ = jax.block_until_ready(run(states))

    return play, time.perf_counter() - began


def batch_env(steps):
    env, agent = BatchEnv(Rules(4), BATCH, 0), load_agent("random", 0)
    step = env.reset()

    def play():
        for _ in range(steps):
            env.step(agent.act_batch(step.observation, step.action_mask), out=step)

    return play, None


@app.command()
def speed(steps: int = 100, trials: int = 7, write: bool = False):
    """All take turns, so that a slow moment of the machine hits them alike."""
    peer, env, small = (
        pgx.make("sparrow_mahjong"),
        make(players=4),
        make(players=4, encoding="compact"),
    )
    players = {
        "Pgx's `sparrow_mahjong`": random_play(peer, pgx_auto_reset(peer.step, peer.init), steps),
        "`v0`": random_play(env, auto_reset(env), steps),
        "`v0`, with Pgx's `auto_reset`": random_play(
            env, pgx_auto_reset(env.step, env.init), steps
        ),
        "compact": random_play(small, auto_reset(small), steps),
        "`BatchEnv` in `v0`, on one core": batch_env(steps),
    }
    seconds = np.zeros((1 + trials, len(players)))
    for trial, (place, (play, _)) in itertools.product(
        range(1 + trials), enumerate(players.values())
    ):
        began = time.perf_counter()
        play()
        seconds[trial, place] = time.perf_counter() - began
    rates = BATCH * steps / np.median(seconds[1:], axis=0)
    rows = [
        (name, f"{round(rate, -3):,.0f}", f"{rate / rates[0]:.1f}", f"{took:.0f}" if took else "")
        for (name, (_, took)), rate in zip(players.items(), rates, strict=True)
    ]
    header = ("", "steps a second", "times Pgx", "seconds to compile")
    where = f"{machine()}, JAX {jax.__version__} on {jax.devices()[0].device_kind}"
    publish("docs/jax.md", "speed", f"{table(header, rows)}\n\nMeasured on: {where}.", write)


def compare(rules, encoding, reward, games):
    """Both engines play the same random moves from the main one's deals."""
    env = make(rules, encoding=encoding, reward=reward)
    main = BatchEnv(rules, BATCH, 0, encoding=encoding, reward=reward, autoreset=False)
    start = jax.jit(jax.vmap(lambda *deal: env._state(env._engine.start(rules, *deal)[0])))
    step, rng, played = jax.jit(jax.vmap(env.step)), np.random.default_rng(0), 0
    while played < games:
        theirs = main.reset(seed=played)
        deals = main.positions()._data.reshape(-1).view(rules.family.dtype)
        cards = deals["shuffled"][:, : deals["shuffled_size"][0]]
        lots = None if rules.is_row_game else np.int32(deals["lots"][:, : rules.hand_size])
        ours, is_live = start(cards, deals["first_player"], lots), np.ones(BATCH, bool)
        while is_live.any():
            for name, one, other in (
                ("observation", ours.observation, theirs.observation),
                ("mask", ours.legal_action_mask, theirs.action_mask),
            ):
                differs = (np.asarray(one).view(np.int8) != other.view(np.int8)).any(axis=1)
                assert not differs[is_live].any(), (name, rules, encoding, played)
            actions = (theirs.action_mask * (1 + rng.random(theirs.action_mask.shape))).argmax(
                axis=1
            )
            ours, theirs = step(ours, actions), main.step(actions)
            assert np.array_equal(np.asarray(ours.rewards)[is_live], theirs.rewards[is_live]), rules
            is_live = ~np.asarray(ours.terminated)
            assert np.array_equal(np.where(is_live, ours.current_player, -1), theirs.player), rules
        played += BATCH
    return played


@app.command()
def soak(games: int = 1_000_000):
    """Under all rules. The encodings and the rewards take turns."""
    everything, began = [*every_rules()], time.perf_counter()
    options = itertools.cycle(
        [("v0", "win"), ("compact", "points"), ("v0", "points"), ("compact", "win"), ("v0", "win")]
    )
    total = sum(compare(rules, *next(options), games / len(everything)) for rules in everything)
    seconds = time.perf_counter() - began
    print(f"{total:,} rounds under {len(everything)} rules agree, in {seconds:.0f} s")


if __name__ == "__main__":
    app()
