"""Every script in training/ runs, learns, and leaves the agent whose win rate it prints."""

import importlib.util
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from elfer_env import Rules, evaluate, load_agent
from elfer_env.evaluation import report
from elfer_env.training import train

from helpers import ROOT

pytestmark = pytest.mark.slow

#: A script's decisions here, and the share that it must then win against `random`.
BUDGETS = {
    "auxiliary_loss": (100_000, 0.6),
    "gru_self_play": (80_000, 0.6),
    "maskable_ppo": (100_000, 0.6),
    "rllib_ppo": (24_000, 0.5),
    "torchrl_ppo": (40_000, 0.55),
    # After a single update, these four win from 50% to 60%.
    "own_network": (800_000, 0.65),
    "stock_ppo": (17_000, 0.61),
    "subprocess_envs": (20_000, 0.63),
    "tianshou_dqn": (16_000, 0.62),
}
#: Budgets on a deck where an untrained policy is exploitable by 0.13.
OPENSPIEL = {"openspiel_mccfr": 800, "openspiel_deep_cfr": 2, "openspiel_nfsp": 1000}


@pytest.fixture
def main(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: runpy.run_path(str(ROOT / f"training/{name}.py"), run_name=name)["main"]


def test_no_script_is_left_out():
    scripts = {path.stem for path in (ROOT / "training").glob("*.py")}
    assert scripts == {
        *BUDGETS,
        "behaviour_cloning",
        "best_response",
        "comparison",
        "distillation",
        "grpo",
        "jax_ppo",
        "local_ray",
        "ppo",
        "recurrent_ppo",
        "torchrl_mappo",
        *OPENSPIEL,
        "openspiel_ismcts",
    }


@pytest.mark.parametrize("name", BUDGETS)
def test_script(name, main, capfd):
    steps, floor = BUDGETS[name]
    if name != "rllib_ppo":
        main(name)(steps=steps)
    elif importlib.util.find_spec("lz4"):  # it changes HOME, so it gets a process of its own
        subprocess.run(
            [sys.executable, ROOT / "training/rllib_ppo.py", "--steps", str(steps)], check=True
        )
    else:
        pytest.skip("RLlib has a venv of its own: make test-rllib")
    printed = float(re.search(r"([\d.]+)% against random", capfd.readouterr().out)[1]) / 100
    (stored,) = Path("runs").iterdir()
    result = evaluate(f"trusted:{stored}", "random", players=2, games=2000, illegal="substitute")
    # A RunLog measures on deals of its own.
    assert printed == pytest.approx(
        result.win_rate, abs=0.04 if (stored / "agent.pickle").exists() else 0.001
    )
    assert result.win_rate > floor


def test_the_notebook_ends_with_an_adaptation_curve(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "training/partners.ipynb", as_version=4)
    for cell in notebook.cells:
        cell.source = re.sub(r"%pip .*", "", cell.source).replace("10_000_000, 2000", "2000, 20")
    nbclient.execute(notebook, cwd=tmp_path)
    *_, last = (cell for cell in notebook.cells if cell.cell_type == "code")
    assert "round_wins" in last.source
    assert "image/png" in last.outputs[-1].data


def test_behaviour_cloning(main, capfd):
    main("behaviour_cloning")(episodes=300, epochs=10)
    assert float(re.search(r"([\d.]+) ± .* against blocker", capfd.readouterr().out)[1]) > 50


def test_distillation(main, capfd):
    main("distillation")(steps=400_000, width=32, games=300)
    assert float(re.match(r"[\d.]+", capfd.readouterr().out)[0]) > 50  # it beats blocker


def test_recurrent_ppo(main, capfd):
    main("recurrent_ppo")(steps=10_000)
    assert float(re.match(r"[\d.]+", capfd.readouterr().out)[0]) > 15  # random wins 4%
    assert not load_agent("trusted:runs/recurrent_ppo.zip").resets_each_round


def test_the_ppo_in_one_file_learns_and_a_report_takes_its_run(main, capfd):
    main("ppo")(steps=400_000)
    assert float(re.search(r"([\d.]+)% against random", capfd.readouterr().out)[1]) > 65
    assert report("trusted:runs/ppo", "report", games=20)["cells"][0]["agent"] == "ppo.py"
    source = (ROOT / "training/ppo.py").read_text()
    assert source.count("\n") <= 200
    assert "elfer_env.training" not in source


def test_it_trains_a_network_for_each_seat_of_partners_with_a_central_critic(main, capfd):
    main("ppo")("partners", steps=1_000_000, shared=False, central=True)
    assert len(load_agent("trusted:runs/ppo").actor) == 4
    assert float(re.search(r"([\d.]+)% against random", capfd.readouterr().out)[1]) > 55


def test_torchrls_mappo_learns_in_the_parallel_env(main, capfd):
    main("torchrl_mappo")(steps=12_000, small=True)
    after, before = map(float, re.findall(r"([\d.]+)%", capfd.readouterr().out))
    assert before < 55
    assert after > 60
    rules = Rules(variant="partners", numbers=(9, 13), hand_size=5)
    result = evaluate("trusted:runs/mappo", "random", rules, games=2000)
    assert result.win_rate == pytest.approx(after / 100, abs=0.04)


def test_hindsight_carries_over_to_another_opponent(main):
    settings = {"variant": "ratefix", "players": 3, "trick_rewards": True, "gamma": 0.01}
    settings |= {"steps": 60_000, "width": 16, "batch_size": 2048, "minibatch_size": 512}
    settings |= {"num_envs": 256, "unroll": 1, "eval_games": 3, "eval_points": 1}
    league = {"regular-steady": 0.5, "regular-straddler": 0.5}
    run = train(
        **settings, network="elfer_env.baselines.guesses:Hindsight", league=league, out="run"
    )
    result = evaluate(f"trusted:{run}", "regular-hopeful", Rules(3, "ratefix"), games=300)
    assert result.win_rate > 0.6


def test_best_response(main, capfd):
    main("best_response")(agent="greedy", steps=260_000)  # after two updates, rounding decides
    result = json.loads(Path("runs/best_response/exploit.json").read_text())
    assert f"{result['win_rate']:.1%} against greedy" in capfd.readouterr().out
    assert result["win_rate"] > 0.75


@pytest.mark.parametrize("name", OPENSPIEL)
def test_openspiels_learners_improve(name, main, capfd):
    main(name)(steps=OPENSPIEL[name], points=1)
    assert float(re.search(r"exploitability ([\d.]+)", capfd.readouterr().out)[1]) < 0.1


def test_openspiels_search_beats_random(main, capfd):
    main("openspiel_ismcts")(games=100, simulations=20)
    assert float(re.match(r"[\d.]+", capfd.readouterr().out)[0]) > 52


def test_comparison(main, capfd):
    main("comparison")(steps=1, games=20)
    assert capfd.readouterr().out.count("mine minus ppo against") == 4
    assert re.search(
        r"mine & 3 & .*mine minus ppo",
        Path("runs/comparison/report/report.tex").read_text(),
        re.DOTALL,
    )


def test_grpo_runs_on_real_trl_and_changes_the_last_layer_alone(main, capsys):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed

    # A model that can say little but moves, so that its rewards differ from the first step on.
    words = ["<end>", "<unknown>", "END_TURN"]
    raw = Tokenizer(models.WordLevel({word: id for id, word in enumerate(words)}, "<unknown>"))
    raw.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    template = "{{ messages[-1].content }} "
    special = {"eos_token": "<end>", "pad_token": "<end>", "unk_token": "<unknown>"}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=raw, chat_template=template, **special)
    tokenizer.save_pretrained("tiny")
    set_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=3, num_hidden_layers=2, bos_token_id=0, eos_token_id=0, **sizes)
    (before := LlamaForCausalLM(config)).save_pretrained("tiny")
    main("grpo")("tiny", steps=3, layers=1, count=4, out="out")
    after = LlamaForCausalLM.from_pretrained("out").state_dict()
    changed = {name for name, old in before.state_dict().items() if not old.equal(after[name])}
    assert {name.split(".")[2] for name in changed} == {"1"}
    assert len(re.findall(r"(before|after): loss .*, legal moves", capsys.readouterr().out)) == 2
