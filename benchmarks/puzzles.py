"""Who solves the held-out puzzles: python benchmarks/puzzles.py --write"""

import itertools
import time

import numpy as np
import typer
from scipy import optimize, special

from elfer_env.evaluation.stats import Estimate
from elfer_env.text import score_puzzles
from elfer_env.text.endgames import hard_endgames, rules_of_thumb, solved, traits
from elfer_env.text.puzzle_sets import held_out_games

from pages import machine, publish, table

AGENTS = ("blocker", "pretrained-easy", "pretrained-medium", "pretrained-v1")


def features(endgame):
    """[legal card, feature]: the traits, and whether blocker lays it."""
    own = [traits(endgame.game, card) for card in endgame.values]
    return np.column_stack([own, rules_of_thumb(endgame.game)[0]])


def fitted(endgames):
    """The weights of the features under which a softmax most likely picks a winning card."""
    cases = [(features(each), each.wins) for each in endgames]

    def loss(weights):
        return -sum(np.log(special.softmax(seen @ weights)[wins].sum()) for seen, wins in cases)

    return optimize.minimize(loss, np.zeros(cases[0][0].shape[1])).x


def main(fresh: int = 500, write: bool = False):
    endgames = [solved(game) for _, game in held_out_games()]
    next(hard_endgames(1))  # compiles
    began = time.process_time()
    training = [endgame for _, endgame in itertools.islice(hard_endgames(0), fresh)]
    speed, weights = fresh / (time.process_time() - began), fitted(training)
    levels = np.array([each.difficulty for each in endgames])
    parts = {"all": levels != "", **{name: levels == name for name in ("easy", "medium", "hard")}}
    thumbs = np.array([rules_of_thumb(each.game) @ each.wins for each in endgames])
    others = {
        "guessing": [each.wins.mean() for each in endgames],
        f"the worst of {thumbs.shape[1]} rules of thumb": thumbs[:, thumbs.mean(axis=0).argmin()],
        "the best of them": thumbs[:, thumbs.mean(axis=0).argmax()],
        f"their traits, weighted to fit {fresh} fresh puzzles": [
            each.wins[(features(each) @ weights).argmax()] for each in endgames
        ],
    }
    rows = [["puzzles", *(part.sum() for part in parts.values())]]
    rows += [
        [name, *(f"{100 * np.mean(np.array(right)[part]):.0f}" for part in parts.values())]
        for name, right in others.items()
    ]
    for agent in AGENTS:
        figures = score_puzzles(agent)["solved"].values()
        shown = (Estimate(f["mean"], f["low"], f["high"]).shown(100) for f in figures)
        rows.append([f"`{agent}`", *shown])
    pace = f"One core finds {speed:.0f} fresh puzzles a second. Measured on: {machine()}."
    publish("docs/language.md", "puzzles", f"{table(['solved, %', *parts], rows)}\n\n{pace}", write)


if __name__ == "__main__":
    typer.run(main)
