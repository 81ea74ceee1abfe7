"""The methods and networks of the baselines of `adhoc`."""

import json

import pytest
import torch

from elfer_env import CALLS, ElferError, Game, Rules, evaluate, load_agent
from elfer_env.agents.caller import CallerAgent, Convention
from elfer_env.baselines.calls import TalkerWithLSTM
from elfer_env.baselines.counts import TalkerWithCounts
from elfer_env.evaluation.reports.tracks import TRACKS
from elfer_env.training import train
from elfer_env.training.algorithms.fcp import FictitiousCoPlay
from elfer_env.training.algorithms.liam import LocalInformationAgentModelling

from helpers import PARTNERS, TINY_PAIR, stop_at

MATCH = TINY_PAIR | {"rounds": 3, "shuffle_calls": True, "league": {"blocker": 1}, "width": 4}
LSTM = MATCH | {"network": "elfer_env.baselines.calls:TalkerWithLSTM", "encoding": "compact"}
LSTM |= {"episode": "match", "round_rewards": True, "unroll": 100}


def test_whole_sequences_give_what_single_steps_give():
    torch.manual_seed(0)
    network, sizes = TalkerWithLSTM(127, 4), [3, 3, 2, 1]
    seen, first = torch.randn(sum(sizes), 127), (torch.randn(1, 3, 8), torch.randn(1, 3, 8))
    memory, steps = first, []
    for step in seen.split(sizes):
        *outputs, memory = network(step, tuple(part[:, : len(step)] for part in memory))
        steps.append(outputs)
    together = network(seen, first, sizes)[:-1]
    torch.testing.assert_close([*together], [*map(torch.cat, zip(*steps, strict=True))])


def test_liam_trains_its_memory_by_reconstruction_alone(tmp_path):
    class Noting(LocalInformationAgentModelling):
        def loss(self, batch, outputs):
            loss, metrics = super().loss(batch, outputs)
            for name in ("policy_loss", "value_loss", "view_loss", "call_loss"):
                weight = self.network.lstm.weight_hh_l0
                options = {"retain_graph": True, "materialize_grads": True}
                if torch.autograd.grad(metrics[name], weight, **options)[0].any():
                    reached.add(name)
            ratios.append(metrics["kl"].item())
            answers.update(batch["answer"].tolist())
            return loss, metrics

    reached, ratios, answers = set(), [], set()
    run = train(**LSTM, trainer=Noting, partners={"muted:caller": 1}, out=tmp_path / "run")
    assert (reached, answers) == ({"view_loss", "call_loss"}, {-1, 0})
    assert ratios[0] == pytest.approx(0, abs=1e-6)  # the replay gives what was played
    assert evaluate(run, rules=PARTNERS, games=4, rounds=2).games == 4
    with pytest.raises(ElferError, match="liam needs the network"):
        train(**TINY_PAIR, algo="liam", out=tmp_path / "other")


def test_liam_expects_no_answer_from_the_next_round(tmp_path):
    class Noting(LocalInformationAgentModelling):
        def remember(self, rows, outputs):
            return super().remember(rows, outputs) | {"deal": self.games.numbers(rows)}

        def update(self, batch):
            following = batch["following"]
            is_last = (following >= 0) & (batch["deal"][following] != batch["deal"])
            return super().update(batch | {"is_last": is_last})

        def loss(self, batch, outputs):
            answers.update(batch["answer"][batch["is_last"]].tolist())
            return super().loss(batch, outputs)

    answers = set()
    train(**LSTM, trainer=Noting, partners={"caller": 1}, out=tmp_path)
    assert answers == {-1}


def test_fcp_trains_beside_checkpoints_of_its_own_and_counts_their_decisions(tmp_path):
    class Noting(FictitiousCoPlay):
        def choose_seats(self, rows):
            seated = super().choose_seats(rows)
            partners.update(self.members[index] for index in seated[:, 2])
            return seated

    partners = set()
    run = train(**LSTM, trainer=Noting, population=2, out=tmp_path / "run")
    stages = ("first", "halfway", "last")
    assert partners == {f"member {number}, {stage}" for number in (0, 1) for stage in stages}
    record = json.loads((run / "run.json").read_text())
    assert TRACKS["adhoc"].decisions_of(record) == pytest.approx(2 * LSTM["steps"], rel=0.05)
    with pytest.raises(ElferError, match="takes no partners"):
        train(**LSTM, algo="fcp", partners={"caller": 1}, out=tmp_path / "other")


def test_fcp_resumes_beside_the_same_pairs_and_counts_them_once(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(**LSTM, algo="fcp", checkpoint_seconds=0, progress=stop_at(0.5), out=tmp_path)
    run = train(resume=True, steps=2 * LSTM["steps"], out=tmp_path)
    record = json.loads((run / "run.json").read_text())
    assert record["population_steps"] == pytest.approx(LSTM["steps"], rel=0.05)


def test_the_counts_tell_which_half_row_each_word_names():
    """The partner names half-rows whose last card it holds, and word `k` is half-row `k - 1`."""
    network, memory = TalkerWithCounts(4), None
    agents = [load_agent("blocker"), CallerAgent(convention=Convention("last card"))]
    for number in range(40):
        game = Game(PARTNERS, 0, number=number)
        while not game.is_over:
            seen = game.observe(seat := game.current_player)
            if seat == 0 and game.forced_action is None:
                memory = network(torch.tensor(seen["observation"][None]), memory)[-1]
            game.apply(agents[seat == 2].act(seen))
    own, partners, opponents, _ = memory[0, 16:].view(4, len(CALLS), 8).numpy()
    is_possible = (partners > 0) & (own == 0) & (opponents == 0)
    assert is_possible.diagonal().all()
    assert is_possible.sum() < 12  # a word that was seldom said may still fit another


@pytest.mark.parametrize("deck", [{}, {"colours": 2, "numbers": "7-15", "hand_size": 3}])
def test_the_network_with_counts_trains_and_plays(deck, tmp_path):
    network = "elfer_env.baselines.counts:TalkerWithCounts"
    run = train(**MATCH | deck, network=network, unroll=1, partners={"caller": 1}, out=tmp_path)
    assert evaluate(run, rules=Rules(variant="partners", **deck), games=4, rounds=3).games == 4


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (LSTM | {"encoding": "v0"}, 'encoding = "compact"'),
        ({"algo": "fcp", "players": 2, "steps": 100}, 'fcp needs variant = "partners"'),
    ],
)
def test_the_wrong_game_or_encoding_is_named(settings, cause, tmp_path):
    with pytest.raises(ElferError, match=cause):
        train(**settings, out=tmp_path / "run")
