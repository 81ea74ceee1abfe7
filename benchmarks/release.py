"""This code beside an earlier commit's, in one run: python benchmarks/release.py [--write]

Each figure is the median of some rounds, in which the two take turns in processes of their own.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import typer

from pages import ROOT, machine, publish, table

app = typer.Typer()


@app.command(hidden=True)
def network():
    from elfer_env import BatchEnv, Rules, load_agent

    def microseconds(call, count):
        return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=20)) / count * 1e6

    agent, found = load_agent("pretrained-v0"), {}
    for players in (2, 4):
        env = BatchEnv(Rules(players), 1024, 0, skip_forced=True)
        step = env.reset()
        for _ in range(150):
            step = env.step(agent.act_batch(step.observation, step.action_mask))
        each = [{"observation": o, "action_mask": m} for o, m in zip(*step[:2], strict=True)][:200]
        label = f"`pretrained-v0`, {players} players, µs a choice"
        found[f"{label} in a batch"] = microseconds(partial(agent.act_batch, *step[:2]), 1024)
        found[f"{label} by `act`"] = microseconds(lambda each=each: [*map(agent.act, each)], 200)
    print(json.dumps(found))


@app.command(hidden=True)
def training(seed: int, seconds: float):
    from elfer_env import evaluate
    from elfer_env.training import train

    with tempfile.TemporaryDirectory() as out:
        train(players=2, minutes=seconds / 60, seed=seed, threads=2, out=out)
        run = json.loads(Path(out, "run.json").read_text())
        wins = evaluate(out, "blocker", players=2, games=20_000).win_rate
    label = f"self-play for {seconds:.0f} s on two cores"
    speed = 1e6 * run["seconds"] / run["steps"]
    print(
        json.dumps({f"{label}, µs a decision": speed, f"{label}, % against `blocker`": 100 * wins})
    )


def run(code, *arguments, **environment):
    environment = os.environ | environment | {"PYTHONPATH": str(code)}
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def one_round(code, seed, seconds):
    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        run(code, "-m", "elfer_env", "eval", "pretrained-v0", NUMBA_CACHE_DIR=empty)
        found = {"the first `elfer eval pretrained-v0` ever, s": time.perf_counter() - start}
    own = partial(run, f"{code}{os.pathsep}{ROOT / 'benchmarks'}", __file__)
    found |= json.loads(own("network", OMP_NUM_THREADS="1"))
    return found | json.loads(own("training", seed, seconds))


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    commit: str = "7c90984",
    rounds: int = 5,
    seconds: float = 15.0,
    write: bool = False,
):
    if context.invoked_subcommand:
        return
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", commit, "elfer_env"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        pairs = [[one_round(code, seed, seconds) for code in (old, ROOT)] for seed in range(rounds)]
    for pair in pairs:  # to show the spread
        print([f"{pair[0][name]:.1f} / {pair[1][name]:.1f}" for name in pair[0]])
    rows = []
    for name in pairs[0][0]:
        before, now = (statistics.median(pair[side][name] for pair in pairs) for side in range(2))
        rows.append(
            (name, f"{before:.1f}", f"{now:.1f}", "" if "%" in name else f"{before / now:.1f}")
        )
    text = table(("what", f"commit {commit}", "this code", "× as fast"), rows)
    publish("docs/speed.md", "release", f"{text}\n\nMeasured on: {machine()}.", write)


if __name__ == "__main__":
    app()
