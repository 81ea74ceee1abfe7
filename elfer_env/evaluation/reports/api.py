"""`report`: plays a protocol's games, keeps them for `--resume`, and writes the result."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from elfer_env.core.cards import MAX_PLAYERS
from elfer_env.core.decks import deck_options
from elfer_env.core.illegal import illegal_policy
from elfer_env.errors import choice, listed, require, whole_number
from elfer_env.evaluation.jobs import Workers
from elfer_env.evaluation.parts import Part, Workspace
from elfer_env.evaluation.reports.entries import Entrants
from elfer_env.evaluation.reports.first_protocol import FirstProtocol
from elfer_env.evaluation.reports.tasks import GAMES, MAX_GAMES, Contender, Measured, Selection
from elfer_env.evaluation.reports.tracks import TRACKS
from elfer_env.evaluation.reports.tracks.base import Track
from elfer_env.evaluation.results import Report
from elfer_env.files import PathLike, expanded
from elfer_env.options import Illegal, TrackName, VariantName


def report(
    agents: Entrants,
    out: PathLike,
    *,
    players: int | Sequence[int] = (),
    variant: VariantName | None = None,
    colours: int | None = None,
    numbers: tuple[int, int] | str | None = None,
    hand_size: int | None = None,
    games: int = GAMES,
    search_games: int | None = None,
    illegal: Illegal = "raise",
    resume: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    progress: Callable[[float], None] = lambda done: None,
    track: TrackName | None = None,
) -> Report:
    """Measure agents under a benchmark protocol, and write tables and plots for a paper.

    Args:
        agents: Anything that `load_agent` takes, and folders of runs. A dict groups them by method,
            with an agent for each seed: `{"mine": [a, b, c], "ours": "runs/sweep/ppo"}`.
        out: A new or empty folder.
        players: Play only the games with this number of players, or with one of these.
        variant: Play only this variant.
        colours: With `numbers` and `hand_size`, a deck. On a track they pick among its tasks.
            Without a track the report says that the deck is not the protocol's.
        numbers: See `colours`.
        hand_size: See `colours`.
        games: Rounds for each task. Any other number than the protocol's is marked in the report.
        search_games: The same for search agents, which are a thousand times slower.
        illegal: `raise` stops at an illegal move. `substitute` plays a legal one instead, and
            counts it.
        resume: Keep the finished work in `out`, and do only the rest.
        overwrite: Replace the report that is in `out`, once the new one is finished.
        workers: The number of local processes; by default one for each core. The results do not
            depend on it.
        ray: The address of a Ray cluster to run on instead.
        progress: Called from time to time with the share of the work that is done, from 0 to 1.
        track: That track of `elfer-benchmark-2`, with its leaderboard. Without one, the protocol is
            `elfer-benchmark-1`.

    Returns:
        The content of `report.json`.

    Raises:
        AgentError: If an agent raises an exception or plays an illegal move.
        ElferError: If an argument is not valid, or a run is unfinished.
    """
    require("matplotlib")
    chosen = FirstProtocol() if track is None else TRACKS[choice("track", track, TRACKS)]
    agents = [] if agents == {} else listed(agents)
    whole_number("the number of agents", len(agents), chosen.least_agents, 1000)
    counts = [] if players is None else listed(players)
    counts = [whole_number("players", each, 2, MAX_PLAYERS) for each in counts]
    selection = Selection(counts, variant, deck_options(colours, numbers, hand_size))
    work = Workspace(expanded(out), resume, overwrite, Workers(workers, ray), progress)
    contenders = chosen.contenders(agents, selection, work)
    return run(chosen, contenders, work, games, search_games, illegal_policy(illegal))


def run(
    track: Track,
    contenders: Sequence[Contender],
    work: Workspace,
    games: int = GAMES,
    search_games: int | None = None,
    illegal: Illegal = "raise",
) -> Report:
    """Play every seed of every row on its tasks, and write the report."""
    games = whole_number("games", games, 1, MAX_GAMES)
    slow = min(games, track.search_games) if search_games is None else search_games
    slow = whole_number("search_games", slow, 1, MAX_GAMES)
    rows = [Measured(each, slow if each.is_slow else games, illegal, {}) for each in contenders]
    makers = {id(m): m for each in contenders for entry in each.entries for m in entry.makers}
    parts, names = {}, defaultdict(list)
    for index, row in enumerate(rows):
        for number, (task, entry) in enumerate(row.contender.players.items()):
            playing = [agent.name for agent in entry.agents]  # seeds may meet
            for seed in range(len(entry.makers)):
                names[index, task].append(name := f"{index}-{number}-{seed}")
                parts[name] = Part(track.job(entry.makers, seed, task, row.games, illegal), playing)
    plan = {
        "command": "report",
        "track": f"{track.protocol} {track.name}",
        "agents": [[a.name for entry in each.entries for a in entry.agents] for each in contenders],
        "rules": [[vars(task.rules) for task in each.players] for each in contenders],
        "parts": [*parts],
        "games": [row.games for row in rows],
        "illegal": illegal,
    }
    with work.gathered(plan, [*makers.values()], parts) as (folder, done):
        for (index, task), own in names.items():
            rows[index].results[task] = [done[name] for name in own]
        return track.write(rows, folder)
