"""Work that began with `pretrained` goes on with the generation that the name meant then."""

import json

import pytest

from elfer_env import ElferError, Rules, load_agent
from elfer_env.agents import pretrained
from elfer_env.evaluation import report
from elfer_env.networks.weights import Weights
from elfer_env.training import exploit, sweep, train

from helpers import TINY, stop_at, toml


@pytest.fixture(params=["pretrained-v0", "pretrained-v1"])
def begin(request, monkeypatch):
    """Interrupts some work in a release whose newest generation is the parameter."""

    def interrupted(work, *arguments, **options):
        with monkeypatch.context() as release:
            if request.param == "pretrained-v0":
                release.setitem(pretrained.GENERATIONS, "pretrained", ("pretrained-v0",))
                release.setitem(pretrained.NEWEST, "pretrained", "pretrained-v0")
            with pytest.raises(KeyboardInterrupt):
                work(*arguments, progress=stop_at(0.3), **options)
        return request.param

    return interrupted


def test_a_report_resumes(begin, tmp_path):
    agents, options = ["greedy", "pretrained"], {"players": [2], "games": 4, "workers": 1}
    meant = begin(report, agents, tmp_path, **options)
    assert report(agents, tmp_path, resume=True, **options)["cells"][-1]["agent"] == meant


def test_a_run_resumes(begin, tmp_path):
    league, met = {"pretrained": 0.5}, []
    meant = begin(train, out=tmp_path, league=league, checkpoint_seconds=0, **TINY)
    train(out=tmp_path, resume=True, callbacks=[lambda run: met.append(run.agents["pretrained"])])
    assert met[0](0).name == meant


def test_a_best_response_is_measured_against_what_it_was_trained_on(begin, tmp_path):
    options = {k: v for k, v in TINY.items() if k != "players"} | {"out": tmp_path, "games": 4}
    meant = begin(exploit, "pretrained", Rules(2), checkpoint_seconds=0, **options)
    assert exploit("pretrained", Rules(2), resume=True, **options)["against"] == meant


def test_a_sweep_resumes(begin, tmp_path):
    (path := tmp_path / "sweep.toml").write_text(
        toml(TINY | {"init": "pretrained", "seeds": [0, 1]})
    )
    meant = begin(sweep, path, tmp_path / "out", workers=1)
    runs = sweep(path, tmp_path / "out", resume=True, workers=1)
    shape = load_agent(meant).weights_for(Rules(2)).architecture
    assert [Weights.load(run).architecture for run in runs] == [shape, shape]


@pytest.mark.parametrize(
    ("settings", "network"),
    [({}, "reader"), ({"width": 64}, "half_rows"), ({"network": "half_rows"}, "half_rows")],
)
@pytest.mark.parametrize("algo", ["selfplay", "sb3"])
def test_init_takes_the_newest_generation_of_the_shape_asked_for(algo, settings, network, tmp_path):
    train(algo=algo, init="pretrained", out=tmp_path, **TINY | settings | {"steps": 1})
    assert Weights.load(tmp_path).architecture.network == network
    assert json.loads((tmp_path / "run.json").read_text())["finished"]


def test_init_says_that_ratefix_has_no_network(tmp_path):
    with pytest.raises(ElferError, match="plays ratefix without a network"):
        train(init="pretrained", variant="ratefix", out=tmp_path, **TINY)
