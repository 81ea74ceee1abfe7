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
from functools import partial

import typer

from pages import ROOT, machine, publish, table

app = typer.Typer()


@app.command(hidden=True)
def envs():
    import loops
    from speed import bytes_per_game, rates

    players = {
        "`BatchEnv`, `v0`, with actions chosen": loops.batch(),
        "`BatchEnv`, compact, with actions chosen": loops.compact_batch(),
        "`BatchEnv`, compact, the step alone": loops.stepping(encoding="compact"),
        "AEC env, `v0`": loops.aec(),
        "AEC env, compact": loops.aec("compact"),
        "`ElferVecEnv(256)`, compact, against `blocker`": loops.vec_env(),
    }
    found = {f"{name}, ns a step": 1e9 / rate for name, rate in rates(players, 0.7).items()}
    for name, loop in {"`v0`": loops.batch, "compact": loops.compact_batch}.items():
        found[f"`BatchEnv`, {name}, peak bytes a game"] = bytes_per_game(10_000, loop)
    print(json.dumps(found))


@app.command(hidden=True)
def stock_ppo():
    from sb3_contrib import MaskablePPO

    from elfer_env.solo.sb3 import ElferVecEnv

    class Timed(ElferVecEnv):
        seconds = 0.0

        def step_wait(self):
            return self.timed(super().step_wait)

        def env_method(self, name):
            return self.timed(partial(super().env_method, name))

        def timed(self, call):
            start, result = time.process_time(), call()
            self.seconds += time.process_time() - start
            return result

    env = Timed(256, seed=0, opponents="blocker", encoding="compact")
    model = MaskablePPO("MlpPolicy", env, n_steps=64, batch_size=1024, n_epochs=2, seed=0).learn(1)
    env.seconds, start = 0.0, time.process_time()
    model.learn(40_000)
    share = 100 * env.seconds / (time.process_time() - start)
    print(json.dumps({"That env's share of MaskablePPO's time, %": share}))


def run(code, *arguments, **environment):
    environment = os.environ | environment | {"PYTHONPATH": str(code)}
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def one_round(code):
    own = partial(run, f"{code}{os.pathsep}{ROOT / 'benchmarks'}", __file__, OMP_NUM_THREADS="1")
    found = json.loads(own("envs")) | json.loads(own("stock-ppo"))
    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        run(code, "-m", "elfer_env", "eval", "pretrained", NUMBA_CACHE_DIR=empty)
        return found | {"The first `elfer eval pretrained` ever, s": time.perf_counter() - start}


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    commit: str = "810411e",
    rounds: int = 3,
    write: bool = False,
):
    if context.invoked_subcommand:
        return
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", commit, "elfer_env"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        pairs = [[one_round(code) for code in (old, ROOT)] for _ in range(rounds)]
    for pair in pairs:  # to show the spread
        print([f"{pair[0][name]:.1f} / {pair[1][name]:.1f}" for name in pair[0]])
    rows = []
    for name in pairs[0][0]:
        before, now = (statistics.median(pair[side][name] for pair in pairs) for side in range(2))
        digits = int(now < 100)
        rows.append((name, f"{before:,.{digits}f}", f"{now:,.{digits}f}", f"{before / now:.2f}"))
    text = table(("what", f"commit {commit}", "this code", "before / now"), rows)
    publish("docs/speed.md", "release", f"{text}\n\nMeasured on: {machine()}.", write)


if __name__ == "__main__":
    app()
