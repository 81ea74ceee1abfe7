import json
import pickle
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import minari
import pytest

from elfer_env import ElferError, evaluate, load_agent
from elfer_env.evaluation import AgentError, RunLog, tournament
from elfer_env.training import train

from helpers import TINY, stop_at

KEY = "sk-not-a-real-key-123"
MINI = ["--variant", "mini"]


@pytest.fixture
def server(monkeypatch):
    """A chat server on loopback that plays the first legal move, until it has had `up` requests."""
    state = SimpleNamespace(requests=[], up=10**9, status=503, body=None, busy=0, busiest=0, wait=0)
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                state.requests.append(request | {"key": self.headers["Authorization"]})
                is_up, state.busy = len(state.requests) <= state.up, state.busy + 1
                state.busiest = max(state.busiest, state.busy)
            time.sleep(state.wait)
            move = re.search(r"Legal moves: (\w+)", request["messages"][-1]["content"])[1]
            answer = {"choices": [{"message": {"role": "assistant", "content": f"Move: {move}"}}]}
            error = {"error": {"message": f"no\x1b[2J\nfor {self.headers['Authorization']}"}}
            body = state.body or json.dumps(answer if is_up else error).encode()
            with lock:
                state.busy -= 1
            self.send_response(200 if is_up else state.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{running.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        state.running = running
        yield state
        running.shutdown()


def test_requests_run_side_by_side_with_the_models_name_and_options(server):
    server.wait = 0.05
    agent = load_agent("chat:org/Model-1.5:q4", temperature=0, parallel=4)
    result = evaluate(agent, variant="mini", games=60)
    assert (result.agent, result.illegal_rate) == ("chat:org/Model-1.5:q4", 0)
    assert 1 < server.busiest <= 4
    sent = {(each["model"], each["temperature"], each["key"]) for each in server.requests}
    assert sent == {("org/Model-1.5:q4", 0, f"Bearer {KEY}")}


def test_a_local_server_needs_no_key_and_no_server_needs_one(server, elfer, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert elfer.json("puzzles", "chat:small", "--count", 3)["illegal_rate"] == 0
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(ElferError, match="needs OPENAI_API_KEY"):
        load_agent("chat:small")


@pytest.mark.parametrize("status", [401, 503])
def test_a_server_that_stays_down_gives_one_line_with_what_was_finished(server, elfer, status):
    first = elfer.json("eval", "chat:small", *MINI, "--games", 64)
    server.up, server.status = 2 * len(server.requests), status
    line = elfer.fails("eval", "chat:small", *MINI, "--games", 640, "--record", "kept")
    assert re.search(rf"chat:small got no reply from 127.0.0.1:\d+: Error code: {status}", line)
    assert f"The 64 games before that had a win rate of {100 * first['win_rate']:.1f}" in line
    assert KEY not in line
    assert "\x1b" not in line
    assert len(server.requests) - server.up <= 3 * 64


def test_puzzles_and_data_sets_keep_what_was_finished(server, elfer):
    server.up = 40
    line = elfer.fails("puzzles", "chat:small")
    assert re.search(r"It had solved [\d.]+% of the first 32", line)
    server.up = len(server.requests) + 150
    line = elfer.fails("dataset", "chat:small", *MINI, "--name", "kept-v0", "--out", "data")
    count = int(re.search(r"The (\d+) episodes before that are in", line)[1])
    assert minari.MinariDataset("data/kept-v0/data").total_episodes == count


def test_the_clients_retries_bridge_a_short_failure(server):
    server.up = 0
    threading.Timer(0.05, lambda: setattr(server, "up", 10**9)).start()
    assert evaluate(load_agent("chat:small", max_retries=500), variant="mini", games=20).games == 20


def test_a_closed_port_and_an_odd_answer_are_named(server):
    agent = load_agent("chat:small", max_retries=0)
    for server.body in (b'{"choices": []}', b"<html>"):
        with pytest.raises(AgentError, match="is no chat completion"):
            evaluate(agent, variant="mini", games=20)
    server.running.shutdown()
    server.running.server_close()
    with pytest.raises(AgentError, match="Connection error"):
        evaluate(agent, variant="mini", games=20)


def test_a_tournament_goes_on_from_what_was_finished(server, tmp_path):
    agents, options = ["chat:small", "blocker"], {"variant": "mini", "games": 192, "workers": 1}
    whole, asked = tournament(agents, tmp_path / "whole", **options), len(server.requests)
    server.up = asked + asked * 3 // 4
    with pytest.raises(AgentError, match="got no reply"):
        tournament(agents, tmp_path / "cut", **options)
    time.sleep(0.2)  # for the requests that were under way
    server.up, server.requests = 10**9, []
    assert tournament(agents, tmp_path / "cut", resume=True, **options) == whole
    assert 0 < len(server.requests) < asked * 0.6


def test_no_key_is_stored(server, tmp_path):
    agent = load_agent("chat:small")
    tournament(["chat:small", "blocker"], tmp_path / "a", variant="mini", games=8, workers=1)
    with RunLog(tmp_path / "b", "chat", 0, variant="mini", games=8) as log:
        log.measure(agent, 1)
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert server.requests
    assert not any(KEY.encode() in each for each in (*stored, pickle.dumps(agent)))
    for option in ("api_key", "extra_headers"):
        with pytest.raises(ElferError, match="from OPENAI_API_KEY alone"):
            load_agent("chat:small", **{option: KEY})


def test_a_run_folder_calls_no_server_unasked(server, tmp_path):
    settings = TINY | {"variant": "mini", "eval_against": "chat:a/b", "checkpoint_seconds": 0}
    with pytest.raises(KeyboardInterrupt):
        train(**settings, progress=stop_at(0.1), out=tmp_path)
    with pytest.raises(ElferError, match="may not load unasked"):
        train(resume=True, out=tmp_path)


def test_a_users_own_module_named_chat_still_loads(server, module):
    module("chat", "from elfer_env.agents.scripted import GreedyAgent as Mine")
    assert type(load_agent("chat:Mine")).__name__ == "GreedyAgent"
    module("chat", "raise SystemExit('a script that is no agent')")
    assert type(load_agent("chat:llama3")).__name__ == "TextAgent"
