"""The same five tries for each method on a leaderboard: python benchmarks/tuning.py learn

Three learning rates, and then with the best a third of the method's exploration and three times it.
Each try has the track's budget and one seed, and is scored on deals, decks or opponents that the
track does not use. Run it from the project's root.
"""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from elfer_env import Rules, evaluate, load_agent
from elfer_env.evaluation.reports.tracks.solve import exploitability
from elfer_env.training import load_config, train
from elfer_env.training.sweeps import expand

from pages import ROOT, table

SEED = 100
RATES = (1e-3, 3e-3, 1e-2)
#: By trainer, its settings for exploration.
EXPLORATION = {
    "selfplay": ("entropy",),
    "mmd": ("entropy", "final_entropy"),
    "dmc": ("epsilon",),
    "nfsp": ("anticipation",),
}
#: `solve` has no deals to hold out, so it is tuned on another deck and another table.
STAND_INS = {"large": {"numbers": "6-15"}, "ratefix": {"players": 4}}


def win_rate(agent, rule_sets, opponents, **options):
    pairs = [(rules, name) for rules in rule_sets for name in opponents]
    return np.mean([evaluate(agent, b, a, seed=SEED, **options).win_rate for a, b in pairs])


def score(track, agent, config):
    """Higher is better."""
    rules = config.rule_sets()[0]
    if track == "learn":
        return win_rate(agent, [rules], ["blocker"], games=20_000)
    if track == "play":
        return win_rate(agent, [Rules(2), Rules(4)], ["random", "greedy", "blocker"], games=4000)
    if track == "adapt":
        return win_rate(agent, [rules], config.opponent_names(), games=600, rounds=config.rounds)
    return -exploitability(load_agent(agent), rules, games=1000)


def tune(track, config, folder):
    scores = {}

    def attempt(rate, factor=1):
        defaults = load_config(algo=config.algo)
        tried = {key: round(getattr(defaults, key) * factor, 3) for key in EXPLORATION[config.algo]}
        out, tried = folder / f"{rate}-{factor:.1f}", {"learning_rate": rate, **tried}
        if not (noted := out.with_name(f"{out.name}.json")).exists():
            short = {"eval_points": 1, "eval_games": 10}
            train(config, seed=SEED, out=out, overwrite=out.exists(), **short, **tried)
            noted.write_text(json.dumps(score(track, f"trusted:{out}", config)))
        scores[*tried.items(),] = json.loads(noted.read_text())

    for rate in RATES:
        attempt(rate)
    best_rate = dict(max(scores, key=scores.get))["learning_rate"]
    attempt(best_rate, 1 / 3)
    attempt(best_rate, 3)
    return [*(f"{abs(each):.4f}" for each in scores.values()), dict(max(scores, key=scores.get))]


def main(
    track: str,
    methods: Annotated[list[str] | None, typer.Argument()] = None,
    out: Path = Path("runs/tuning"),
):
    rows = []
    for path in sorted((ROOT / "configs/tracks" / track).glob("*.toml")):
        for name, config in expand(path).items() if path.stem in (methods or [path.stem]) else ():
            case = name.partition("/")[0]
            if config.seed == 0 and (track != "solve" or case in STAND_INS):
                changes = STAND_INS[case] if track == "solve" else {}
                config = load_config(**config.to_dict() | changes)
                rows.append(
                    [f"{path.stem}, {case}", *tune(track, config, out / track / path.stem / case)]
                )
    print(table(["method", *map(str, RATES), "× 1/3", "× 3", "best"], rows))


if __name__ == "__main__":
    typer.run(main)
