"""The README and the docs are true of the code."""

import re
import runpy
import sys

import pytest
import yaml

from elfer_env import OBSERVATION, STATE, Record, __version__
from elfer_env.core.ratefix import observation as ratefix
from elfer_env.training.sweeps import expand

from helpers import PARTNERS, ROOT

PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("agents/**/*.md")),
]
TEXTS = {page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8") for page in PAGES}
#: The pages' own would take minutes.
BUDGETS = {
    r"learn\([\d_]+\)": "learn(1)",
    r'"steps": [\d_]+': '"steps": 200, "eval_games": 2',
    r'track="learn"': 'track="learn", games=40',
}
OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_CACHE_DIR": "{}",
    "WANDB_CONFIG_DIR": "{}",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", TEXTS[page], re.DOTALL)


@pytest.mark.parametrize("page", [page for page in TEXTS if blocks(page, "python")])
def test_the_python_snippets_run_and_print_what_their_comments_say(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value.format(tmp_path))
    printed, snippets = [], blocks(page, "python")
    names = {
        "__name__": "__main__",
        "print": lambda *values: printed.append(" ".join(map(str, values))),
    }
    for snippet in snippets:
        for long, short in BUDGETS.items():
            snippet = re.sub(long, short, snippet)
        exec(compile(snippet, page, "exec"), names)
    promised = re.findall(r"# prints (.*)", "".join(snippets))
    assert promised, "let one line of the page say what it prints"
    assert [line for line in promised if line not in printed] == [], printed


def test_the_commands_and_flags_exist(elfer):
    commands = re.findall(r"\belfer ([a-z]+)([^`#\n]*)", "\n".join(TEXTS.values()))
    helps = {name: elfer(name, "--help") for name in dict(commands)}
    assert len(helps) == 18
    for name, rest in commands:
        assert all(flag in helps[name] for flag in re.findall(r"--[a-z-]+", rest)), rest
        assert all((ROOT / path).exists() for path in re.findall(r"configs/\S+toml", rest)), rest


def test_the_sample_files_load(tmp_path):
    assert len(Record.from_json(*blocks("docs/formats.md", "json")).game.actions) == 4
    (tmp_path / "sweep.toml").write_text(*blocks("docs/training.md", "toml"))
    assert len(expand(tmp_path / "sweep.toml")) == 4
    (tmp_path / "ranges.toml").write_text(*blocks("docs/tuning.md", "toml"))
    assert len(expand(tmp_path / "ranges.toml", learning_rate=1, gae_lambda=1, batch_size=9)) == 3


@pytest.mark.parametrize(
    "table",
    [
        OBSERVATION.markdown(),
        STATE.markdown(len(OBSERVATION.fields)),
        ratefix.OBSERVATION.markdown(),
    ],
    ids=["observation", "state", "ratefix"],
)
def test_the_layout_tables_are_those_of_the_code(table):
    assert table in TEXTS["docs/environments.md"], f"paste this into the page:\n{table}"


def test_so_is_that_of_partners():
    assert (
        PARTNERS.family.observation.markdown(len(OBSERVATION.fields)) in TEXTS["docs/partners.md"]
    )


def test_the_api_page_has_every_public_name():
    summaries = runpy.run_path(str(ROOT / "docs/reference.py"))["summaries"]()
    assert summaries == TEXTS["docs/api.md"], "run python docs/reference.py"


def test_the_citations_and_the_changelog_have_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation["version"] == __version__
    assert f"version = {{{__version__}}}" in TEXTS["README.md"]
    assert f"\n## {__version__}\n" in TEXTS["CHANGELOG.md"]


def test_links_lead_somewhere():
    for page, text in zip(PAGES, TEXTS.values(), strict=True):
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in slugs, (page, anchor)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the soak reads its memory with `resource`")
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("speed.py --seconds 0.05 --no-start-up --no-jax", "crazy_eights"),
        ("trainers.py partners --steps 3000 --repeats 1", "24 learnt partners"),
        ("soak.py --games 1 --passes 1 --bounds-checked 0", "rounds under 55 rules"),
        ("facts.py --games 24", "opener wins"),
        ("stock.py floors --games 6", "counter"),
        ("exact.py guesses --games 2", "gain, in tricks"),
        ("exact.py agents --decks 2", "`equilibrium`, likeliest action | 0.00000 | 0.00000 |"),
        ("bridge.py speed --seconds 0.05", "information states"),
        ("strength.py variants --games 12", "free_start"),
        ("strength.py portable --games 8", "pretrained-v1"),
        ("strangers.py coverage --trials 1", "other seeds"),
        ("strangers.py members --games 4", "stranger-12"),
        ("strength.py rollouts --games 4 --worlds 2 --decisions 4", "ratio"),
        ("strength.py all-seeing --games 4", "4 players"),
        ("strength.py expert --games 4", "without beliefs"),
        ("leaderboards.py docs", "points above the reference"),
        ("intervals.py --trials 1", "a rating"),
        ("puzzles.py --fresh 3", "rules of thumb"),
        ("grading.py agents --games 12", "fitted to the set"),
        ("grading.py luck --games 2 --worlds 1", "without the luck"),
    ],
)
def test_the_benchmarks_run(command, expected, monkeypatch, capfd):
    monkeypatch.chdir(ROOT / "benchmarks")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr(sys, "argv", command.split())
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # which typer replaces
    with pytest.raises(SystemExit, check=lambda ended: not ended.code):
        runpy.run_path(sys.argv[0], run_name="__main__")
    assert expected in capfd.readouterr().out
