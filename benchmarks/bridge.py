"""The OpenSpiel bridge against OpenSpiel itself: python benchmarks/bridge.py PART [--write]"""

import random

import pyspiel
import typer
from open_spiel.python import policy, rl_environment

from elfer_env import Rules
from elfer_env.agents.openspiel import as_policy
from elfer_env.evaluation.exact import LADDER, exact_exploitability
from elfer_env.openspiel import load_game

from pages import machine, publish, table
from speed import rates

app = typer.Typer()

PEER = "`crazy_eights`"


def random_play(name, kind):
    env, rng = rl_environment.Environment(name, observation_type=kind), random.Random(0)

    def play():
        step, steps = env.reset(), 0
        while not step.last():
            legal = step.observations["legal_actions"][step.current_player()]
            step, steps = env.step([rng.choice(legal)]), steps + 1
        return steps

    return play


@app.command()
def speed(seconds: float = 5.0, write: bool = False):
    kinds = rl_environment.ObservationType
    games = {
        PEER: ("crazy_eights", kinds.OBSERVATION),
        "ours, observations": ("elfer_raus", kinds.OBSERVATION),
        "ours, information states": ("elfer_raus", kinds.INFORMATION_STATE),
    }
    loops = {
        (label, players): random_play(f"{name}(players={players})", kind)
        for label, (name, kind) in games.items()
        for players in (2, 4)
    }
    rate = rates(loops, seconds)
    rows = [
        [
            label,
            *(
                f"{round(rate[label, n], -2):,.0f} ({rate[label, n] / rate[PEER, n]:.2f} ×)"
                for n in (2, 4)
            ),
        ]
        for label in games
    ]
    text = table(["steps a second", "2 players", "4 players"], rows)
    publish("docs/openspiel.md", "speed", f"{text}\n\nMeasured on: {machine()}.", write)


@app.command()
def agreement(write: bool = False):
    """OpenSpiel's C++ best response over the game's own states, against ours."""
    games = [
        Rules(variant="mini"),
        LADDER["small"],
        Rules(2, colours=2, numbers=(10, 13), hand_size=3),
        Rules(2, "free_start", colours=1, numbers=(1, 7), hand_size=2),
    ]
    gaps = []
    for rules in games:
        game = load_game(rules)
        for name in ("random", "blocker"):
            tabular = policy.python_policy_to_pyspiel_policy(as_policy(name, game).to_tabular())
            theirs = pyspiel.exploitability(game, tabular)
            gaps.append(abs(theirs - exact_exploitability(name, rules=rules)))
    text = f"For `random` and `blocker` in {len(games)} small games, they differ by at most"
    publish("docs/openspiel.md", "agreement", f"{text} {max(gaps):.0e}.", write)


if __name__ == "__main__":
    app()
