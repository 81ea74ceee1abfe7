"""How much an agent loses to an opponent that was trained against it alone."""

from pathlib import Path
from typing import Any

from elfer_env.agents.registry import load_for
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, whole_number
from elfer_env.evaluation.head_to_head import MAX_GAMES, evaluate
from elfer_env.files import as_json
from elfer_env.runs import RunFolder
from elfer_env.training.launch import train


def exploit(agent: str, rules: Rules, *, games: int = 20_000, **settings: Any) -> dict[str, Any]:
    """Train a best response to copies of `agent`, and measure it on held-out deals.

    The win rate is a lower bound: more training or a better method may find more. With more than
    two players it says nothing of any equilibrium. `settings` are those of `train`.
    """
    whole_number("games", games, 1, MAX_GAMES)
    load_for(rules, agent, 0)
    method = {"league": {agent: 1}} if rules.is_row_game else {"algo": "sb3", "opponents": agent}
    out, budget = settings.get("out"), [settings.get(key) for key in ("minutes", "steps", "config")]
    if (
        settings.get("resume")
        and out
        and not any(budget)
        and not RunFolder(Path(out).expanduser()).has(RunFolder.CONFIG)
    ):
        raise ElferError(f"there is no run to resume in {out}: give the whole command again")
    folder = RunFolder(train(**vars(rules) | method | {"eval_against": agent} | settings))
    run = folder.record()
    result = evaluate(folder.path, agent, rules, games=games, seed=run["seed"]).to_dict()
    result |= {
        "lower_bound": True,
        "training_steps": run["steps"],
        "training_seconds": run["seconds"],
    }
    folder.write(folder.EXPLOIT, as_json(result))
    return result
