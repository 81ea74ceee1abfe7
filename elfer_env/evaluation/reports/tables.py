"""A report's cells as Markdown, LaTeX and a heat map."""

import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elfer_env.agents.base import PEEKS
from elfer_env.core.outcome import even_share
from elfer_env.core.rules import Rules
from elfer_env.evaluation.curves import draw_heat_map, new_figure
from elfer_env.evaluation.stats import Estimate
from elfer_env.files import write_atomically, write_json
from elfer_env.render.view import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Cell = Mapping[str, Any]

DIFFERENCES = "differences"
_HOW_TO_READ = (
    "Differences are in percentage points, measured on the same deals. A * marks one whose 95% "
    "interval does not contain zero. The intervals are widened for the number of comparisons in "
    "their column (Bonferroni). With one seed, a difference compares two agents, not two methods."
)
_LATEX = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum"} | {
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


def _by_table(report: Mapping[str, Any]) -> dict[str, dict[str, list[Cell]]]:
    """Each table's rows by agent, best first."""
    tables: dict[str, dict[str, list[Cell]]] = {}
    for cell in report["cells"]:
        label = printable(cell["agent"]) + (PEEKS if cell["sees_hidden_cards"] else "")
        tables.setdefault(_title(cell), {}).setdefault(label, []).append(cell)
    return {
        title: dict(sorted(rows.items(), key=lambda row: -sum(c["mean"]["mean"] for c in row[1])))
        for title, rows in tables.items()
    }


def grids(report: Mapping[str, Any]) -> dict[str, list[list[str]]]:
    """Each table as lines of text, the header first."""
    tables = {}
    for title, rows in _by_table(report).items():
        lines = [["agent", "seeds", "rounds", *(c["against"] for c in next(iter(rows.values())))]]
        for label, cells in rows.items():
            mark = "" if cells[0]["games"] == report["protocol_games"] else "†"
            size = [str(cells[0]["seeds"]), f"{cells[0]['games']:,}{mark}"]
            means, iqms = ([Estimate(**c[key]) for c in cells] for key in ("mean", "iqm"))
            shown = {"": means}
            if any(f"{a.mean:.3f}" != f"{b.mean:.3f}" for a, b in zip(means, iqms, strict=True)):
                shown = {", mean": means, ", IQM": iqms}
            lines += [
                [label + k, *size, *(each.percent() for each in row)] for k, row in shown.items()
            ]
            if "illegal_rate" in cells[0]:
                rates = (f"{100 * cell['illegal_rate']:.1f}" for cell in cells)
                lines.append([f"{label}, illegal", *size, *rates])
        tables[title] = lines
        if gaps := _differences(report, title, lines[0][3:]):
            tables[f"{title}: {DIFFERENCES}"] = gaps
    return tables


def _title(cell: Cell) -> str:
    deck = f", {cell['deck']}" if "deck" in cell else ""
    return f"{cell['variant']}, {cell['players']} players{deck}"


def star(gap: Cell) -> str:
    return " *" if gap["p_value"] < 0.05 else ""


def _differences(report: Mapping[str, Any], title: str, opponents: list[str]) -> list[list[str]]:
    rows: dict[str, dict[str, str]] = {}
    for each in report["comparisons"]:
        if _title(each) == title:
            shown = Estimate.of(each).percent() + star(each)
            pair = printable(f"{each['agent']} minus {each['minus']}")
            rows.setdefault(pair, {})[each["against"]] = shown
    lines = [[pair, *(cells.get(name, "") for name in opponents)] for pair, cells in rows.items()]
    return [["methods", *opponents], *lines] if lines else []


def versions(report: Mapping[str, Any]) -> str:
    return "Protocol {protocol}, env {env_version}, elfer-env {package_version}.".format(**report)


def caption(report: Mapping[str, Any], title: str = "") -> str:
    """For the table of that title, or without one for them all."""
    if title.endswith(DIFFERENCES):
        return _HOW_TO_READ
    text = (
        "Win rate in percent, with the named opponent in every other seat, and its 95% confidence "
        f"interval. {versions(report)}"
    )
    if any(cell["variant"] == "partners" for cell in report["cells"]):
        text += " In partners, the agent plays as a pair with a copy of itself."
    if any(cell["games"] != report["protocol_games"] for cell in report["cells"]):
        text += f" † Not the protocol's {report['protocol_games']:,} rounds."
    if any("deck" in cell for cell in report["cells"]):
        text += " Not the protocol's deck."
    if "illegal_rate" in report["cells"][0]:
        text += " Not the protocol's rule for illegal moves: they were substituted."
    return f"{text} {_HOW_TO_READ}" if report["comparisons"] and not title else text


def save_tables(
    folder: Path,
    report: Any,
    tables: Mapping[str, list[list[str]]],
    about: Callable[[str], str],
    notes: Sequence[str] = (),
) -> None:
    """`about` gives the caption for a title, and for an empty one that of all tables."""
    write_json(folder / "report.json", report)
    write_atomically(folder / "report.md", as_markdown(tables, about(""), notes))
    write_atomically(folder / "report.tex", as_latex(tables, about))


def as_markdown(tables: Mapping[str, list[list[str]]], about: str, notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", text)

    def row(cells: list[str]) -> str:
        return f"| {' | '.join(map(escaped, cells))} |"

    blocks = [escaped(about)]
    for title, (header, *lines) in tables.items():
        rule = ["---", *["---:"] * (len(header) - 1)]
        blocks += [f"### {title}", "\n".join(map(row, [header, rule, *lines]))]
    if notes:
        blocks += ["### notes", "\n".join(f"- {escaped(each)}" for each in notes)]
    return "\n\n".join(blocks) + "\n"


def as_latex(tables: Mapping[str, list[list[str]]], about: Callable[[str], str]) -> str:
    def escaped(text: str) -> str:
        text = re.sub(
            r"[\\~^<>|&%$#_{}]",
            lambda m: f"\\{_LATEX[m[0]]}{{}}" if m[0] in _LATEX else f"\\{m[0]}",
            text,
        )
        return text.replace("±", r"$\pm$").replace("†", r"\dag{}").replace("[", "{[}")

    def row(cells: list[str]) -> str:
        return "{}" + " & ".join(map(escaped, cells)) + r" \\"

    text = [r"% Needs \usepackage{booktabs}."]
    for title, (header, *lines) in tables.items():
        text += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escaped(f'{title}. {about(title)}')}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            row(header),
            r"\midrule",
            *map(row, lines),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    return "\n".join(text)


def plot_heat_map(report: Mapping[str, Any]) -> "Figure":
    """A panel for each table. White is the even share."""
    tables = _by_table(report)
    labels = list(next(iter(tables.values())))
    figure = new_figure(2.6 + 2.2 * len(tables), 1.7 + 0.36 * len(labels))
    panels = figure.subplots(1, len(tables), sharey=True, squeeze=False)[0]
    for axes, (title, rows) in zip(panels, tables.items(), strict=True):
        first = rows[labels[0]]
        rates = np.array([[cell["mean"]["mean"] for cell in rows[label]] for label in labels])
        even = even_share(Rules(first[0]["players"], first[0]["variant"]))
        draw_heat_map(axes, rates, (0, even, 1), labels, [cell["against"] for cell in first])
        axes.set_title(textwrap.fill(title, 26), size=10)
    figure.supxlabel("win rate (%) against each opponent", size=10)
    return figure
