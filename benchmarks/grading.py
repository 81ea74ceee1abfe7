"""The figures on grading moves: python benchmarks/grading.py PART [--write]"""

import itertools
import json
from pathlib import Path

import numpy as np
import typer
from scipy import stats

from elfer_env import OBSERVATION, Agent, Game, Rules, evaluate, load_agent
from elfer_env.agents.populations import population
from elfer_env.agents.styles import Laying, StyleAgent
from elfer_env.evaluation import grade, graded_positions, review
from elfer_env.evaluation.grading.positions import WORLDS_TO_SCORE, position_in
from elfer_env.evaluation.stats import Estimate, estimate
from elfer_env.files import stamp, write_atomically

from pages import publish, table

app = typer.Typer()
SEED, PAGE, JUDGE = 2828, "docs/grading.md", "pretrained-v1"


@app.command()
def make(out: Path, count: int = 2000):
    """How `elfer-positions-1` was made, in about 45 minutes. It goes on with what `out` holds."""
    rows = json.loads(out.read_text())["positions"] if out.exists() else []
    numbers = itertools.count(rows[-1][0] + 1 if rows else 0)
    found = filter(None, (position_in(SEED, number, held_out=True) for number in numbers))
    header = json.dumps(stamp("position-set", 1) | {"seed": SEED, "positions": []})
    for each in itertools.islice(found, count - len(rows)):
        spread, *wins = (round(WORLDS_TO_SCORE * x) for x in (each.spread, *each.values.values()))
        rows.append([each.number, bytes(each.game.actions).hex(), each.best, spread, wins])
        lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
        write_atomically(out, header.replace("[]", f"[\n{lines}\n]") + "\n")


class ByPile(Agent):
    """Lays `blocker`'s cards, and all that it can while the pile has more than `size` cards."""

    def __init__(self, size):
        self.size, self.players = size, [StyleAgent(Laying(aim=10, eager=e), 0) for e in (1, 0)]

    def act_batch(self, observations, action_masks):
        is_early = OBSERVATION.split(observations)["pile_size"] > self.size
        return np.where(is_early, *(p.act_batch(observations, action_masks) for p in self.players))


def fitted():
    """`staller`, with its weights fitted to the graded positions themselves."""
    agent, rng = load_agent("staller"), np.random.default_rng(0)
    positions = [*graded_positions(held_out=True)]
    seen = [each.game.observe(each.game.current_player) for each in positions]
    batch = [np.array([each[key] for each in seen]) for key in ("observation", "action_mask")]
    losses = np.zeros(batch[1].shape)
    for row, each in zip(losses, positions, strict=True):
        row[[*each.losses]] = each.weight * np.array([*each.losses.values()])
    least, best = np.inf, agent.weights
    for _ in range(600):
        agent.weights = {k: v + rng.normal() * (1 + abs(v)) / 4 for k, v in best.items()}
        if (loss := losses[np.arange(len(seen)), agent.act_batch(*batch)].mean()) < least:
            least, best = loss, agent.weights
    agent.weights = best
    return agent


def measured(agents, games):
    """By name: the grade, and the mean win rate against the judge with two to four players."""
    return {
        name: (
            grade(agent),
            np.mean([evaluate(agent, JUDGE, players=n, games=games).win_rate for n in (2, 3, 4)]),
        )
        for name, agent in agents.items()
    }


def ranking(results):
    rows = sorted(results.items(), key=lambda pair: pair[1][0]["loss"]["mean"])
    lines = [(name, Estimate(**g["loss"]).shown(100, 2), f"{100 * w:.1f}") for name, (g, w) in rows]
    return table(("agent", "mean loss", "win rate (%)"), lines)


def spearman(results):
    return stats.spearmanr([(-g["loss"]["mean"], wins) for g, wins in results.values()]).statistic


@app.command()
def agents(games: int = 1800, write: bool = False):
    """Whether the loss ranks agents as their win rates do, and whether a rule can game it."""
    names = ["random", "greedy", "blocker", "staller", "montecarlo:16", *population("strangers")]
    chosen = {f"`{name}`": name for name in (*names, "pretrained-easy", "pretrained-medium")}
    for name in ("pretrained-easy", "pretrained-medium"):
        chosen[f"`{name}`, sampling"] = load_agent(name, temperature=1)
    results, judge = measured(chosen, games), measured({f"`{JUDGE}`, the judge": JUDGE}, games)
    text = f"{ranking(judge | results)}\n\nWithout the judge, the rank correlation (Spearman) of "
    publish(PAGE, "agents", f"{text}these {len(results)} agents is {spearman(results):.2f}.", write)
    rules = {
        f"lay the {which} card, and {then}": StyleAgent(Laying(high=high, eager=eager))
        for which, high in (("highest", 10), ("lowest", -10))
        for then, eager in (("stop", 0), ("go on", 1))
    }
    rules |= {f"go on while the pile is above {size}": ByPile(size) for size in (0, 10)}
    rules = measured(rules | {"`staller`, fitted to the set": fitted()}, games)
    text = f"With these rules among the agents, the correlation is {spearman(results | rules):.2f}."
    publish(PAGE, "rules", f"{ranking(rules)}\n\n{text}", write)


@app.command()
def power(size: int = 100, write: bool = False):
    """How often that many positions tell two agents apart, over all separate samples of the set."""
    rows = []
    for worse, better in (
        ("blocker", JUDGE),
        ("blocker", "pretrained-medium"),
        ("pretrained-medium", JUDGE),
    ):
        gaps = np.subtract(*(grade(each)["losses"] for each in (worse, better)))
        samples = gaps[: len(gaps) // size * size].reshape(-1, size)
        tests = stats.ttest_1samp(samples, 0, axis=1)
        found = ((tests.pvalue < 0.05) & (tests.statistic > 0)).sum()
        needed = (2.8 * gaps.std() / gaps.mean()) ** 2
        rows.append((f"`{worse}` from `{better}`", f"{found} of {len(samples)}", f"{needed:.0f}"))
    header = ("to tell", f"samples of {size} that do", "positions for a power of 80%")
    publish(PAGE, "power", table(header, rows), write)


@app.command()
def luck(games: int = 80, worlds: int = 32, write: bool = False):
    """Reviews of `blocker` against the judge, with two players."""
    players, results = [load_agent("blocker"), load_agent(JUDGE)], []
    for number in range(games):
        game = Game(Rules(2), SEED + 1, number=number, held_out=True)
        while not game.is_over:
            game.apply(players[game.current_player].act(game.observe(game.current_player)))
        seat = review(game, worlds=worlds, seed=number)["seats"][0]
        results.append((seat["result"], seat["without_luck"]["mean"]))
    rows = [
        (name, estimate(each, -1, 2, deals=np.inf).percent(), f"{100 * each.std(ddof=1):.0f}")
        for name, each in zip(("as played", "without the luck"), np.transpose(results), strict=True)
    ]
    header = (f"`blocker`'s result in {games} rounds (%)", "mean", "standard deviation")
    publish(PAGE, "luck", table(header, rows), write)


if __name__ == "__main__":
    app()
