"""The trainers' speed and memory, in one run: python benchmarks/trainers.py [--write]"""

import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import typer

from elfer_env.training import SelfPlay, train

from pages import machine, peak_megabytes, publish, table

app = typer.Typer()


def timed(name, spent):
    method = getattr(SelfPlay, name)

    def wrapper(*arguments):
        start = time.perf_counter()
        result = method(*arguments)
        spent.setdefault(name, []).append(time.perf_counter() - start)
        return result

    setattr(SelfPlay, name, wrapper)


@app.command(hidden=True)
def one(out: Path, algo: str, threads: int, seconds: float):
    """One run in a process of its own. It reports the median update."""
    spent, speeds = {}, []
    for name in ("collect", "decide", "update"):
        timed(name, spent)

    def progress(_, status):
        if not speeds:  # the first update loads compiled code
            spent.clear()
        speeds.append(float(re.findall(r"([\d,]+) decisions/s", status)[0].replace(",", "")))

    settings = {"players": 2, "minutes": seconds / 60, "eval_points": 1, "eval_games": 2}
    settings |= {"network": "mlp", "width": 64} if algo == "sb3" else {"critic": "state"}
    train(algo=algo, threads=threads, out=out / "run", progress=progress, **settings)
    if not speeds:  # only rank 0 hears of progress
        return
    result = {name: sum(times) for name, times in spent.items()}
    result |= {"speed": statistics.median(speeds), "megabytes": peak_megabytes()}
    (out / "result.json").write_text(json.dumps(result))


def measure(algo, threads, ranks, seconds):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        torchrun = f"-m torch.distributed.run --nproc-per-node {ranks} --master-addr 127.0.0.1 "
        torchrun += f"--master-port {probe.getsockname()[1]}"
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, *torchrun.split() * (ranks > 1), __file__, "one", out, algo]
        subprocess.run(
            [*command, str(threads), str(seconds)], env=os.environ | loopback, check=True
        )
        return json.loads(Path(out, "result.json").read_text())


@app.callback(invoke_without_command=True)
def main(context: typer.Context, seconds: float = 10.0, write: bool = False):
    if context.invoked_subcommand:
        return
    cases = {
        "MaskablePPO, 1 thread": ("sb3", 1, 1),
        "MaskablePPO, 2 threads": ("sb3", 2, 1),
        "self-play, 1 thread": ("selfplay", 1, 1),
        "self-play, 2 threads": ("selfplay", 2, 1),
        "self-play, `torchrun` with 2 ranks": ("selfplay", 1, 2),
    }
    results = {name: measure(*case, seconds) for name, case in cases.items()}
    rows = []
    for name, result in results.items():
        split = ""
        if "update" in result:
            parts = (result["collect"] - result["decide"], result["decide"], result["update"])
            split = " / ".join(f"{part / sum(parts):.0%}" for part in parts)
        ratio = result["speed"] / results["MaskablePPO, 1 thread"]["speed"]
        speed, memory = round(result["speed"], -2), result["megabytes"]
        rows.append((name, f"{speed:,.0f}", f"{ratio:.1f}", f"{memory:,.0f}", split))
    header = ("trainer", "decisions/s", "× first row", "peak MB a process", "env / acting / update")
    publish(
        "docs/speed.md", "trainers", f"{table(header, rows)}\n\nMeasured on: {machine()}.", write
    )


if __name__ == "__main__":
    app()
