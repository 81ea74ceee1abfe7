import json
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import minari
import pytest

from elfer_env import ElferError, action_name, evaluate, load_agent
from elfer_env.evaluation import AgentError, RunLog, tournament
from elfer_env.training import train

from helpers import TINY, a_choice, stop_at

KEY = "sk-not-a-real-key-123"
MINI = ["--variant", "mini"]


@pytest.fixture
def server(monkeypatch):
    """A chat server on loopback that plays the first legal move, until it has had `up` requests."""
    state = SimpleNamespace(requests=[], up=10**9, status=503, body=None, busy=0, busiest=0, wait=0)
    state.room, state.replies = 10**9, []  # requests at once; choices to send before the usual
    state.refuses = None
    lock, state.usage = threading.Lock(), {"prompt_tokens": 300, "completion_tokens": 4}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                state.requests.append(request | {"key": self.headers["Authorization"]})
                is_up, state.busy = len(state.requests) <= state.up, state.busy + 1
                state.busiest = max(state.busiest, state.busy)
                has_room, planned = state.busy <= state.room, state.replies[:1]
                del state.replies[:1]
            time.sleep(state.wait if has_room else 0)
            move = re.search(r"Legal moves: (\w+)", request["messages"][-1]["content"])[1]
            answer = {"choices": [{"message": {"role": "assistant", "content": f"Move: {move}"}}]}
            answer = {"choices": planned} if planned else answer
            answer["usage"] = state.usage
            error = {"error": {"message": f"no\x1b[2J\nfor {self.headers['Authorization']}"}}
            body = state.body or json.dumps(answer if is_up else error).encode()
            status = (200 if is_up else state.status) if has_room else 429
            if state.refuses in request:
                status, body = 400, b'{"error": {"message": "Use max_completion_tokens instead."}}'
            with lock:
                state.busy -= 1
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):  # a client that was interrupted has hung up
            pass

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
    assert f"The 64 rounds before that had a win rate of {100 * first['win_rate']:.1f}" in line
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


def test_retries_bridge_a_short_failure(server):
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


def reply(content, finish_reason="stop"):
    return {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}


def test_of_a_reply_in_parts_only_the_text_counts(server):
    seen, wrong, right = a_choice()
    thinking = [{"type": "text", "text": f"Move: {action_name(wrong)}"}]
    texts = [{"type": "text", "text": text} for text in ("Done.\nMove: ", action_name(right))]
    server.replies = [reply([*texts, {"type": "thinking", "thinking": thinking}])]
    assert load_agent("chat:small", retries=0).act(seen) == right


@pytest.mark.parametrize("reason", ["length", "model_length"])
def test_a_reply_that_was_cut_off_is_not_played(reason, server, caplog):
    seen, first, second = a_choice()
    server.replies = [reply(f"I play {action_name(second)} and then the", reason)]
    agent = load_agent("chat:small")
    assert (agent.act(seen), agent.cut_off) == (first, 1)
    assert "cut off" in server.requests[1]["messages"][-1]["content"]
    assert "Raise max_tokens" in caplog.text


def test_results_count_the_replies_that_were_cut_off(server, elfer):
    agent = load_agent("chat:small", parallel=1)
    for count in (2, 1):
        server.replies = [reply("Hmm", "length")] * count
        assert evaluate(agent, variant="mini", games=8).to_dict()["cut_off"] == count
    server.replies = [reply(None, "length")] * 3
    shown = elfer("puzzles", "chat:small", "--count", 2, "--parallel", 1)
    assert "3 of its replies were cut off" in shown
    assert "50.0% of its answers were no legal move" in shown


@pytest.mark.parametrize("content", [None, "", " \n", []])
def test_no_empty_message_is_sent_back(content, server):
    seen, first, _ = a_choice()
    server.replies = [reply(content)]
    assert load_agent("chat:small").act(seen) == first
    assert [bool(m["content"].strip()) for m in server.requests[1]["messages"]] == [True] * 3


@pytest.mark.parametrize(
    ("body", "words", "requests"),
    [
        ({"error": {"message": "over quota", "code": 402}}, "over quota", 1),
        ({"error": "model not found"}, "model not found", 1),
        ({"choices": [reply("R1") | {"error": {"message": "gone", "code": 502}}]}, "gone", 2),
        ({"choices": [reply("Move: R10", "error")]}, "failed while it wrote", 2),
    ],
)
def test_an_error_with_status_200_is_told_in_the_servers_words(body, words, requests, server):
    server.body = json.dumps(body).encode()
    with pytest.raises(AgentError, match=words):
        load_agent("chat:small", max_retries=1).act(a_choice()[0])
    assert len(server.requests) == requests


def test_a_server_that_takes_few_requests_at_once_is_asked_more_slowly(server):
    expected, asked = evaluate("chat:small", variant="mini", games=64), len(server.requests)
    server.room, server.wait = 2, 0.02
    assert evaluate(load_agent("chat:small", max_retries=1), variant="mini", games=64) == expected
    assert asked < len(server.requests) - asked < asked + 40


