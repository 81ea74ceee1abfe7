"""Tunes the numbers of the short rules: python benchmarks/heuristics.py staller

It changes one number at a time while that helps. The scores are those of `elfer tune`, so it sees
none of the tracks' deals and no stranger.
"""

import typer

from elfer_env import Rules, load_agent
from elfer_env.evaluation.reports.tracks import TRACKS


def added(value):
    return [value + step for step in (-2, 2)]


def scaled(*factors):
    return lambda value: [float(f"{value * factor:.2g}") for factor in factors]


#: By rule: its track and game, how many times a trial's games it plays, and the values to try next.
RULES = {
    "staller": ("learn", Rules(2), 4, added),
    "spreader": ("solve", Rules(3, "ratefix"), 1, scaled(0.97, 0.985, 1.015, 1.03)),
    "responder": ("adapt", Rules(3, "ratefix"), 2, scaled(0.5, 2)),
}


def main(name: str):
    track, rules, effort, neighbours = RULES[name]
    agent, sign, scores = load_agent(name), -1 if TRACKS[track].lower_is_better else 1, {}

    def score(weights):
        if (key := str(weights)) not in scores:
            agent.weights = weights
            scores[key] = sign * TRACKS[track].validate(agent, rules, effort)
        return scores[key]

    best, before = agent.weights, None
    while best != before:
        before = best
        for key in before:
            best = max([best, *(best | {key: each} for each in neighbours(best[key]))], key=score)
        print(f"{abs(score(best)):.4f} after {len(scores)} trials: {best}", flush=True)


if __name__ == "__main__":
    typer.run(main)
