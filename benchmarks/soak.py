"""Random rounds under all rules, with the invariants checked: python benchmarks/soak.py

A share of them runs again in a second process, with Numba's bounds checks on.
"""

import itertools
import os
import subprocess
import sys
import time

import numba
import numpy as np
import typer

from elfer_env import BatchEnv, Rules, load_agent
from elfer_env.core.cards import CARDS, DRAW, END_TURN, SILENT
from elfer_env.core.partners.observation import without_calls
from elfer_env.core.ratefix import observation as ratefix
from elfer_env.core.rows.observation import (
    DECK,
    FITS,
    HAND,
    HAND_SIZES,
    HAS_LAID,
    HOLDER,
    LACKS,
    PILE_PLACE,
    PILE_SIZE,
    PLAYERS,
    TABLE,
)
from elfer_env.core.variants import VARIANTS

from pages import peak_megabytes

GAMES_AT_ONCE = 512
LONGEST_GAME = 1000
#: The full state costs more than the step, so each game's is checked at every so many steps.
STRIDE = 8


def every_rules():
    for name, variant in VARIANTS.items():
        for players, blue, play_on in itertools.product(variant.hand_sizes, (0, 1), (False, True)):
            usual = Rules(players, name)
            if (usual.drop_blue or not blue) and (usual.is_row_game or not play_on):
                yield Rules(players, name, False if blue else None, play_on)


@numba.njit
def check_row_games(states, masks, in_pairs):
    for game in range(len(states)):
        state, mask = states[game], masks[game]
        held = piled = playable = 0
        for card in range(CARDS):
            holder, in_pile = state[HOLDER + card], state[PILE_PLACE + card] > 0
            held, piled = held + (holder > 0), piled + in_pile
            playable += state[HAND + card] & state[FITS + card]
            assert (holder > 0) + in_pile + state[TABLE + card] == state[DECK + card], "lost card"
            assert state[HAND + card] == (holder == 1), "wrong hand"
            assert holder == 0 or not state[LACKS + (holder - 1) * CARDS + card], "false knowledge"
            assert mask[card] <= state[HAND + card] & state[FITS + card], "wrong mask"
        for seat in range(state[PLAYERS]):
            assert state[HAND_SIZES + seat] > 0 or (in_pairs and seat > 0), "an empty hand plays on"
            held -= state[HAND_SIZES + seat]
        assert held == 0 and piled == state[PILE_SIZE], "wrong sizes"
        is_stuck = playable == 0 and not state[HAS_LAID]
        assert mask[DRAW] == (is_stuck and piled > 0), "wrong draw"
        assert mask[END_TURN] == (state[HAS_LAID] > 0 or (is_stuck and piled == 0)), "wrong end"


def check_ratefix(states, rules):
    parts = ratefix.STATE.split(states)
    seen, held = parts["seen"], parts["holder"] > 0
    assert ((seen + held).sum(axis=1) == rules.players * rules.hand_size).all(), "lost card"
    assert (parts["won"].sum(axis=1) == seen.sum(axis=1)).all(), "wrong tricks"


def soak(rules, games, seed):
    env, agent = BatchEnv(rules, GAMES_AT_ONCE, seed), load_agent("random", seed)
    step, ages, ended = env.reset(), np.zeros(GAMES_AT_ONCE, np.int64), 0
    high = rules.family.state.high.view(np.uint8)
    clock = itertools.count()
    while ended < games:
        if next(clock) % STRIDE == 0:
            states = env.state()
            assert (states.view(np.uint8).max(axis=0) <= high).all(), "outside its space"
            assert ages.max() < LONGEST_GAME, "no end"
            if rules.is_row_game:
                lays = ~step.action_mask[:, SILENT:].any(axis=1)
                in_pairs = len(rules.sides) < rules.players
                check_row_games(without_calls(states[lays]), step.action_mask[lays], in_pairs)
            else:
                check_ratefix(states, rules)
        # Both of these raise: the agent for an empty mask, the env for an illegal action.
        step = env.step(agent.act_batch(step.observation, step.action_mask), out=step)
        ages += 1
        if len(done := step.done.nonzero()[0]):
            assert np.abs(step.rewards[done].sum(axis=1)).max() < 1e-5, "not zero-sum"
            ages[done], ended = 0, ended + len(done)
    return ended


def main(games: int = 10_000_000, bounds_checked: int = 300_000, passes: int = 5):
    tables, start, total, peaks = list(every_rules()), time.perf_counter(), 0, []
    for seed in range(passes):
        total += sum(soak(rules, games / passes / len(tables), seed) for rules in tables)
        peaks.append(peak_megabytes())
    assert peaks[-1] - peaks[0] < 10, "memory grows"
    print(
        f"{total:,} rounds under {len(tables)} rules in {time.perf_counter() - start:.0f} s, "
        f"bounds checks {'on' if numba.config.BOUNDSCHECK else 'off'}. Peak MB after each pass: "
        + ", ".join(f"{peak:.0f}" for peak in peaks),
        flush=True,
    )
    if bounds_checked:
        command = [sys.executable, __file__, f"--games={bounds_checked}", "--bounds-checked=0"]
        subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True)


if __name__ == "__main__":
    typer.run(main)
