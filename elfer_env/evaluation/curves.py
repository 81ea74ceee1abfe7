"""Learning curves, drawn from the records of runs."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elfer_env.errors import require
from elfer_env.evaluation.stats import estimate
from elfer_env.files import PathLike, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_DRAWN = ("steps", "win_rate", "ci95_low", "ci95_high")


def new_figure(width: float, height: float) -> "Figure":
    """A figure that needs no display and leaves pyplot's state alone."""
    require("matplotlib")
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


def plot_curves(groups: Mapping[str, Sequence[Mapping[str, Any]]]) -> "Figure":
    """One line for each group of runs, with a 95% band: over its seeds, or a lone run's games."""
    figure = new_figure(7, 4)
    axes, lines, titles = figure.subplots(), [], set()
    for runs in groups.values():
        curves = [{key: [p[key] for p in run["curve"]] for key in _DRAWN} for run in runs]
        steps, rate = np.array(curves[0]["steps"]), np.array(curves[0]["win_rate"])
        low, high = np.array(curves[0]["ci95_low"]), np.array(curves[0]["ci95_high"])
        if len(runs) > 1:
            first = max(curve["steps"][0] for curve in curves)
            steps = np.linspace(first, min(curve["steps"][-1] for curve in curves), len(steps))
            rates = np.array([np.interp(steps, c["steps"], c["win_rate"]) for c in curves])
            rate, low, high = np.array([estimate(column) for column in rates.T]).T
        lines += axes.plot(steps / 1e6, 100 * rate, marker="o" * (len(steps) == 1))
        axes.fill_between(steps / 1e6, 100 * low, 100 * high, alpha=0.2, linewidth=0)
        titles |= {(r["rules"]["variant"], r["rules"]["players"], r["eval_against"]) for r in runs}
    names = (f"{k} ({len(v)} seeds)" if len(v) > 1 else k for k, v in groups.items())
    # A legend wider than the figure would squeeze the axes to nothing.
    labels = [literal(textwrap.fill(name, 60)) for name in names]
    if len(titles) == 1:
        variant, players, against = titles.pop()
        axes.set_title(literal(f"{variant}, {players} players, against {against}"))
        lines.append(axes.axhline(100 / players, color="grey", linestyle="--", linewidth=1))
        labels.append("even share")
    axes.legend(lines, labels, loc="lower right")
    axes.set(xlabel="decisions (millions)", ylabel="win rate (%)")
    axes.grid(alpha=0.3)
    return figure
