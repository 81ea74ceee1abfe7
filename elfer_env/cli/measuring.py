"""The commands that measure agents: eval, calls, tournament, report, agents."""

import contextlib
import inspect
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from elfer_env import evaluation
from elfer_env.agents import pretrained
from elfer_env.agents.base import PEEKS
from elfer_env.agents.loading.registry import HEURISTICS, SCRIPTED, SEARCH, SOLVED, load_agent
from elfer_env.cli import options as flag
from elfer_env.cli.compiling import compile_ahead
from elfer_env.cli.output import note, say, say_usage, show_table, working
from elfer_env.core.outcome import even_share
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, warn
from elfer_env.evaluation.reports import tables
from elfer_env.evaluation.reports.tasks import GAMES
from elfer_env.evaluation.reports.tracks import TRACKS, boards
from elfer_env.evaluation.results import Interval, TournamentResult
from elfer_env.evaluation.stats import Estimate
from elfer_env.files import expanded
from elfer_env.outputs import claimed, new_folder, reserved
from elfer_env.runs import RunFolder


def _marked(name: str, peeking: Sequence[str]) -> str:
    return name + PEEKS if name in peeking else name


def show_evaluations(results: Sequence[evaluation.Evaluation]) -> None:
    first = results[0]
    name = _marked(first.agent, first.sees_hidden_cards)
    if first.partner:
        name += f" with {_marked(first.partner, first.sees_hidden_cards)}"
    equals = "pairs" if first.rules.setup.partners else "players"
    title = f"{name}: {first.rules}; equal {equals} would each win {even_share(first.rules):.1%}"
    header = ["against", "rounds" if first.rounds == 1 else f"matches of {first.rounds}"]
    header += ["win rate", "95% interval", f"mean {first.rules.family.penalty}"]
    rows = [
        [
            ", ".join(_marked(name, each.sees_hidden_cards) for name in each.against.split(", ")),
            f"{each.games:,}",
            f"{each.win_rate:.1%}",
            f"{each.ci95[0]:.1%} to {each.ci95[1]:.1%}",
            f"{each.mean_penalty:.1f}",
        ]
        for each in results
    ]
    show_table(title, header, rows)
    say_usage(first.cut_off, first.tokens)
    if first.illegal == "substitute":
        say(
            f"Illegal and substituted: {first.illegal_rate:.1%} of its decisions, and "
            f"{first.opponents_illegal_rate:.1%} of its opponents'."
        )


def _warn_of_other_rules(agent: str, rules: Rules) -> None:
    trained = rules
    with contextlib.suppress(ValueError, OSError):  # most agents are no run folder
        trained = Rules(**RunFolder(agent.removeprefix("trusted:")).record()["rules"])
    if trained != rules:
        warn(f"{agent} was trained on {trained}, and plays {rules} here. See --players")


def evaluate(
    agent: Annotated[str, typer.Argument(help=flag.AGENT_HELP)],
    against: flag.Against = None,
    partner: flag.Partner = None,
    *,
    game: flag.Game,
    games: Annotated[int, flag.count("Rounds or matches, rounded up to whole deals.")] = 10_000,
    rounds: Annotated[int, flag.count("Make each game a match of this many rounds.")] = 1,
    seed: flag.Seed = 0,
    illegal: flag.Illegal = "raise",
    record: Annotated[
        Path | None, typer.Option(help="A new folder for every round's record.")
    ] = None,
    deals: Annotated[
        Path | None, typer.Option(help="A new CSV file for each deal's result.")
    ] = None,
    chat: flag.Chat,
    log: flag.Transcript,
) -> object:
    """Play an agent from every seat of each deal against its opponents."""
    rules = game.rules(against)
    player, others, mate = chat.applied(agent, against or None, partner)
    compile_ahead([agent, *(against or ())])
    held = reserved(deals, "name a new file for the deals") if deals else contextlib.nullcontext()
    with held, log.kept(), working("playing") as update:
        try:
            result = evaluation.evaluate(
                player,
                others,
                rules,
                partner=mate,
                games=games,
                seed=seed,
                rounds=rounds,
                illegal=illegal,
                record=record,
                progress=update,
            )
        except evaluation.AgentError as error:
            if finished := getattr(error, "finished", None):
                unit = "rounds" if rounds == 1 else "matches"
                raise ElferError(
                    f"{error} The {finished.games:,} {unit} before that had a win rate of "
                    f"{finished.estimate.percent()}%"
                ) from None
            with claimed(record, None) if record else new_folder("eval") as folder:
                raise error.saved(folder / "failure.json") from None
        if deals:
            result.save_deals(deals)
    if not game.given:
        _warn_of_other_rules(agent, rules)
    show_evaluations([result])
    return result.to_dict()


