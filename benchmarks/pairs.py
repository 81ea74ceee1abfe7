"""What calls are worth in `partners`: python benchmarks/pairs.py room --write

Run it from the project's root. It keeps its runs in runs/partners, and goes on from there.
"""

from pathlib import Path

import numpy as np
import torch
import typer

from elfer_env import Agent, Rules, evaluate
from elfer_env.agents.caller import CallerAgent, Convention
from elfer_env.core.encoding import compacted
from elfer_env.core.partners.compact import ACTIONS, FIRST_CALL, WHOLE
from elfer_env.core.partners.observation import OBSERVATION, STATE
from elfer_env.core.rows.compact import SLOT, SLOTS
from elfer_env.evaluation.reports.tracks import TRACKS, scoring
from elfer_env.evaluation.stats import Estimate
from elfer_env.networks.torch_modules import Network
from elfer_env.networks.weights import Weights
from elfer_env.runs import RunFolder
from elfer_env.training import SelfPlay, exploit, load_weights, sweep, train

from pages import ROOT, publish, table

RULES, RUNS, PAGE = Rules(variant="partners"), Path("runs/partners"), "docs/partners.md"
PRETRAINED, SEED = "pretrained-partner-v1", 1111
app = typer.Typer(add_completion=False)


def trained(config, name=None, **settings):
    out = RunFolder(RUNS / (name or config))
    if not (out.has(out.RUN) and out.record()["finished"]):
        path = ROOT / f"configs/partners/{config}.toml"
        train(path, out=out.path, resume=out.path.exists(), **settings)
    return out.path


def with_partners_hand(own, partners):
    """A compact observation with the partner's columns for the half-rows in place of the calls."""
    slots = partners[:, : SLOTS * SLOT.size].reshape(-1, SLOTS, SLOT.size)
    columns = slots[:, :, [SLOT.held, SLOT.own, SLOT.needed, SLOT.beyond_own]]
    own[:, WHOLE.calls : WHOLE.out] = columns.swapaxes(1, 2).reshape(len(own), -1)
    return own


class OpenHandsTrainer(SelfPlay):
    def transform_observations(self, rows, seats, observations, masks):
        return with_partners_hand(observations, self.look(rows, (seats + 2) % 4)[0]), masks


class OpenHands(Agent):
    """Is handed every card, and looks at its partner's alone. It makes no calls."""

    name, variants, sees_hidden_cards = "open hands", ("partners",), True

    def __init__(self, seed=None):
        super().__init__(seed)
        run = trained("open-hands", trainer=OpenHandsTrainer)
        self.network = load_weights(Network(Weights.load(run).architecture), run)

    def act_batch(self, states, masks):
        seen = states[:, : OBSERVATION.size].copy()
        own = compacted(RULES.family, seen, ACTIONS)
        seen[:, OBSERVATION["hand"]] = states[:, STATE["holder"]] == 3
        partners = compacted(RULES.family, seen, ACTIONS).observations
        with torch.no_grad():
            logits = self.network(torch.tensor(with_partners_hand(own.observations, partners)))[0]
        scores = np.where(own.masks(masks), logits, -np.inf)[:, : FIRST_CALL + 1]
        return own.plain(scores.argmax(axis=1))


def rate(agent, against, games):
    return evaluate(agent, against, RULES, games=games, seed=SEED)


@app.command()
def room(games: int = 40_000, write: bool = False):
    trained("silent")
    silent = trained("silent-2")
    pairs = {
        "the silent pair": silent,
        f"`{PRETRAINED}`": PRETRAINED,
        f"`muted:{PRETRAINED}`": f"muted:{PRETRAINED}",
        "open hands": OpenHands(),
    }
    others = {"`blocker`": "blocker", "`pretrained-v1`": "pretrained-v1", "the silent pair": silent}
    others[f"`muted:{PRETRAINED}`"] = f"muted:{PRETRAINED}"
    rows = [
        [name, *(rate(agent, each, games).estimate.percent() for each in others.values())]
        for name, agent in pairs.items()
    ]
    publish(PAGE, "room", table(["wins (%) against", *others], rows), write)


@app.command()
def overheard(games: int = 20_000, write: bool = False):
    """Two opposing pairs are trained against each row. Only one of them hears its calls."""
    rows, start = [], Weights.load(trained("silent"))
    start.tensors["their_code.weight"][:] = 0
    start.save(RUNS / "start.safetensors")
    settings = {
        "config": ROOT / "configs/partners/opponents.toml",
        "init": RUNS / "start.safetensors",
    }
    for name, agent in talking_rows().items():
        found = exploit(agent, RULES, games=games, out=RUNS / name, resume=True, **settings)
        rates = (
            Estimate(1 - r["win_rate"], 1 - r["ci95"][1], 1 - r["ci95"][0])
            for r in (found["deaf"], found)
        )
        figures = *rates, Estimate(**found["overhearing"])
        rows.append([f"`{name}`", *(each.percent() for each in figures)])
    header = ["the pair", "against deaf opponents", "against listening ones", "cost"]
    publish(PAGE, "overheard", table(header, rows), write)


def talking_rows():
    """Of each baseline that finds a language, the median seed. It is trained again."""
    rows = {
        "caller": "caller",
        "caller, last card": CallerAgent(convention=Convention("last card")),
    }
    for row in scoring.published(TRACKS["team"]):
        if row["agent"] in ("ppo-eccles", "ppo"):
            seed = np.argsort(row["by_seed"]["self"])[row["seeds"] // 2]
            recipe, out = f"team/{row['agent']}", RUNS / "baselines" / row["agent"]
            (rows[row["agent"]],) = sweep(recipe, out, seeds=[int(seed)], resume=True)
    return rows | {PRETRAINED: PRETRAINED}


if __name__ == "__main__":
    app()
