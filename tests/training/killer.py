"""Kills a command at 20 random moments and resumes it. Victims are forked, so they start warm."""

import json
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from safetensors.numpy import load_file

from elfer_env.evaluation import tournament
from elfer_env.training import sweep, train

SMALL = {"players": 2, "num_envs": 16, "batch_size": 256, "minibatch_size": 128, "threads": 1}
SMALL |= {"eval_games": 2, "eval_points": 2, "checkpoint_seconds": 0}
WORK = {
    "train": lambda out: train(out=out, resume=True, steps=1500, **SMALL),
    "tournament": lambda out: tournament(
        ["random", "greedy", "blocker"], out, games=200, workers=1, resume=True
    ),
    "sweep": lambda out: sweep("sweep.toml", out, workers=1, resume=True),
}


def finished(out):
    """Each piece of finished work, with the time at which it was written."""
    if (path := out / "checkpoint.safetensors").exists():
        steps = [int(v) for name, v in load_file(path).items() if name.endswith(".step")]
        return {f"gradient step {step}" for step in range(max(steps, default=0))}
    paths = [*out.glob("parts/[!.]*"), *out.glob("default/seed-*/weights.safetensors")]
    return {f"{path} {path.stat().st_mtime_ns}" for path in paths}


def outcome(out):
    if (out / "run.json").exists():  # a resumed run plays other deals, so only its state compares
        return json.loads((out / "run.json").read_text())["finished"]
    weights = [load_file(path) for path in sorted(out.glob("default/seed-*/weights.safetensors"))]
    return [path.read_text() for path in out.glob("games.csv")], [
        w["score.weight"].tolist() for w in weights
    ]


def main(work):
    tempfile.tempdir = tempfile.mkdtemp(dir=Path.cwd())
    lines = [f"{key} = {value}" for key, value in SMALL.items()]
    Path("sweep.toml").write_text("\n".join([*lines, "steps = 256", "seeds = [0, 1]"]))
    work(Path("warm"))
    start = time.monotonic()
    work(Path("undisturbed"))
    duration, rng = time.monotonic() - start, random.Random(0)
    kills, lost, outs = 0, [], [Path("out-0")]
    while kills < 20:
        before = finished(outs[-1])
        if (child := os.fork()) == 0:
            work(outs[-1])
            os._exit(0)
        time.sleep(rng.uniform(0, duration * 0.7))
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        lost += before - finished(outs[-1])
        kills += status != 0
        if status == 0:
            outs.append(Path(f"out-{len(outs)}"))
    work(outs[-1])
    same = all(outcome(out) == outcome(Path("undisturbed")) for out in outs)
    left = [path.name for path in Path(tempfile.tempdir).glob("*") if "torch" not in path.name]
    print(json.dumps({"kills": kills, "lost": lost, "left": left, "same_as_undisturbed": same}))


if __name__ == "__main__":
    main(WORK[sys.argv[1]])