def tournament(
    agents: Annotated[list[str], typer.Argument(help=flag.AGENT_HELP)],
    against: Annotated[
        str | None,
        typer.Option(
            help="In partners: the opponents of the cross-play matrix; by default blocker."
        ),
    ] = None,
    *,
    game: flag.Game,
    games: Annotated[int, flag.count("Rounds for each pairing, and for the mixed lineups.")] = 2000,
    seed: flag.Seed = 0,
    illegal: flag.Illegal = "raise",
    jobs: flag.Jobs,
    overwrite: flag.Overwrite = False,
    chat: flag.Chat,
) -> object:
    """Play every agent against every other, and in mixed lineups."""
    rules = game.rules()
    with jobs.running("tournament", "playing") as (folder, options):
        *players, others = chat.applied(*agents, against)
        options |= {"games": games, "seed": seed, "illegal": illegal, "overwrite": overwrite}
        results = evaluation.tournament(players, rules=rules, against=others, **options)
    _show_tournament(results, rules)
    say(
        f"Every round is in {folder / 'games.csv'}, and these tables are in results.json beside it."
    )
    if (folder / "cross-play.png").exists():
        say(f"The heat map is {folder / 'cross-play.png'}.")
    return results


def _percent(cell: Interval | None) -> str:
    return Estimate.of(cell).percent() if cell else "-"


def _show_tournament(results: TournamentResult, rules: Rules) -> None:
    ratings = results["ratings"]
    names = sorted(ratings, key=lambda name: -ratings[name]["mean"])
    peeking = results["sees_hidden_cards"]
    labels = {name: f"{place} {_marked(name, peeking)}" for place, name in enumerate(names, 1)}

    def show_matrix(title: str, cells: dict[str, dict[str, Interval]]) -> None:
        rows = [[labels[a], *(_percent(cells[a].get(b)) for b in names)] for a in names]
        show_table(title, ["agent", *map(str, range(1, len(names) + 1))], rows)

    who = "each row's agent, with the column's agent in every other seat"
    if rules.setup.partners:
        who = "a pair of each row's agent, against a pair of the column's"
    show_matrix(f"{rules}: win rate (%) of {who}", results["cross_play"])
    if "as_partners" in results:
        who = f"each row's agent with the column's as its partner, against {results['against']}"
        show_matrix(f"Cross-play: win rate (%) of {who}", results["as_partners"])
    columns = 3 if results["mixed"] else 2
    show_table(
        "Ratings on the Elo scale, with 95% intervals",
        ["agent", "rating", "win rate (%) in mixed lineups"][:columns],
        [
            [labels[n], Estimate(**ratings[n]).shown(), _percent(results["mixed"].get(n))][:columns]
            for n in names
        ],
    )
    show_table(
        "Differences in win rate against all the agents, with 95% intervals (Bonferroni)",
        ["agent", "minus", "points"],
        [[labels[d["agent"]], labels[d["minus"]], _percent(d)] for d in results["differences"]],
    )
    if "illegal" in results:
        rates = [[labels[name], f"{results['illegal_rate'][name]:.1%}"] for name in names]
        show_table("Decisions that were illegal and substituted", ["agent", "share"], rates)


def _by_method(agents: list[str]) -> list[Any]:
    methods: dict[str, list[str]] = {}
    others: list[Any] = []
    for text in agents:
        named = re.fullmatch(r"([^=:/\\]+)=(.+)", text)
        if named and not os.path.exists(text):  # noqa: PTH110  (a sweep's folders have = in their names)
            methods.setdefault(named[1], []).append(named[2])
        else:
            others.append(text)
    return [methods, *others] if methods else others


