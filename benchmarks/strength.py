"""The figures on the agents' cards: python benchmarks/strength.py PART [--write]"""

import time

import numpy as np
import typer

from elfer_env import BatchEnv, Rules, evaluate, load_agent

from pages import machine, publish, table

app = typer.Typer()

PLAYERS = range(2, 7)
SEED = 2024
SEARCH = ("montecarlo:512", "ismcts:1000")
EVEN = ["even share", *(f"{100 / players:.1f}" for players in PLAYERS)]


def row(label, agent, against, games, **rules):
    results = (
        evaluate(agent, against, players=n, games=games, seed=SEED, **rules) for n in PLAYERS
    )
    return [label, *(result.estimate.percent() for result in results)]


@app.command()
def baselines(games: int = 200_000, write: bool = False):
    rows = [EVEN]
    for agent, against in (("blocker", "random"), ("blocker", "greedy"), ("greedy", "random")):
        rows.append(row(f"`{agent}` against `{against}`", agent, against, games))
    label = "`counter` against `random`, in `ratefix`"
    rows.append(row(label, "counter", "random", games // 10, variant="ratefix"))
    publish("agents/scripted.md", "strength", table(["players", *PLAYERS], rows), write)


@app.command()
def pretrained(independent: str = "runs/independent", games: int = 100_000, write: bool = False):
    """`independent` is the run of configs/independent.toml."""
    rows = [EVEN, row("`blocker`", "pretrained", "blocker", games)]
    rows += [row(f"`{name}`", "pretrained", name, games // 5) for name in ("greedy", "random")]
    rows.append(row("the independent agent", "pretrained", independent, games // 5))
    publish("agents/pretrained-v0.md", "classic", table(["against", *PLAYERS], rows), write)


@app.command()
def variants(games: int = 20_000, write: bool = False):
    rows = [EVEN]
    for name in ("number_change", "free_start", "junior"):
        rows.append(row(f"`{name}`", "pretrained", "blocker", games, variant=name))
    label = "`classic`, play on after a draw"
    rows.append(row(label, "pretrained", "blocker", games, play_on_after_draw=True))
    blue = evaluate("pretrained", players=2, drop_blue=False, games=games, seed=SEED)
    rows.append(["`classic` with blue", blue.estimate.percent(), *[""] * 4])
    publish("agents/pretrained-v0.md", "variants", table(["players", *PLAYERS], rows), write)


def milliseconds(name, players):
    """CPU time for a choice, on positions from games of `blocker`."""
    env, blocker = BatchEnv(Rules(players), 8, seed=0, skip_forced=True), load_agent("blocker")
    agent, step, times = load_agent(name, 0), env.reset(), []
    for _ in range(60):
        start = time.process_time()
        agent.act_batch(step.observation, step.action_mask)
        times.append(time.process_time() - start)
        step = env.step(blocker.act_batch(step.observation, step.action_mask))
    return 1000 * np.mean(times[1:]) / env.num_envs


@app.command()
def search(games: int = 600, write: bool = False):
    def rate(agent, against, players):
        return evaluate(agent, against, players=players, games=games, seed=SEED).estimate.percent()

    rows = [
        (f"`{name}`", rate(name, "blocker", 2), *(rate("pretrained", name, n) for n in (2, 4)))
        for name in SEARCH
    ]
    header = (
        "agent",
        "against `blocker`, 2 players",
        "`pretrained` against it, 2 players",
        "4 players",
    )
    publish("agents/search.md", "strength", table(header, rows), write)


@app.command()
def thinking(write: bool = False):
    rows = [(f"`{name}`", *(f"{milliseconds(name, n):.1f}" for n in (2, 4))) for name in SEARCH]
    text = (
        f"{table(('ms a decision', '2 players', '4 players'), rows)}\n\nMeasured on: {machine()}."
    )
    publish("agents/search.md", "thinking", text, write)


if __name__ == "__main__":
    app()
