"""`adapt`: can it read opponents that it has never met?"""

from collections.abc import Iterator, Mapping
from typing import Any

from elfer_env.agents.populations import population
from elfer_env.core.arrays import Array
from elfer_env.core.rules import Rules
from elfer_env.errors import plain_name
from elfer_env.evaluation.entries import Entry
from elfer_env.evaluation.tracks.base import Contender, Task, Track

_GAMES = {
    rules.variant: [
        Task(f"{rules.variant}, {name}", rules, name)
        for name in population("strangers", rules.variant)
    ]
    for rules in (Rules(2), Rules(3, "ratefix"))
}


class Adapt(Track):
    name = "adapt"
    about = (
        "Matches of three rounds won, in percent, against copies of each stranger: in classic with "
        "two players and in ratefix with three. The worst is its lowest rate against any of them."
    )
    tasks = [task for tasks in _GAMES.values() for task in tasks]
    columns = {"score": tasks, **_GAMES}
    budget = 1_000_000
    sparring = (
        *Track.sparring,
        *(name for game in _GAMES for name in population("regulars", game)),
    )
    generalises = False
    rounds = 3

    def beside(
        self, contender: Contender, values: Mapping[Task, Array], illegal: str
    ) -> dict[str, Any]:
        worst = {}
        for game, tasks in _GAMES.items():
            if all(task in values for task in tasks):
                rate, name = min((float(values[task].mean()), task.against) for task in tasks)
                worst[game] = {"against": name, "win_rate": rate}
        return {"worst": worst}

    def shown_beside(self, row: Mapping[str, Any]) -> dict[str, str]:
        rates = {game: f"{100 * each['win_rate']:.1f}" for game, each in row["worst"].items()}
        return {f"worst: {game}": rates.get(game, "") for game in _GAMES}

    def departures(self, entry: Entry) -> Iterator[str]:
        yield from super().departures(entry)
        for run in entry.runs:
            if plain_name(run["eval_against"]).startswith("stranger_"):
                yield "was watched against a stranger while it trained"
