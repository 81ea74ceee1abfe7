"""From a sweep file to LaTeX, in the project's root: python training/comparison.py

The same as:
    elfer sweep configs/sweeps/comparison.toml --out runs/comparison/sweep
    elfer report trusted:runs/comparison/sweep --out runs/comparison/report
"""

from pathlib import Path

import typer

from elfer_env.evaluation import report
from elfer_env.training import sweep

SWEEP = Path(__file__).parent.parent / "configs/sweeps/comparison.toml"


def main(steps: int = 500_000, games: int = 10_000, out: Path = Path("runs/comparison")):
    sweep(SWEEP, out / "sweep", steps=steps)
    # The runs name our network's class, and "trusted:" lets it be imported.
    results = report([f"trusted:{out / 'sweep'}"], out / "report", games=games)
    for each in results["comparisons"]:
        pair, gap = f"{each['agent']} minus {each['minus']}", 100 * each["mean"]
        print(f"{pair} against {each['against']}: {gap:+.1f} points, p = {each['p_value']:.2f}")
    print(f"The tables are in {out / 'report/report.tex'}, and the figures beside it as PDF.")


if __name__ == "__main__":
    typer.run(main)
