"""Self-play with a league, from Python: python training/self_play.py"""

import typer

from elfer_env import evaluate
from elfer_env.training import train


def main(steps: int = 1_000_000, out: str = "runs/self_play"):
    league = {"blocker": 0.4, "greedy": 0.1, "snapshots": 0.2}  # the other 0.3 is pure self-play
    run = train(players=2, steps=steps, league=league, out=out)
    for opponent in ("random", "blocker"):
        print(f"{evaluate(run, opponent, players=2, games=2000).win_rate:.1%} against {opponent}")


if __name__ == "__main__":
    typer.run(main)