def report(
    agents: Annotated[
        list[str] | None,
        typer.Argument(
            help=f"{flag.AGENT_HELP} Or a sweep's folder. METHOD=AGENT is a seed of a method."
        ),
    ] = None,
    track: Annotated[
        Any,
        flag.word("adhoc, team, play, learn, solve or adapt: that track of elfer-benchmark-2."),
    ] = None,
    players: Annotated[
        list[int] | None, flag.count("Only this number of players; may be repeated.")
    ] = None,
    variant: flag.Variant = None,
    *,
    deck: flag.Deck,
    games: Annotated[int, flag.count("Rounds for each cell; another number is marked.")] = GAMES,
    search_games: Annotated[int | None, flag.count("The same, for search agents.")] = None,
    illegal: flag.Illegal = "raise",
    jobs: flag.Jobs,
    overwrite: flag.Overwrite = False,
    chat: flag.Chat,
) -> object:
    """Run the benchmark protocol, and write tables and plots for a paper."""
    if not agents and track is None:
        raise ElferError("name an agent or a run folder, or pass --track to see a leaderboard")
    with jobs.running("report", "playing") as (folder, options):
        results = evaluation.report(
            chat.applied(*_by_method(agents or [])),
            track=track,
            players=players or (),
            variant=variant,
            **deck.given,
            games=games,
            search_games=search_games,
            illegal=illegal,
            overwrite=overwrite,
            **options,
        )
    if track is None:
        report_tables, caption = tables.grids(results), tables.caption(results)
    else:
        chosen = TRACKS[results["track"]]
        report_tables = boards.narrow_grids(chosen, results)
        caption = boards.caption(chosen, results)
    for title, (header, *rows) in report_tables.items():
        show_table(title, header, rows)
    say(caption)
    say(f"Markdown, LaTeX, JSON and plots are in {folder}.")
    return results


def calls(
    agent: Annotated[str, typer.Argument(help=flag.AGENT_HELP)],
    against: Annotated[str, typer.Option(help="The other pair.")] = "blocker",
    meaning: Annotated[str, flag.word("Which half-row to count against.")] = "most needed",
    games: Annotated[int, flag.count("Rounds with a copy of itself.")] = 2000,
    seed: flag.Seed = 0,
    out: Annotated[Path | None, typer.Option(help="A new PNG file; by default in runs/.")] = None,
    *,
    chat: flag.Chat,
) -> object:
    """Draw what an agent's calls in partners mean: each call against the half-row that it needs."""
    with contextlib.ExitStack() as stack, working("playing") as update:
        out = out or stack.enter_context(new_folder("calls")) / "calls.png"
        result = evaluation.call_meanings(
            *chat.applied(agent, against),
            meaning=meaning,
            games=games,
            seed=seed,
            out=out,
            progress=update,
        )
    bits = "{mutual_information:.2f} bits, of which chance explains {by_chance:.2f}"
    say(f"The mutual information between call and half-row is {bits.format(**result)}.")
    if expanded(out).exists():
        note(f"Wrote {out}")
    return result


def agents() -> object:
    """List the agents that come with the package."""
    listed: list[dict[str, Any]] = []
    for name in [*SCRIPTED, *HEURISTICS, *SEARCH, *SOLVED, *pretrained.ABOUT]:
        agent = load_agent(name)
        about = pretrained.ABOUT.get(name) or (inspect.getdoc(agent) or "").partition("\n")[0]
        listed.append(
            {
                "name": name,
                "full_name": agent.name,
                "variants": agent.variants,
                "sees_hidden_cards": agent.sees_hidden_cards,
                "about": about,
            }
        )
    rows = [[each["full_name"], ", ".join(each["variants"]), each["about"]] for each in listed]
    show_table(
        "Also: a run, weights, FILE.onnx, module:Class, chat:MODEL, or a population's member.",
        ["name", "plays", "what"],
        rows,
    )
    return listed
