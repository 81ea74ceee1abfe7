"""Learning curves, drawn from the records of runs, and heat maps."""

import contextlib
import io
import os
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elfer_env.core.arrays import Array
from elfer_env.core.outcome import even_share
from elfer_env.core.rules import Rules
from elfer_env.errors import require, warn
from elfer_env.evaluation.stats import estimate
from elfer_env.files import PathLike, write_atomically
from elfer_env.global_rng import one_thread_at_a_time

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@contextlib.contextmanager
def drawing(picture: PathLike) -> Iterator[None]:
    """Every picture is made in here, so that no failure of it costs a result."""
    try:
        with one_thread_at_a_time("drawing"):  # matplotlib's fonts and settings are global
            yield
    except Exception as error:
        warn(f"{picture} was not drawn, but the results are kept. {type(error).__name__}: {error}")


def _import_matplotlib() -> None:
    """Its import fails if MPLBACKEND names a missing module, as a notebook's shell may have it."""
    require("matplotlib")
    if "matplotlib" not in sys.modules and (backend := os.environ.pop("MPLBACKEND", None)):
        try:
            import matplotlib
        finally:
            os.environ["MPLBACKEND"] = backend
        with contextlib.suppress(ValueError):
            matplotlib.rcParams["backend"] = backend  # for the caller's own plots


def new_figure(width: float, height: float) -> "Figure":
    """A figure that needs no display and leaves pyplot's state alone."""
    _import_matplotlib()
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=120, layout="constrained")


def as_png(figure: "Figure") -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def save_figure(figure: "Figure", path: PathLike) -> None:
    write_atomically(path, as_png(figure))


def save_for_papers(figure: "Figure", stem: Path) -> None:
    """As PNG, and as PDF with the embedded TrueType fonts that conferences ask for."""
    import matplotlib

    save_figure(figure, stem.with_suffix(".png"))
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(document := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    write_atomically(stem.with_suffix(".pdf"), document.getvalue())


def literal(text: str) -> str:
    """A label that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def draw_heat_map(
    axes: Any, rates: Array, scale: Sequence[float], rows: Sequence[str], columns: Sequence[str]
) -> None:
    """`scale` has the win rates that are shown as red, as white and as blue."""
    shades = np.interp(rates, scale, [-1, 0, 1])
    axes.imshow(shades, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    for (y, x), rate in np.ndenumerate(rates):
        ink = "white" if abs(shades[y, x]) > 0.55 else "black"
        axes.text(x, y, f"{100 * rate:.1f}", ha="center", va="center", color=ink, size=9)
    axes.set_xticks(range(len(columns)), map(literal, columns), rotation=30, ha="right")
    axes.set_yticks(range(len(rows)), map(literal, rows))


def plot_cross_play(cells: Mapping[str, Mapping[str, Any]], against: str) -> "Figure":
    """Of pairs. White is an even half, and the deepest shade is at least 20 points from that."""
    rates = np.array([[cell["mean"] for cell in row.values()] for row in cells.values()])
    names, reach = [textwrap.fill(name, 30) for name in cells], max(abs(rates - 0.5).max(), 0.2)
    figure = new_figure(3.6 + 0.6 * len(names), 2 + 0.45 * len(names))
    draw_heat_map(figure.subplots(), rates, (0.5 - reach, 0.5, 0.5 + reach), names, names)
    figure.suptitle(literal(textwrap.fill(f"win rate (%) as partners, against {against}", 50)))
    return figure


def _line(runs: Sequence[Mapping[str, Any]], key: str) -> tuple[Array, Array]:
    """Millions of decisions [point], and the runs' values [run, point] there."""
    curves = [np.array([(p["steps"], p[key]) for p in run["curve"]]).T for run in runs]
    steps = curves[0][0]
    if len(runs) > 1:
        first, last = max(c[0, 0] for c in curves), min(c[0, -1] for c in curves)
        steps = np.linspace(first, last, len(steps))
    return steps / 1e6, np.array([np.interp(steps, *curve) for curve in curves])


def _draw_exploitability(axes: Any, groups: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
    for runs in groups.values():
        steps, values = _line(runs, "exploitability")
        axes.plot(steps, values.mean(axis=0), marker="o" if len(steps) == 1 else "")
        axes.fill_between(steps, values.min(axis=0), values.max(axis=0), alpha=0.2, linewidth=0)
    axes.set_yscale("symlog", linthresh=1e-4)  # it can be exactly zero
    axes.set(ylabel="exploitability", ylim=(0, 1))


def plot_curves(groups: Mapping[str, Sequence[Mapping[str, Any]]]) -> "Figure":
    """One line for each group of runs, with a 95% band: over its seeds, or a lone run's rounds.

    If every run has its exploitability, that is drawn below, with the seeds' range as its band.
    """
    points = (point for runs in groups.values() for run in runs for point in run["curve"])
    is_exact = all("exploitability" in point for point in points)
    figure = new_figure(7, 6 if is_exact else 4)
    panels = figure.subplots(2 if is_exact else 1, sharex=True, squeeze=False)[:, 0]
    axes, lines, titles = panels[0], [], set()
    for runs in groups.values():
        steps, rates = _line(runs, "win_rate")
        if len(runs) > 1:
            deals = sum(run.get("eval_games", 1000) / run["rules"]["players"] for run in runs)
            rate, low, high = np.array([estimate(each, deals=deals) for each in rates.T]).T
        else:
            rate, low, high = (_line(runs, k)[1][0] for k in ("win_rate", "ci95_low", "ci95_high"))
        lines += axes.plot(steps, 100 * rate, marker="o" if len(steps) == 1 else "")
        axes.fill_between(steps, 100 * low, 100 * high, alpha=0.2, linewidth=0)
        titles |= {
            (Rules(**run["rules"]), run["eval_against"], run.get("eval_partner")) for run in runs
        }
    names = (f"{k} ({len(v)} seeds)" if len(v) > 1 else k for k, v in groups.items())
    # A legend wider than the figure would squeeze the axes to nothing.
    labels = [literal(textwrap.fill(name, 60)) for name in names]
    if len(titles) == 1:
        rules, against, partner = titles.pop()
        others = f"with {partner} against {against}" if partner else f"against {against}"
        axes.set_title(literal(textwrap.fill(f"{rules}, {others}", 64)))
        even = 100 * even_share(rules)
        lines.append(axes.axhline(even, color="grey", linestyle="--", linewidth=1))
        labels.append("even share")
    axes.legend(lines, labels, loc="lower right")
    axes.set(ylabel="win rate (%)")
    if is_exact:
        _draw_exploitability(panels[1], groups)
    panels[-1].set(xlabel="decisions (millions)")
    for panel in panels:
        panel.grid(alpha=0.3)
    return figure
