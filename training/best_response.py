"""Train a best response to one agent: python training/best_response.py --agent blocker"""

import typer

from elfer_env import Rules
from elfer_env.training import exploit


def main(agent: str = "blocker", steps: int = 1_000_000, out: str = "runs/best_response"):
    result = exploit(agent, Rules(players=2), steps=steps, games=2000, out=out)
    print(f"{result['win_rate']:.1%} against {agent}, a lower bound")


if __name__ == "__main__":
    typer.run(main)
