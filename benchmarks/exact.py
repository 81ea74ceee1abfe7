"""The figures of docs/solver.md: python benchmarks/exact.py PART [--write]"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import typer

from elfer_env import Game, Rules, load_agent
from elfer_env.agents.solved import EquilibriumAgent, ResponseAgent
from elfer_env.evaluation.exact import LADDER, best_guesses, exact_exploitability, solve
from elfer_env.solver.endgame import endgame_values
from elfer_env.solver.tree import tree_of

from pages import ROOT, machine, peak_megabytes, publish, table

app = typer.Typer()

PAGE = "docs/solver.md"
NETWORK = ROOT / "elfer_env/agents/shipped/pretrained-v0/classic-2.safetensors"
DECKS = {"mini": Rules(variant="mini"), **LADDER}


def timed(work):
    start = time.process_time()
    return work(), f"{time.process_time() - start:.1f}"


def costs(name):
    # It samples, so that it is asked in every information set.
    rules, agent = DECKS[name], load_agent(NETWORK, temperature=1)
    warm = Rules(2, colours=1, numbers=(8, 14), hand_size=2)
    exact_exploitability(agent, rules=warm), solve(warm)
    times = [timed(lambda: exact_exploitability(agent, rules=rules))[1] for _ in range(2)]
    megabytes, (solution, seconds) = peak_megabytes(), timed(lambda: solve(rules))
    deck = "{}-{}".format(*rules.numbers), rules.hand_size
    sizes = (f"{each:,}" for each in (solution.information_sets, solution.positions))
    found = f"{solution.iterations:,}", seconds, f"{solution.value:.5f}"
    return [f"`{name}`", *deck, *sizes, *times, f"{megabytes:,.0f}", *found]


@app.command()
def ladder(decks: int = len(DECKS), write: bool = False):
    """Each deck in a process of its own, for the sake of its peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [*pool.map(costs, [*DECKS][:decks])]
    header = ["deck", "numbers", "hand size", "information sets", "positions", "first call, s"]
    header += ["next call, s", "peak MB", "CFR+ iterations", "CFR+, s", "value"]
    publish(PAGE, "ladder", f"{table(header, rows)}\n\nMeasured on: {machine()}.", write)


def likeliest(deck):
    # The solver reads this agent's policy at once, and would ask a subclass in every position.
    tree = tree_of(DECKS[deck])
    weights, sets = EquilibriumAgent().policy(tree, 0), tree.infosets
    order = np.lexsort((-weights[2:], np.repeat(sets["first"], sets["count"]))) + 2
    pure = np.zeros(len(weights))
    pure[order[sets["first"] - 2]] = 1
    return [ResponseAgent("likeliest", tree.rules, (pure, pure))]


@app.command()
def agents(sweep: Path = Path("runs/ladder"), decks: int = len(DECKS), write: bool = False):
    """`sweep` is that of configs/sweeps/ladder.toml."""
    names = [*DECKS][:decks]

    def row(label, agents_for):
        gains = (
            [exact_exploitability(agent, rules=DECKS[name]) for agent in agents_for(name)]
            for name in names
        )
        return [label, *(f"{np.mean(each):.5f}" if each else "" for each in gains)]

    def runs(temperature):
        return lambda deck: [
            load_agent(run, temperature=temperature) for run in (sweep / deck).glob("seed-*")
        ]

    rows = [
        row(f"`{name}`", lambda _, name=name: [name]) for name in ("random", "greedy", "blocker")
    ]
    rows += [
        row("`pretrained-v0`", lambda deck: ["pretrained-v0"] * (deck != "mini")),
        row("`pretrained-v1`", lambda _: ["pretrained-v1"]),
        row("self-play PPO, sampled", runs(1)),
        row("self-play PPO, likeliest action", runs(0)),
        row("`equilibrium`, likeliest action", likeliest),
    ]
    publish(PAGE, "agents", table(["agent", *(f"`{name}`" for name in names)], rows), write)


@app.command()
def endgames(games: int = 2000, write: bool = False):
    agent, times = load_agent("pretrained-v0"), []
    endgame_values(Game(Rules(2, colours=1, numbers=(10, 13), hand_size=2), 0))
    for number in range(games):
        game = Game(Rules(2), 0, number=number)
        while game.pile and not game.is_over:
            game.apply(agent.act(game.observe(game.current_player)))
        if not game.is_over:
            start = time.perf_counter()
            endgame_values(game)
            times.append(1000 * (time.perf_counter() - start))
    median, longest = np.percentile(times, [50, 100])
    text = (
        f"Of {games:,} full-size rounds of `pretrained-v0`, {len(times) / games:.0%} went on with "
        f"an empty pile.\nSolving that position took {median:.2f} ms at the median, and "
        f"{longest:.0f} ms at most."
    )
    publish(PAGE, "endgames", text, write)


@app.command()
def guesses(games: int = 20_000, write: bool = False):
    rows, tables = [], range(2, 7)
    for name in ("counter", "random"):
        found = [best_guesses(name, Rules(n, "ratefix"), games=games) for n in tables]
        rows += [
            [f"`{name}`: gain, in tricks", *(f"{each.gain:.4f}" for each in found)],
            [f"`{name}`: rounds won, %", *(each.evaluation.estimate.percent() for each in found)],
        ]
    publish(PAGE, "guesses", table(["against", *tables], rows), write)


if __name__ == "__main__":
    app()
