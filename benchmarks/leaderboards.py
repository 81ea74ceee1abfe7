"""Trains and measures a track's leaderboard: python benchmarks/leaderboards.py learn --write

Run it from the project's root. It keeps finished work in --out, and goes on from there. With
names, only those rows are made. `docs` in place of a track only draws what is published.
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from pairs import OpenHands
from strangers import WithDictionary

from elfer_env import Agent, Rules, load_agent
from elfer_env.agents.caller import CallerAgent, Convention
from elfer_env.agents.loading.registry import Factory, agent_factory
from elfer_env.agents.pretrained import ADAPTIVE
from elfer_env.agents.solved import BestGuessAgent
from elfer_env.baselines import RECIPES
from elfer_env.evaluation.curves import new_figure, save_figure
from elfer_env.evaluation.jobs import Workers
from elfer_env.evaluation.parts import Workspace
from elfer_env.evaluation.reports.api import run
from elfer_env.evaluation.reports.entries import Entry
from elfer_env.evaluation.reports.tasks import Contender
from elfer_env.evaluation.reports.tracks import TRACKS, boards, scoring
from elfer_env.evaluation.reports.tracks.adhoc import STRANGERS, Adhoc
from elfer_env.evaluation.reports.tracks.contenders import contenders
from elfer_env.evaluation.stats import Estimate
from elfer_env.files import write_json
from elfer_env.training import sweep
from elfer_env.training.config_loader import read_settings

from pages import ROOT, publish, table

PAGE = "docs/tracks.md"
WIPED = ", memory wiped"
STRONGEST_REGULAR = "regular-08"
#: Besides the baselines, which are the shipped recipes: by name, a role and its agents.
#: None stands for an agent for each task.
OTHERS = {
    "adhoc": {
        "random": ("floor", "random"),
        "blocker": ("rule", "blocker"),
        "decoder": ("rule", "decoder"),
        f"decoder{WIPED}": ("context", "decoder"),
        **{
            f"{path.stem}{WIPED}": ("context", path)
            for path in sorted(RECIPES.glob("adhoc/*.toml"))
            if path.stem != "silent"
        },
        ADAPTIVE: ("context", ADAPTIVE),
        f"{ADAPTIVE}{WIPED}": ("context", ADAPTIVE),
        "best dictionary": ("context", None),
        "responses": ("reference", None),
    },
    "team": {
        "random": ("floor", "random"),
        "blocker": ("rule", "blocker"),
        "caller": ("rule", "caller"),
        "caller, last card": ("rule", CallerAgent(convention=Convention("last card"))),
        "pretrained-partner-v1": ("context", "pretrained-partner-v1"),
        "long training": ("reference", Path("configs/sweeps/team-reference.toml")),
        "open hands": ("context", OpenHands),
    },
    "play": {
        "random": ("floor", "random"),
        "blocker": ("rule", "blocker"),
        "staller": ("rule", "staller"),
        "clairvoyant": ("context", "clairvoyant"),
        "pretrained-v1": ("context", "pretrained-v1"),
        "expert": ("reference", "expert"),
    },
    "learn": {
        "random": ("floor", "random"),
        "blocker": ("rule", "blocker"),
        "staller": ("rule", "staller"),
        "ppo, our features": ("context", Path("configs/sweeps/learn-with-features.toml")),
        "pretrained-v1": ("reference", "pretrained-v1"),
    },
    "solve": {
        "random": ("floor", "random"),
        "blocker, counter": ("context", ["blocker", "counter"]),
        "staller, spreader": ("rule", ["staller", "spreader"]),
        "equilibrium": ("reference", None),
    },
    "adapt": {
        "random": ("floor", "random"),
        "blocker, counter": ("context", ["blocker", "counter"]),
        "pretrained-v1": ("context", "pretrained-v1"),
        "staller, responder": ("rule", ["staller", "responder"]),
        **{
            f"{name}{WIPED}": ("context", RECIPES / f"adapt/{name}.toml")
            for name in ("ppo-hindsight", "ppo-gru-match")
        },
        "best responses": ("reference", None),
    },
}
QUESTIONS = {
    "adhoc": "adhoc: can it learn a stranger's language?",
    "team": "team: can a pair find a language?",
    "play": "play: how strong, by any means?",
    "learn": "learn: how much from a million moves?",
    "solve": "solve: how near to an equilibrium?",
    "adapt": "adapt: can it read its opponents?",
}


class Forgetful(Agent):
    """A recurrent agent that gets a new memory for each decision."""

    def __init__(self, make, seed):
        self.agent = make(seed)
        self.name = self.agent.name + WIPED

    def seed(self, seed):
        self.agent.seed(seed)

    def act_batch(self, observations, action_masks):
        memories = [self.agent.initial_memory()] * len(observations)
        return self.agent.step_batch(observations, action_masks, memories)[0]


def anew_each_round(make, seed):
    agent = make(seed)
    agent.resets_each_round = True
    return agent


def wiped(track, entry):
    wipe = anew_each_round if track.name == "adhoc" else Forgetful
    return replace(entry, makers=[Factory(partial(wipe, make)) for make in entry.makers])


class Unshuffled(Adhoc):
    """For a player that is told how its partner's words are shuffled, which comes to the same."""

    def as_partner(self, agent):
        return agent


def trained(config, out, workers):
    sweep(ROOT / config, out, resume=out.exists(), workers=workers)
    return out


