"""The partners of `adhoc`, and its intervals: python benchmarks/strangers.py members --write

Run it from the project's root.
"""

import functools
import itertools

import numpy as np
import typer
from scipy import special
from scipy.optimize import linear_sum_assignment

from elfer_env import SILENT, Agent, BatchEnv, Rules, evaluate, load_agent
from elfer_env.agents.populations import STYLES, Learnt, population
from elfer_env.core.partners.translation import (
    WORDS,
    inverse,
    translated_actions,
    translated_observations,
)
from elfer_env.evaluation.curves import new_figure, save_figure
from elfer_env.evaluation.reports.tasks import GAMES
from elfer_env.evaluation.reports.tracks import TRACKS, scoring
from elfer_env.evaluation.reports.tracks.adhoc import LAST, OTHER_SEEDS, STRANGERS
from elfer_env.evaluation.reports.tracks.base import BLOCKS
from elfer_env.evaluation.stats import Estimate, estimate

from pages import ROOT, publish, table

RULES, TRACK, PAGE, SEED = Rules(variant="partners"), TRACKS["adhoc"], "agents/populations.md", 1111
MEMBERS = population("regulars-2", "partners") + population("strangers-2", "partners")
LEARNT = [name for name in MEMBERS if isinstance(STYLES[name], Learnt)]
app = typer.Typer(add_completion=False)


@functools.cache
def positions():
    """In which a call is due, from rounds of `blocker`, who says nothing that could mislead."""
    batch, blocker, found = BatchEnv(RULES, 200, SEED, skip_forced=True), load_agent("blocker"), []
    step = batch.reset()
    for _ in range(400):
        is_call = step.action_mask[:, SILENT] == 1
        found.append((step.observation[is_call], step.action_mask[is_call]))
        step = batch.step(blocker.act_batch(step.observation, step.action_mask))
    return [np.concatenate(each) for each in zip(*found, strict=True)]


@functools.cache
def words_of(name):
    return load_agent(name).act_batch(*positions()) - SILENT


class WithDictionary(Agent):
    """Plays as `player`, through the dictionary under which most of its calls are the partner's."""

    variants = ("partners",)

    def __init__(self, player, partner):
        super().__init__()
        self.player, together = load_agent(player), np.zeros((WORDS, WORDS))
        np.add.at(together, (words_of(player), words_of(partner)), 1)
        _, calls = linear_sum_assignment(together[1:, 1:], maximize=True)
        self.says = np.array([0, *(1 + calls)])
        self.agreement = together[np.arange(WORDS), self.says].sum() / together.sum()

    def act_batch(self, observations, masks):
        says = np.tile(self.says, (len(masks), 1))
        heard = translated_observations(observations, inverse(says))
        return translated_actions(self.player.act_batch(heard, masks), says, SILENT)


def rate(agent, partner, games):
    return evaluate(agent, "blocker", RULES, partner=partner, games=games, seed=SEED)


@app.command()
def members(games: int = GAMES, write: bool = False):
    """Each with a copy of itself, and each stranger beside some of the leaderboard's rows."""
    board = {row["agent"]: row["tasks"] for row in scoring.published(TRACK)}
    beside = {f"`{row}`": row for row in ("blocker", "silent", "ppo-counts")}
    beside |= {"the adaptive agent": "pretrained-adaptive-v1", "its response": "responses"}
    rows = []
    for name in population("strangers-2", "partners"):
        figures = (Estimate.of(board[row][name]) for row in beside.values())
        alone = rate(name, None, games).estimate
        rows.append([f"`{name}`", *(each.percent() for each in (alone, *figures))])
    publish(PAGE, "strangers", table(["rounds won (%) beside", "its copy", *beside], rows), write)


