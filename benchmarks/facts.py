"""Facts about the game and about our intervals: python benchmarks/facts.py [--write]"""

import numpy as np
import typer

from elfer_env import BatchEnv, Rules, evaluate, load_agent
from elfer_env.evaluation.stats import estimate

from pages import publish, table

PAIRS = [
    ("blocker", "random"),
    ("pretrained-v0", "blocker"),
    ("pretrained-v0", "pretrained-medium"),
]


def shape_of_play(players, games):
    """Length, branching and the opener's edge with `pretrained-v0` in every seat."""
    env, agent = BatchEnv(Rules(players), games, seed=0), load_agent("pretrained-v0")
    step = env.reset()
    openers, live, legal, wins = step.player.copy(), np.ones(games, bool), [], np.zeros(games)
    while live.any():  # each slot's first game only, or short games would count for more
        counts, actions = step.action_mask.sum(axis=1), step.action_mask.argmax(axis=1)
        legal.append(counts[live])
        if (asked := live & (counts > 1)).any():
            actions[asked] = agent.act_batch(step.observation[asked], step.action_mask[asked])
        step = env.step(actions)
        wins += live & (step.rewards[np.arange(games), openers] > 0)
        live &= ~step.done
    legal = np.concatenate(legal)
    return (
        f"{len(legal) / games:.0f}",
        f"{(legal == 1).mean():.0%}",
        f"{legal[legal > 1].mean():.1f}",
        estimate(wins).percent(),
    )


def main(games: int = 20_000, write: bool = False):
    counts, rng = range(2, 7), np.random.default_rng(0)
    names = ["steps in a round", "forced steps", "legal actions at a choice", "opener wins (%)"]
    columns = [shape_of_play(players, games // 2) for players in counts]
    rows = [[name, *values] for name, *values in zip(names, *columns, strict=True)]
    rows.append(["even share (%)", *(f"{100 / players:.1f}" for players in counts)])
    publish("docs/evaluation.md", "facts", table(["players", *counts], rows), write)

    rows = []
    for players in (2, 4, 6):
        for agent, against in PAIRS:
            result = evaluate(agent, against, players=players, games=games)
            deals = result.wins.mean(axis=1)
            # These deals stand in for all deals, so their mean is the truth.
            samples = map(estimate, rng.choice(deals, (4000, 1000 // players)))
            coverage = np.mean([each.low <= deals.mean() <= each.high for each in samples])
            variance = deals.var() * players
            # A two-sided test at 5% that finds a true difference 80% of the time.
            needed = round(variance * ((1.96 + 0.84) / 0.01) ** 2, -2)
            saving = f"{result.wins.var() / variance:.1f}"
            row = (players, f"{coverage:.1%}", saving, f"{needed:,.0f}")
            rows.append((f"`{agent}` against `{against}`", *row))
    header = ("pairing", "players", "coverage", "saving", "rounds for one point")
    publish("docs/evaluation.md", "intervals", table(header, rows), write)


if __name__ == "__main__":
    typer.run(main)
