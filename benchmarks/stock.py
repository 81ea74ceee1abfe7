"""What stock policies learn, or get for nothing: python benchmarks/stock.py PART [--write]"""

import contextlib
import runpy
import sys
import tempfile

import numpy as np
import typer

from elfer_env import Agent, compact, evaluate
from elfer_env.evaluation.stats import over_seeds, plain_mean

from pages import ROOT, publish, table

app = typer.Typer()

SEED, GAMES = 2024, 20_000
PLAYERS = range(2, 7)


class AlwaysIllegal(Agent):
    def act_batch(self, observations, action_masks):
        return np.full(len(observations), -1)


class FirstAction(Agent):
    """Takes the first legal compact action."""

    def act_batch(self, observations, action_masks):
        first = compact.encode(observations, action_masks)[1].argmax(axis=1)
        return compact.action_to_v0(observations, first)


@app.command()
def floors(games: int = GAMES, write: bool = False):
    """The fixed rules that a learner gets for nothing."""
    pages = {"substitute": AlwaysIllegal(), "first-action": FirstAction()}
    opponents = {"random": "classic", "blocker": "classic", "counter": "ratefix"}
    for name, agent in pages.items():
        rows = []
        for against, variant in opponents.items():
            options = {"variant": variant, "games": games, "seed": SEED, "illegal": "substitute"}
            results = (evaluate(agent, against, players=n, **options) for n in PLAYERS)
            rows.append(
                [f"`{against}`, `{variant}`", *(f"{100 * r.win_rate:.1f}" for r in results)]
            )
        publish("docs/environments.md", name, table(["against", *PLAYERS], rows), write)


@app.command()
def learners(name: str, against: str, seeds: int = 3, games: int = GAMES):
    """A script of training/ that saves an SB3 zip, with its default budget."""
    main, results = runpy.run_path(str(ROOT / f"training/{name}.py"))["main"], []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
            main(seed=seed, out=(path := f"{folder}/model.zip"))
            options = {"players": 2, "games": games, "seed": SEED, "illegal": "substitute"}
            results.append(evaluate(f"trusted:{path}", against, **options))
        print(
            f"seed {seed}: {results[-1].win_rate:.1%}, {results[-1].illegal_rate:.0%} illegal",
            flush=True,
        )
    wins = np.array([result.wins.mean(axis=1) for result in results])
    print(f"{name} against {against}: {over_seeds(wins, plain_mean).percent()}")


if __name__ == "__main__":
    app()
