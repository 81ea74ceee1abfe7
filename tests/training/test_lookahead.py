import json

import numpy as np
import pytest
import torch

from elfer_env import BatchEnv, ElferError, Rules, evaluate, load_agent
from elfer_env.networks import reader
from elfer_env.networks.compiled import reader as reader_fused
from elfer_env.networks.torch_modules import Network, TorchLayers
from elfer_env.networks.weights import Weights
from elfer_env.training import load_config, load_weights, train

from helpers import ROOT, ROW_RULES, TINY, stop_at

SMALL = TINY | {"algo": "lookahead", "width": 16}


def tensors(run):
    return Weights.load(run).tensors


@pytest.mark.slow
def test_it_learns_to_play_to_judge_and_to_believe(tmp_path):
    metrics = []
    settings = SMALL | {"steps": 150_000, "width": 32, "league": {"random": 0.5}}
    train(out=tmp_path, callbacks=[lambda run: metrics.append(run.metrics)], **settings)
    assert evaluate(tmp_path, "random", players=2, games=1000).win_rate > 0.72
    for name in ("judge_loss", "belief_loss"):
        assert np.mean([each[name] for each in metrics[-10:]]) < 0.95 * metrics[0][name]


def test_a_seed_repeats_the_run_on_any_mix_of_tables_and_decks(tmp_path):
    mix = {"players": [2, 6], "variant": ["junior", "free_start"], "own_decks": 0.5}
    one, again = (tensors(train(out=tmp_path / name, **SMALL | mix)) for name in "ab")
    assert all((one[name] == again[name]).all() for name in one)


def test_it_resumes_with_its_optimiser(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path, checkpoint_seconds=0, progress=stop_at(0.5), **SMALL)
    assert b"adam.network.think.weight.mean" in (tmp_path / "checkpoint.safetensors").read_bytes()
    record = json.loads((train(out=tmp_path, resume=True) / "run.json").read_text())
    assert (record["finished"], record["updates"]) == (True, 3)


def test_a_minibatch_without_the_end_of_a_turn_is_no_harm(tmp_path):
    tiny = {"variant": "mini", "steps": 200, "batch_size": 8, "minibatch_size": 2}
    assert load_agent(train(out=tmp_path, **SMALL | tiny)).weights.about["steps"] >= 200


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"variant": "ratefix"}, "cannot play ratefix"),
        ({"network": "mlp"}, "trains a reader network"),
        ({"reward": "points"}, "for the reward win"),
        ({"league": {"pretrained": 0.1}}, "league takes blocker, greedy, random"),
        ({"league": {"blocker": 0.7, "greedy": 0.7}}, "shares up to 1"),
        ({"gamma": 0.9}, "gamma is no setting"),
        ({"colours": 1, "numbers": "11-12", "hand_size": 1, "num_envs": 1}, "before a decision"),
    ],
)
def test_what_it_cannot_do_is_refused(settings, cause, tmp_path):
    with pytest.raises(ElferError, match=cause):
        train(out=tmp_path / "run", **SMALL | settings)


def test_the_compiled_judge_and_beliefs_match_torch():
    weights = load_agent("pretrained-v1").weights_for(Rules(4))
    network = Network(weights.architecture)
    load_weights(network, ROOT / "elfer_env/agents/shipped/pretrained-v1/general.safetensors")
    batch, buffers = BatchEnv(ROW_RULES, len(ROW_RULES), 0), weights.fused.buffers()
    step = batch.reset()
    for _ in range(40):
        step = batch.step(load_agent("greedy", 0).act_batch(*step[:2]))
    states, styles = batch.state(), np.arange(batch.num_envs) % 4
    with torch.no_grad():
        probs = reader.judge(TorchLayers(network), states, styles).sigmoid().numpy()
        reading = reader.read(TorchLayers(network), step.observation, True)
    ours = [reader_fused.judge(buffers, *pair) for pair in zip(states, styles, strict=True)]
    assert ours == pytest.approx(probs, abs=1e-4)
    for game, seen in enumerate(step.observation):
        reader_fused.believe(buffers, seen, beliefs := np.zeros((80, 6), np.float32))
        last = np.flatnonzero(reading.seen.games == game)[-1]
        card = reading.seen.ends[last, 0]
        assert beliefs[card] == pytest.approx(reading.beliefs[last, :6].numpy(), abs=1e-3)


def test_the_policy_reads_nothing_beyond_the_observation():
    network = Network(load_config(algo="lookahead").architecture())
    step = (batch := BatchEnv(ROW_RULES, len(ROW_RULES), 0)).reset()
    for _ in range(30):
        step = batch.step(load_agent("random", 0).act_batch(*step[:2]))
    one, other = (reader.read(TorchLayers(network), x, True) for x in (step[0], batch.state()))
    assert all(torch.equal(a, b) for a, b in zip(one[:3], other[:3], strict=True))
