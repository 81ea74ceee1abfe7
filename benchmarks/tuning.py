"""Tunes a baseline, and publishes its trials and its recipe: python benchmarks/tuning.py solve ppo

Run it from the project's root. It keeps finished trials in --out, and goes on from there. `docs` in
place of a track only shows what is published.
"""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from elfer_env.evaluation.curves import new_figure, save_figure
from elfer_env.evaluation.reports.tracks import TRACKS
from elfer_env.training import tune
from elfer_env.training.tuning.api import RECIPE, TRIALS, draw_effort
from elfer_env.training.tuning.ranges import Range

from pages import ROOT, publish, table

RANGES = ROOT / "configs/tuning"


def store(path, folder):
    """With a trial on each line, and the seeds on one."""
    trials = json.dumps(json.loads((folder / TRIALS).read_text()))
    path.with_suffix(".json").write_text(re.sub(r' ?(?=\{"number")', "\n", trials) + "\n")
    recipe = re.sub(
        r"\[\n[\d\s,]+\]",
        lambda seeds: str([*map(int, re.findall(r"\d+", seeds[0]))]),
        (folder / RECIPE).read_text(),
    )
    about = f"{path.read_text().splitlines()[0]}\n# Tuned from {path.relative_to(ROOT)}.\n"
    (ROOT / "configs/tracks" / path.relative_to(RANGES)).write_text(about + recipe)


def published():
    """By track and game, each baseline's study."""
    panels = {}
    for path in sorted(RANGES.glob("*/*.json")):
        stored = json.loads(path.read_text())
        for game, study in stored["studies"].items():
            name = "the decks" if "," in game else game
            panels.setdefault((stored["track"], name), {})[path.stem] = study
    return panels


def list_edges(panels):
    """The chosen values that lie at the edge of their final range."""
    rows, values, trials = [], 0, 0
    for (track, game), studies in panels.items():
        for name, study in studies.items():
            values, trials = values + len(study["ranges"]), trials + len(study["trials"])
            for setting, value in study["trials"][study["best"]]["settings"].items():
                span = Range.parse(study["ranges"][setting])
                if span.around(value) != span:
                    ends = f"{span.low:g} to {span.high:g}"
                    rows.append([f"{title(track, game)}, `{name}`", f"`{setting}`", value, ends])
    text = f"The {trials} trials chose {values} values, and {len(rows)} of those are at an edge:"
    header = ["baseline", "setting", "value", "range"]
    publish("docs/tuning.md", "edges", f"{text}\n\n{table(header, rows)}", write=True)


def title(track, game):
    return track if game == track else f"{track}: {game}"


def draw(panels):
    rows = (len(panels) + 1) // 2
    figure = new_figure(11, 3.4 * rows)
    for place, ((track, game), studies) in enumerate(panels.items(), 1):
        draw_effort(axes := figure.add_subplot(rows, 2, place), TRACKS[track], studies)
        axes.set_title(title(track, game), loc="left", size=10, weight="bold")
        axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))  # clear of the lines
    save_figure(figure, ROOT / "docs/images/tuning.png")


def main(
    track: str,
    names: Annotated[list[str] | None, typer.Argument()] = None,
    out: Path = Path("runs/tuning"),
    workers: int | None = None,
):
    for path in sorted((RANGES / track).glob("*.toml")):
        if path.stem in (names or [path.stem]):
            tune(path, folder := out / track / path.stem, track=track, resume=True, workers=workers)
            store(path, folder)
    draw(panels := published())
    list_edges(panels)


if __name__ == "__main__":
    typer.run(main)