def for_each_task(track, name, out, workers):
    if track.name == "adapt":
        responses = trained("configs/sweeps/adapt-reference.toml", out, workers)
    if name == "responses":
        responses = trained("configs/sweeps/adhoc-responses.toml", out, workers)

    def agent(task):
        if name == "responses":
            return responses / task.name / "seed-0"
        if name == "best dictionary":
            return WithDictionary(STRONGEST_REGULAR, task.name)
        if track.name == "solve":
            return "equilibrium" if task.rules.is_row_game else "pretrained-v1"
        if task.rules == Rules(2):
            return responses / task.against / "seed-0"
        return BestGuessAgent(load_agent(task.against))

    tasks = STRANGERS if track.name == "adhoc" else track.tasks
    return Contender(name, {task: Entry(task.name, [agent_factory(agent(task))]) for task in tasks})


def row(track, name, role, agents, out, workers):
    folder = out / track.name / name.replace(", ", "-").replace(" ", "-")
    if isinstance(agents, Path):
        runs = folder.with_name(agents.stem) if name.endswith(WIPED) else folder
        agents = f"trusted:{trained(agents, runs / 'runs', workers)}"
    if isinstance(agents, type):
        agents = agents()
    if agents is None:
        contender = for_each_task(track, name, folder / "runs", workers)
    else:
        (contender,) = contenders(track, track.tasks, {name: agents})
    if name.endswith(WIPED):
        contender = Contender(
            name, {task: wiped(track, e) for task, e in contender.players.items()}
        )
    work = Workspace(folder / "report", resume=True, overwrite=False, workers=Workers(workers))
    is_told = track.name == "adhoc" and agents is None
    report = run(Unshuffled() if is_told else track, [contender], work)
    (new,) = (each for each in report["rows"] if each["role"] == "entry")
    # A floor, a reference or a shipped agent makes no claim to keep the budget.
    is_entry = role in ("baseline", "context") and contender.entries[0].runs != []
    departures = [each for each in new["departures"] if is_entry or each == "sees every hand"]
    return new | {"role": role, "departures": departures}


def described(row, role, agents):
    """With its recipe's budget, and a baseline with the recipe's first comment as its note."""
    if not isinstance(agents, Path):
        return row
    note = re.match(r"(#.*\n)*", (ROOT / agents).read_text())[0].replace("#", "").split()
    steps = read_settings(ROOT / agents)["steps"]
    # A run passes its budget by a little, and one with a population of its own spends it twice.
    row = row | {"decisions": steps * round(row["decisions"] / steps)}
    return row | {"note": " ".join(note)} if role == "baseline" else row


def draw(write):
    figure, roles = new_figure(12, 15), set()
    panels = figure.subplots(4, 2, height_ratios=[2, 1, 1, 1]).flat  # adhoc has the most rows
    for track in TRACKS.values():
        report = scoring.with_rows(track, scoring.published(track))
        for column in track.leading:
            boards.draw_scores(axes := next(panels), track, report, column)
            title = QUESTIONS[track.name].replace(":", f", {column}:" if column != "score" else ":")
            axes.set_title(title, loc="left", size=9, weight="bold")
        roles |= {each["role"] for each in report["rows"]}
        header, *lines = boards.grids(track, report)[track.name]
        text = [table(header, lines), *boards.protocol_violations(report), verdict(track, report)]
        text.append("\n".join(f"- {each}" for each in boards.notes(report)))
        publish(PAGE, track.name, "\n\n".join(filter(None, text)), write)
    boards.add_legend(figure, roles)
    if write:
        save_figure(figure, ROOT / "docs/images/tracks.png")
        draw_rounds()


def draw_rounds():
    shown = ("responses", ADAPTIVE, "best dictionary", "ppo-counts", "silent", "decoder")
    rows = [each for each in scoring.published(TRACKS["adhoc"]) if each["agent"] in shown]
    boards.draw_rounds((figure := new_figure(8, 4.2)).subplots(), rows, "learnt")
    save_figure(figure, ROOT / "docs/images/rounds.png")


def verdict(track, report):
    """Whether the track earns its place, and whether its learners do."""
    best, reference = (
        next(each for each in report["rows"] if each["role"] == role)
        for role in ("baseline", "reference")
    )
    gaps = [each for each in report["comparisons"] if each["minus_role"] == "baseline"]
    rule = next(each for each in report["comparisons"] if each["minus_role"] == "rule")
    room = track.scale * abs(
        reference["columns"]["score"]["mean"] - best["columns"]["score"]["mean"]
    )
    gap = track.shown(Estimate.of(rule))
    differ = sum(each["p_value"] < 0.05 for each in gaps)
    pairs = f"Two baselines differ significantly in {differ} of {len(gaps)} cases. "
    return (
        f"{pairs if gaps else ''}The best baseline is {room:.1f} points "
        f"{'above' if track.lower_is_better else 'below'} the reference. Its score minus that of "
        f"the best rule is {gap}, and its probability of improvement over that rule is "
        f"{rule['probability_of_improvement']:.2f}."
    )


def main(
    track: str,
    names: Annotated[list[str] | None, typer.Argument()] = None,
    out: Path = Path("runs/leaderboards"),
    workers: int | None = None,
    write: bool = False,
):
    if track == "docs":
        return draw(write)
    chosen, recipes = TRACKS[track], sorted((RECIPES / track).glob("*.toml"))
    wanted = {path.stem: ("baseline", path) for path in recipes} | OTHERS[track]
    rows = [row(chosen, name, *wanted[name], out, workers) for name in names or wanted]
    kept = [
        each
        for each in scoring.published(chosen)
        if each["agent"] in {*wanted} - {*(names or wanted)}
    ]
    report = scoring.with_rows(chosen, [described(r, *wanted[r["agent"]]) for r in rows + kept])
    header, *lines = boards.grids(chosen, report)[track]
    print(table(header, lines), *boards.protocol_violations(report), sep="\n")
    if write:
        write_json(scoring.LEADERBOARDS / f"{track}.json", report)
    return None


if __name__ == "__main__":
    typer.run(main)
