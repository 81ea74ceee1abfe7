"""Ray with two nodes, two gloo ranks, and forked workers: all on 127.0.0.1."""

import json
import os
import runpy
import socket
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import safetensors.numpy

from elfer_env.training import sweep

from helpers import ROOT, STORED, TINY

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="uses fork and lo"),
]


def run(folder, program, *launcher, **environment):
    (folder / "program.py").write_text(textwrap.dedent(program))
    command = [sys.executable, *launcher, "program.py"]
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def test_ray_gives_the_same_results_without_a_shared_disk_and_survives_a_killed_worker(tmp_path):
    for name in ("home", "nodes", "driver"):
        (tmp_path / name).mkdir()
    driver = tmp_path / "driver"
    (driver / "sweep.toml").write_text(
        "\n".join([*(f"{k} = {v}" for k, v in TINY.items()), 'league = { "sparring" = 0.5 }'])
    )
    (driver / "sparring").write_bytes((STORED / "run-1/weights.safetensors").read_bytes())
    (driver / "mortal.py").write_text(
        textwrap.dedent(f"""
        import os
        from elfer_env import RecurrentAgent
        class Mortal(RecurrentAgent):
            wants_moves = True
            def step_batch(self, observations, masks, memories, moves):
                if "RAY_RAYLET_PID" in os.environ and os.path.exists({str(tmp_path / "die")!r}):
                    os.remove({str(tmp_path / "die")!r})
                    os.kill(os.getpid(), 9)
                counts = [(memory or 0) + len(told) for memory, told in zip(memories, moves)]
                return [m.nonzero()[0][n % m.sum()] for m, n in zip(masks, counts)], counts
        """)
    )
    program = f"""
        import os, pathlib, pytest, sys
        from unittest import mock
        from elfer_env import ElferError
        from elfer_env.evaluation.jobs import Needs, Workers
        from ray.cluster_utils import Cluster
        from elfer_env.evaluation import tournament
        from elfer_env.training import sweep

        sys.path.pop(0)  # the nodes get neither this folder's modules nor its files
        cluster = Cluster(True, head_node_args={{"num_cpus": 0, "include_dashboard": False}})
        try:
            cluster.add_node(num_cpus=1)
            assert cluster.address.startswith("127.0.0.1:")
            os.chdir({str(driver)!r})
            agents, options = ["mortal:Mortal", "random", "sparring"], dict(players=2, games=100)
            local = tournament(agents, "local", workers=1, **options)
            sys.path.remove(os.getcwd())
            os.chdir({str(tmp_path / "nodes")!r})
            import ray
            ray.init(cluster.address, logging_level="error")
            assert len(ray.nodes()) == 2
            os.chdir({str(driver)!r})
            pathlib.Path({str(tmp_path / "die")!r}).touch()
            assert tournament(agents, "remote", ray=cluster.address, **options) == local
            def held():
                return ray.get_runtime_context().get_assigned_resources()
            # Two threads do not fit the node's one core, and must not wait for ever.
            pool, job = Workers(ray=cluster.address), dict(job=held)
            assert dict(pool.run(job, dict(job=Needs(threads=2)))) == dict(job=dict(CPU=1))
            with pytest.raises(ElferError, match="need a GPU"):
                dict(pool.run(job, dict(job=Needs(gpus=1))))
            with mock.patch("elfer_env.evaluation.jobs.__version__", "0.0"):
                with mock.patch("ray.cancel", wraps=ray.cancel) as cancel:
                    with pytest.raises(ElferError, match="this machine 0.0"):
                        dict(pool.run(job))
                assert not cancel.called
            ray.shutdown()
            with mock.patch("ray.__version__", "1.0"):
                with pytest.raises(ElferError, match="Version mismatch"):
                    dict(pool.run(job))
            ray.shutdown()
            sweep("sweep.toml", "remote-sweep", ray=cluster.address)
        finally:
            cluster.shutdown()
        """
    loopback = runpy.run_path(str(ROOT / "training/local_ray.py"))["loopback_environment"]
    run(tmp_path / "nodes", program, **loopback(tmp_path / "home"))
    assert not (tmp_path / "die").exists()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(driver)
        sweep("sweep.toml", "local-sweep", workers=1)
    local, remote = (
        safetensors.numpy.load_file(driver / f"{where}-sweep/default/seed-0/weights.safetensors")
        for where in ("local", "remote")
    )
    assert all(np.array_equal(local[name], remote[name]) for name in local)


def test_two_ranks_play_different_deals_and_end_with_the_same_weights(tmp_path):
    program = f"""
        import os, torch, torch.distributed as dist
        from pathlib import Path
        from elfer_env.training import HalfRowNetwork, train
        from elfer_env.training import SelfPlay
        from safetensors.torch import save_file

        os.mkdir(os.environ["RANK"])
        os.chdir(os.environ["RANK"])  # no shared disk
        original = SelfPlay.train

        def watched(self):
            original(self)
            games = torch.from_numpy(self.games.state(self.games.rows))
            save_file({{"games": games, **self.network.state_dict()}}, "end.safetensors")

        SelfPlay.train = watched
        dist.init_process_group("gloo")
        train(out="run", **{TINY})
        train(out="run", resume=True, steps=8000)
        dist.destroy_process_group()
        threads = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        assert not any("gloo" in name for name in threads)
        """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    run(tmp_path, program, *torchrun.split(), GLOO_SOCKET_IFNAME="lo")
    one, other = (safetensors.numpy.load_file(tmp_path / f"{r}/end.safetensors") for r in "01")
    assert [name for name in one if not np.array_equal(one[name], other[name])] == ["games"]
    record = json.loads((tmp_path / "0/run/run.json").read_text())
    assert record["ranks"] == 2
    assert 8000 <= record["steps"] <= 8400
    assert not (tmp_path / "1/run").exists()


def test_a_threaded_batch_works_in_forked_and_spawned_workers_beside_torch(tmp_path):
    program = """
        import multiprocessing
        from elfer_env import BatchEnv, Rules

        def play():
            batch = BatchEnv(Rules(), 64, seed=0, threads=2)
            return int(batch.step(batch.reset().action_mask.argmax(1)).observation.sum())

        if __name__ == "__main__":
            import torch
            torch.set_num_threads(2)
            torch.ones(500, 500) @ torch.ones(500, 500)
            print(play())
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply_async(play).get(120))
        """
    parent, forked, spawned = run(tmp_path, program).split()
    assert parent == forked == spawned
