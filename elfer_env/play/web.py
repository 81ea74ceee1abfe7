"""The browser table's server. It holds the games, and sends each browser its own seat's view."""

from elfer_env.errors import require

require("fastapi", "uvicorn")

import base64
import binascii
import contextlib
import mimetypes
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import Field

from elfer_env.agents.base import Agent
from elfer_env.agents.registry import AgentLike, agent_factory
from elfer_env.core import decks
from elfer_env.core.chance import checked_seed, derive
from elfer_env.core.match import Match
from elfer_env.core.rules import Rules
from elfer_env.core.variants import VARIANTS
from elfer_env.errors import ElferError, unknown
from elfer_env.files import decode, parse_json
from elfer_env.play.analysis import opinions
from elfer_env.play.guard import Guard
from elfer_env.play.table import Table
from elfer_env.records import Record, RulesTable
from elfer_env.render.view import View, view_of
from elfer_env.settings import Count, Settings

DEFAULT_AGENTS = (
    *("pretrained", "expert", "pretrained-v0", "pretrained-medium", "pretrained-easy", "ismcts"),
    *("blocker", "greedy", "counter", "random"),
)
MAX_TABLES = 100
#: When all tables are taken, one that was left alone this long makes room.
IDLE_SECONDS = 1800


class _NewTable(RulesTable):
    opponents: list[str] = Field(min_length=1, max_length=5)
    rounds: Count = 1


class _Move(Settings):
    action: str = Field(max_length=40)


class _Replay(Settings):
    #: The file's bytes in base64, so that its encoding is read here as everywhere else.
    record: str
    round: Count | None = Field(None, ge=1)
    seat: Count | None = None
    agent: str | None = None


@dataclass
class _Seat:
    table: Table
    lock: threading.Lock = field(default_factory=threading.Lock)
    used: float = field(default_factory=time.monotonic)


async def _json_body(request: Request) -> Any:
    return parse_json(decode(await request.body()))


Body = Annotated[Any, Depends(_json_body)]


def _as_json(view: View, recent: int = 14) -> dict[str, Any]:
    rules, moves = view.rules, [move._asdict() for move in view.moves[-recent - 1 :]]
    extras = {"deck": rules.deck, "last_laid": view.last_laid, "move_count": len(view.moves)}
    return {**vars(view), **extras, "rules": vars(rules), "moves": moves}


def _frame(table: Table) -> dict[str, Any]:
    match = table.match
    return {
        **_as_json(table.view()),
        "legal": table.game.legal_actions() if table.is_my_turn else [],
        "match": {
            "round": len(match.games),
            "rounds": match.rounds,
            "sheet": match.score_sheet,
            "totals": match.totals,
            "winners": match.winners,
        },
    }


def _frames(table: Table) -> dict[str, Any]:
    """The table now, and after each move up to the person's next."""
    frames = [_frame(table)]
    while table.awaits_opponent:
        table.play_opponent()
        frames.append(_frame(table))
    return {"frames": frames}


