"""Stored playthroughs pin v0: its deals, observations, masks, rewards and baselines.

If this fails, the change is a new env version. Running this file adds entries for new tables.
"""

import hashlib
import json

import pytest

from elfer_env import Game, load_agent

from helpers import ALL_RULES, STORED

PATH = STORED / "playthroughs-v0.json"


def playthrough(rules):
    names = ["blocker", "random", "greedy"] if rules.is_row_game else ["counter", "random"]
    agents = [load_agent(name, seed=7) for name in names]
    digest = hashlib.sha256()
    for number in range(len(agents)):
        game = Game(rules, seed=11, number=number, held_out=number == 1)
        while True:
            views = [game.observe(seat) for seat in range(rules.players)]
            for array in [game.state(), *(each for view in views for each in view.values())]:
                digest.update(array.tobytes())
            if game.is_over:
                break
            agent = agents[(game.current_player + number) % len(agents)]
            game.apply(agent.act(views[game.current_player]))
        digest.update(
            " ".join(f"{r:.6f}" for r in game.rewards() + game.rewards("points")).encode()
        )
    return {"last_game": bytes(game.actions).hex(), "everything_seen": digest.hexdigest()[:24]}


@pytest.mark.parametrize("rules", ALL_RULES, ids=str)
def test_v0_is_unchanged(rules):
    assert playthrough(rules) == json.loads(PATH.read_text())[str(rules)]


if __name__ == "__main__":
    stored = json.loads(PATH.read_text()) if PATH.exists() else {}
    PATH.write_text(
        json.dumps({str(r): playthrough(r) for r in ALL_RULES} | stored, indent=1) + "\n"
    )
