import numpy as np
import pytest
import torch
from torch import nn

from elfer_env import ElferError, RecurrentAgent, RoundEnd, Rules
from elfer_env.evaluation.exact import exact_exploitability
from elfer_env.training import FictitiousSelfPlay, SelfPlay, train
from elfer_env.training.algorithms.nfsp import Reservoir

from helpers import TINY, stop_at

NFSP = TINY | {"algo": "nfsp", "variant": "mini", "encoding": "compact", "reservoir": 20_000}


class Counter(nn.Module):
    """Its memory counts its decisions."""

    def __init__(self, actions):
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(actions))

    def forward(self, observations, memory):
        count = len(observations)
        memory = torch.zeros(count, 1) if memory is None else memory
        return self.logits.expand(count, -1), self.logits[:1].expand(count), memory + 1


@pytest.mark.parametrize("rounds", [None, 3])
def test_memories_last_through_a_match(rounds, tmp_path):
    longest, ends = [], set()

    class Watcher(RecurrentAgent):
        wants_moves = True

        def step(self, observation, memory):
            memory = (memory or 0) + sum(isinstance(m, RoundEnd) for m in observation["moves"])
            ends.add(memory)
            return observation["action_mask"].argmax(), memory

    class Noting(SelfPlay):
        def update(self, batch):
            longest.append(batch["memory"].max() + 1)
            return super().update(batch)

    settings = {"variant": "ratefix", "players": 3, "num_envs": 8, "steps": 1000}
    settings |= {"league": {"watcher": 1}, "agents": {"watcher": Watcher()}}
    train(**TINY | settings, network=Counter, trainer=Noting, rounds=rounds, out=tmp_path)
    assert (max(longest), ends) == (13 * (rounds or 1), {*range(rounds or 1)})


def test_the_reservoir_keeps_an_even_sample():
    reservoir, rng = Reservoir(2000, 1, 1), np.random.default_rng(0)
    for start in range(0, 20_000, 500):
        zeros = np.zeros((500, 1), np.int8)
        batch = {"observation": zeros, "mask": zeros, "action": np.arange(start, start + 500)}
        reservoir.add(batch, np.arange(500), rng)
    kept = reservoir.action.numpy()
    assert len({*kept}) == 2000
    assert np.bincount(kept // 5000) == pytest.approx([500] * 4, abs=60)


@pytest.mark.slow
def test_nfsp_nears_an_equilibrium(tmp_path):
    sizes = {"steps": 200_000, "num_envs": 256, "batch_size": 2048, "epochs": 2, "width": 64}
    run = train(**NFSP | sizes, learning_rate=0.01, out=tmp_path)
    assert exact_exploitability(run, rules=Rules(variant="mini")) < 0.02


def test_nfsp_resumes_with_its_reservoir(tmp_path):
    given = []

    def note(run):
        given.append(int(run._learner.modules["heads"]["reservoir"].given))

    with pytest.raises(KeyboardInterrupt):
        train(**NFSP, checkpoint_seconds=0, callbacks=[note], progress=stop_at(0.6), out=tmp_path)
    train(resume=True, callbacks=[note], out=tmp_path)
    assert given == sorted({*given})
    assert len(given) == 3


def test_nfsp_refuses_a_memory(tmp_path):
    with pytest.raises(ElferError, match="no recurrent network"):
        train(**NFSP | {"encoding": "v0"}, network=Counter, out=tmp_path)


def test_nfsp_knows_which_moves_its_response_would_have_chosen(tmp_path):
    batches = []

    class Watched(FictitiousSelfPlay):
        def update(self, batch):
            batches.append(batch)
            return super().update(batch)

    train(**NFSP | {"steps": 1000}, trainer=Watched, out=tmp_path)
    is_greedy, responds = batches[0]["is_greedy"], batches[0]["responds"]
    assert is_greedy[responds].all()
    assert 0.3 < is_greedy[~responds].mean() < 0.7