@app.command()
def cross(games: int = 2000, write: bool = False):
    """Each learnt member beside each other, with a dictionary. The two orders are the same pair."""
    won, agreement = np.zeros((2, len(LEARNT), len(LEARNT)))
    by_deal = {}
    for i, j in itertools.combinations_with_replacement(range(len(LEARNT)), 2):
        player = WithDictionary(LEARNT[i], LEARNT[j])
        by_deal[i, j] = rate(player, LEARNT[j], games).wins.mean(axis=1)
        won[i, j] = won[j, i] = by_deal[i, j].mean()
        agreement[i, j] = agreement[j, i] = player.agreement
    strong = np.flatnonzero(won.diagonal() > 0.65)
    pairs = [*itertools.combinations(strong, 2)]
    alone = np.mean([by_deal[i, i] for i in strong], axis=0)
    together = np.mean([by_deal[pair] for pair in pairs], axis=0)
    agreed = [agreement[pair] for pair in pairs]
    text = (
        f"{len(strong)} members win over 65% beside their own copy, and on average "
        f"{estimate(alone).percent()}. Beside each other, with that dictionary, they win "
        f"{estimate(together).percent()}. Any two of them then make the same call in "
        f"{min(agreed):.0%} to {max(agreed):.0%} of the positions."
    )
    publish(PAGE, "cross", text, write)
    if write:
        draw(100 * won, games)


def draw(won, games):
    axes = (figure := new_figure(9.5, 9)).subplots()
    axes.imshow(won, cmap="RdBu", vmin=20, vmax=80)
    for (row, column), value in np.ndenumerate(won):
        colour = "white" if abs(value - 50) > 18 else "black"
        axes.text(column, row, f"{value:.0f}", ha="center", va="center", size=7, color=colour)
    axes.set_xticks(range(len(LEARNT)), LEARNT, rotation=90, size=8)
    axes.set_yticks(range(len(LEARNT)), LEARNT, size=8)
    axes.set_title(f"Rounds won (%) with the best dictionary, in {games:,} rounds a pair", size=10)
    save_figure(figure, ROOT / "docs/images/dictionaries.png")


def simulated(rng, seeds, tasks):
    """Wins [seed, block, round], where the truth is a half.

    Each seed has a strength, each deal a luck that all seeds and strangers share, and each match a
    luck of its own in decoding, which lasts through its rounds.
    """
    deals, strength = int(TRACK.deals(tasks[:1], GAMES)), rng.normal(0, 0.08, seeds) * (seeds > 1)
    if tasks == [OTHER_SEEDS]:
        strength += (strength.sum() - strength) / (seeds - 1)
    logits = strength[:, None, None, None] + rng.normal(0, 0.7, (deals, TRACK.rounds))
    logits = logits + rng.normal(0, 0.3, (seeds, len(tasks), deals, 1))
    won = rng.binomial(RULES.players, special.expit(logits)).mean(axis=1) / RULES.players
    return TRACK.independent(tasks[0], won.reshape(seeds, -1, BLOCKS, TRACK.rounds).mean(axis=1))


@app.command()
def coverage(trials: int = 1000, write: bool = False):
    """How often each 95% interval of the track holds the truth."""
    cases = {
        "all strangers, one agent": (1, STRANGERS),
        "all strangers, three seeds": (3, STRANGERS),
        "one stranger, one agent": (1, STRANGERS[:1]),
        "other seeds, three of them": (3, [OTHER_SEEDS]),
        "other seeds, ten of them": (10, [OTHER_SEEDS]),
    }
    spans = {"all rounds": slice(None), "the last five": slice(-LAST, None), "one round": slice(1)}
    rows, rng = [], np.random.default_rng(0)
    for name, (seeds, tasks) in cases.items():
        held, deals = [], TRACK.deals(tasks, GAMES)
        for won in (simulated(rng, seeds, tasks) for _ in range(trials)):
            found = (TRACK.estimate(won[..., span].mean(axis=2), deals) for span in spans.values())
            held.append([each.low <= 0.5 <= each.high for each in found])
        rows.append([name, *(f"{100 * share:.1f}" for share in np.mean(held, axis=0))])
    publish("agents/baselines.md", "coverage", table(["coverage (%)", *spans], rows), write)


if __name__ == "__main__":
    app()