def test_a_server_that_takes_none_ends_the_run(server):
    server.room = 0
    with pytest.raises(AgentError, match="429"):
        evaluate("chat:small", variant="mini", games=64)


@pytest.mark.parametrize(
    "command",
    [
        "eval chat:small --variant mini --games 8",
        "eval random --against chat:small --variant mini --games 8",
        "puzzles chat:small --count 4",
        "tournament chat:small random --variant mini --games 8",
        "report mine=chat:small --variant mini --games 8",
        "dataset chat:small --variant mini --episodes 4 --out data",
    ],
)
def test_flags_set_the_requests(command, server, elfer):
    server.wait = 0.005
    elfer(*command.split(), "--parallel", 1, "--max-tokens", "1e3", "--temperature", 0)
    assert {(each["max_tokens"], each["temperature"]) for each in server.requests} == {(1000, 0)}
    assert server.busiest == 1


def test_flags_without_a_chat_agent_are_said_to_do_nothing(elfer):
    notes = elfer.run("eval", "random", "--games", 4, "--temperature", 0)[2]
    assert notes == ["warning: --temperature has no effect without an agent chat:MODEL"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer signal")
def test_after_ctrl_c_no_request_goes_out(server):
    evaluate("chat:small", variant="mini", games=4)
    server.wait, server.body, server.requests = (
        0.4,
        json.dumps({"choices": [reply("?")]}).encode(),
        [],
    )
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            evaluate(load_agent("chat:small", parallel=4), variant="mini", games=64)
    finally:
        signal.signal(signal.SIGALRM, before)
    time.sleep(0.8)
    assert len(server.requests) <= 4


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_ends_the_command_while_the_server_still_thinks(server):
    server.wait = 600
    command = [sys.executable, "-m", "elfer_env", "eval", "chat:small", *MINI]
    # A background job of a shell ignores Ctrl-C, and so would its children.
    listen = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        while len(server.requests) < 16 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        try:
            assert "Interrupted" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert (process.returncode, len(server.requests)) == (130, 16)


@pytest.mark.parametrize(
    "command",
    [("eval", *MINI, "--games", 30), ("grade", "--count", 30), ("puzzles", "--count", 30)],
    ids=lambda command: command[0],
)
def test_a_transcript_saves_what_was_paid_for_before_the_server_failed(command, server, elfer):
    command, server.up = (*command, "chat:m", "--transcript", "log.jsonl", "--parallel", 1), 9
    assert "got no reply" in elfer.fails(*command)
    server.up, server.requests = 10**9, []
    assert "with the settings {}" in elfer.fails(*command, "--resume", "--temperature", 1)
    tokens, asked = elfer.json(*command, "--resume")["tokens"], 9 + len(server.requests)
    assert tokens == {"prompt": 300 * asked, "completion": 4 * asked}
    assert f"Tokens: {300 * asked:,} in prompts" in elfer(*command, "--resume")
    text = Path("log.jsonl").read_text()
    assert (KEY in text, text.count("\n")) == (False, asked)


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": "x", "completion_tokens": 1}, 3])
def test_a_server_need_not_count_tokens(usage, server):
    server.usage = usage
    assert evaluate("chat:m", variant="mini", games=4).tokens == {"prompt": 0, "completion": 0}


@pytest.mark.parametrize(
    ("reason", "is_whole"),
    [
        *((each, True) for each in (None, "stop", "STOP", "eos_token", "end_turn")),
        *((each, False) for each in ("content_filter", "abort", "MAX_TOKENS", "never heard of")),
    ],
)
def test_a_reply_that_broke_off_for_any_reason_names_no_move(reason, is_whole, server):
    seen, card, _ = a_choice()
    text = f"Move: {action_name(card)}"
    server.replies = [{"message": {"content": text}, "finish_reason": reason}]
    agent = load_agent("chat:small", retries=0)
    assert (agent.act(seen) == card, agent.cut_off) == (is_whole, not is_whole)


@pytest.mark.parametrize(
    ("refuses", "sent"),
    [(None, ["max_tokens"] * 3), ("max_tokens", ["max_tokens", *["max_completion_tokens"] * 3])],
)
def test_the_limit_of_tokens_has_the_name_that_the_server_takes(refuses, sent, server, elfer):
    server.refuses = refuses
    elfer("puzzles", f"chat:{refuses}", "--count", 3, "--max-tokens", 50, "--parallel", 1)
    limits = [{k: v for k, v in each.items() if "tokens" in k} for each in server.requests]
    assert limits == [{name: 50} for name in sent]


def test_a_longer_timeout_is_the_same_model(server):
    plain, patient, hot = ({}, {"timeout": 99}, {"temperature": 2})
    one, two, three = (load_agent("chat:a", **each).identity() for each in (plain, patient, hot))
    assert one == two != three


@pytest.mark.parametrize("version", [1, 2])
def test_the_prompts_version_is_a_flag(version, server, elfer):
    elfer("eval", "chat:small", *MINI, "--games", 8, "--rounds", 2, "--prompt-version", version)
    assert {"match" in str(each["messages"]) for each in server.requests} == {version == 2}