class _Server:
    """The routes. Agents are loaded once, here: a request only ever picks from them."""

    def __init__(
        self, agents: Sequence[AgentLike], start: dict[str, Any], seed: int | None, max_tables: int
    ) -> None:
        makers = [agent_factory(agent) for agent in agents]
        self.makers = {make(seed=0).name: make for make in makers}
        self.start, self.seed, self.max_tables = start, checked_seed(seed), max_tables
        self.seats: dict[str, _Seat] = {}
        self.lock, self.opened = threading.Lock(), 0

    def agent(self, name: str, seed: int) -> Agent:
        if name not in self.makers:
            raise unknown("agent", name, self.makers)
        return self.makers[name](seed=seed)

    @contextlib.contextmanager
    def table(self, key: str) -> Iterator[Table]:
        if (seat := self.seats.get(key)) is None:
            raise HTTPException(404, "there is no such table")
        with seat.lock:
            seat.used = time.monotonic()
            yield seat.table

    def options(self) -> Any:
        agents = {name: make(seed=0) for name, make in self.makers.items()}
        variants = {
            name: {
                "players": list(variant.hand_sizes),
                "may_drop_blue": variant.may_drop_blue,
                "agents": [key for key, agent in agents.items() if name in agent.variants],
            }
            for name, variant in VARIANTS.items()
        }
        peeking = [name for name, agent in agents.items() if agent.sees_hidden_cards]
        return {"variants": variants, "sees_hidden_cards": peeking, **self.start}

    def open_table(self, body: Body) -> Any:
        asked = _NewTable.parse(body)
        with self.lock:
            if len(self.seats) >= self.max_tables:
                self._make_room()
            self.opened += 1
            # A download tells a finished match's seed, from which no other can be worked out.
            seed = derive(self.seed, "table", self.opened)
            agents = [self.agent(name, derive(seed, at)) for at, name in enumerate(asked.opponents)]
            key = secrets.token_urlsafe(16)
            self.seats[key] = _Seat(Table(Match(asked.rules, asked.rounds, seed), agents))
        return {"table": key, **self.show(key)}

    def _make_room(self) -> None:
        for key, seat in sorted(self.seats.items(), key=lambda item: item[1].used):
            if seat.table.match.is_over or time.monotonic() - seat.used > IDLE_SECONDS:
                del self.seats[key]
                return
        raise HTTPException(429, f"all {self.max_tables} tables are in use")

    def show(self, key: str) -> Any:
        if key not in self.seats:  # no fault: a page may be reloaded after a restart
            return {"frames": []}
        with self.table(key) as table:
            return _frames(table)

    def leave(self, key: str) -> Any:
        with self.lock:
            return {"left": self.seats.pop(key, None) is not None}

    def move(self, key: str, body: Body) -> Any:
        with self.table(key) as table:
            table.play([_Move.parse(body).action])
            return _frames(table)

    def next_round(self, key: str) -> Any:
        with self.table(key) as table:
            table.match.next_round()
            return _frames(table)

    def hint(self, key: str) -> Any:
        with self.table(key) as table:
            return {"action": table.hint()}

    def record(self, key: str) -> Response:
        with self.table(key) as table:
            if not table.game.is_over:
                raise HTTPException(409, "the record shows every hand, so it comes after the round")
            # Until the match is over, its seed would tell the deals to come.
            record = table.record() if table.match.is_over else Record(table.game, table.names)
            saved_as = {"content-disposition": 'attachment; filename="elfer-raus.json"'}
            return Response(record.to_json(), media_type="application/json", headers=saved_as)

    def replay(self, body: Body) -> Any:
        asked = _Replay.parse(body)
        try:
            record = Record.from_json(decode(base64.b64decode(asked.record, validate=True)))
        except binascii.Error:
            raise ElferError("the record must be sent as base64") from None
        game, rounds = record.round(asked.round), len(record.games)
        views = (view_of(position, asked.seat, record.names) for position in game.positions())
        able = [n for n, make in self.makers.items() if _can_play(make(seed=0), game.rules)]
        name = asked.agent or next(iter(able), None)
        return {
            "frames": [_as_json(view, game.rules.players) for view in views],
            "opinions": opinions(self.agent(name, 0), record.games[: asked.round], asked.seat)
            if name
            else [],
            "agent": name,
            "agents": able,
            "round": asked.round or rounds,
            "rounds": rounds,
        }


def _can_play(agent: Agent, rules: Rules) -> bool:
    try:
        agent.check_rules(rules)
    except ElferError:
        return False
    return True


def create_app(
    agents: Sequence[AgentLike] = DEFAULT_AGENTS,
    *,
    rules: Rules | None = None,
    rounds: int = 1,
    record: Record | None = None,
    seat: int | None = None,
    round_number: int | None = None,
    seed: int | None = None,
    hosts: Sequence[str] = (),
    max_tables: int = MAX_TABLES,
) -> FastAPI:
    """The app. `rules` and `rounds` fill in the first screen; a `record` opens in the viewer."""
    start = {
        "rules": vars(rules or Rules()),
        "own_deck": {k: getattr(rules, k) for k in decks.OPTIONS}
        if rules and rules.own_deck
        else None,
        "rounds": rounds,
        "seat": seat,
        "round": round_number,
        "record": record and base64.b64encode(record.to_json().encode(errors="replace")).decode(),
    }
    server = _Server(agents, start, seed, max_tables)
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, hosts=["127.0.0.1", "localhost", "::1", *hosts])
    app.get("/api/options")(server.options)
    app.post("/api/tables")(server.open_table)
    app.get("/api/tables/{key}")(server.show)
    app.delete("/api/tables/{key}")(server.leave)
    app.post("/api/tables/{key}/moves")(server.move)
    app.post("/api/tables/{key}/rounds")(server.next_round)
    app.get("/api/tables/{key}/hint")(server.hint)
    app.get("/api/tables/{key}/record")(server.record)
    app.post("/api/replay")(server.replay)
    app.exception_handler(ElferError)(lambda _, error: _refusal(400, str(error)))
    app.exception_handler(HTTPException)(lambda _, error: _refusal(error.status_code, error.detail))
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it down as plain text
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


def _refusal(status: int, reason: str) -> JSONResponse:
    return JSONResponse({"error": reason.encode(errors="replace").decode()}, status)


def serve(app: FastAPI, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `on_ready` gets the address; port 0 takes any free one."""
    is_v6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET
        )
    except OSError as error:
        raise ElferError(
            f"cannot listen on {host}:{port} ({error.strerror}): try --port 0"
        ) from None
    with listener:
        shown = "127.0.0.1" if host == "0.0.0.0" else f"[{host}]" if is_v6 else host
        on_ready(f"http://{shown}:{listener.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
