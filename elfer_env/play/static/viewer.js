// Stepping through a record, with an agent's opinion of each decision.

import * as board from "./board.js";
import { api, button, el, menu, range, show } from "./dom.js";
import { t } from "./words.js";

const DASHES = ["", "7 4", "2 4", "12 4 2 4", "14 6", "4 9"];
const percent = (share) => `${Math.round(100 * share)}%`;

export class Viewer {
  constructor(app, asked, game) {
    Object.assign(this, { app, asked, game, index: 0 });
  }

  async load(changes = {}) {
    const asked = { ...this.asked, ...changes };
    this.replay = await api("replay", "POST", asked);
    this.asked = asked;
    if ("round" in changes) this.index = 0;
    return this;
  }

  go(index) {
    this.index = Math.max(0, Math.min(index, this.replay.frames.length - 1));
    this.draw();
  }

  key(key) {
    const target = { arrowleft: this.index - 1, arrowright: this.index + 1, home: 0, end: Infinity }[key];
    if (target !== undefined) this.go(target);
  }

  differences() {
    return this.replay.opinions.flatMap((opinion, index) => (opinion?.differs ? [index] : []));
  }

  settings(frame) {
    const { agents, agent, round, rounds } = this.replay;
    const change = (key) => async (value) => (await this.load({ [key]: value })).draw();
    const seats = range(frame.rules.players).map((seat) => [seat, board.seatName(frame, seat)]);
    const marked = (name) => (this.app.options.sees_hidden_cards.includes(name) ? `${name} (${t("peeks")})` : name);
    return el(
      ".fields",
      {},
      menu("seat", t("view"), [[null, t("allHands")], ...seats], frame.seat, change("seat")),
      menu("agent", t("analyst"), agents.map((name) => [name, marked(name)]), agent, change("agent")),
      rounds > 1 && menu("round", t("round"), range(rounds).map((r) => [r + 1, String(r + 1)]), round, change("round")),
    );
  }

  stepper(frame) {
    const { index } = this;
    const last = this.replay.frames.length - 1;
    const step = (id, sign, target) => button(id, sign, () => this.go(target), { "aria-label": t(id), title: t(id) });
    const ahead = this.differences().find((at) => at > index) ?? this.differences()[0];
    const move = frame.moves.at(-1);
    const told = move ? [`${board.seatName(frame, move.player)}:`, ...board.told(frame, -1)] : [];
    return el(
      "section.panel.bar",
      {},
      board.pile(frame),
      el("p.status", {}, el("strong", { id: "position" }, t("moveOf", index, last)), el("span.told", {}, told.map((part) => el("span", {}, part)))),
      el(
        ".buttons",
        {},
        [step("first", "«", 0), step("previous", "‹", index - 1), step("next", "›", index + 1), step("last", "»", last)],
        button("difference", t("nextDifference"), () => this.go(ahead), { disabled: ahead === undefined }),
      ),
    );
  }

  opinion(frame) {
    const opinion = this.replay.opinions[this.index];
    if (!opinion) return el("section.panel", {}, el("h2", {}, this.replay.agent ?? ""), el("p", {}, t("noOpinion")));
    const line = ([action, chance]) =>
      el(
        "li",
        {},
        el("span", {}, board.actionLabel(frame, action)),
        el("i.meter", { vars: { share: percent(chance) } }),
        el("b", {}, percent(chance)),
        el("em", {}, action === opinion.played ? t("played") : ""),
      );
    return el(
      "section.panel",
      {},
      el("h2", {}, t("nextMove", board.seatName(frame, opinion.player))),
      el("ul.chances", {}, opinion.chances.map(line)),
      opinion.differs && el("p.differs", {}, "▼ ", t("differs", board.actionLabel(frame, opinion.choice))),
    );
  }

  plot(frame) {
    const { frames, opinions } = this.replay;
    const last = Math.max(frames.length - 1, 1);
    const [x, y] = [(index) => 4 + (492 * index) / last, (chance) => 144 - 128 * chance];
    const series = range(frame.rules.players)
      .map((seat) => [seat, opinions.flatMap((o, index) => (o?.player === seat && o.win_chance !== null ? [[index, o.win_chance]] : []))])
      .filter(([, points]) => points.length);
    const stroke = (seat) => ({ class: `series${seat}`, "stroke-dasharray": DASHES[seat] || false });
    const { winners } = frames.at(-1);
    const line = ([seat, points]) => {
      const ending = winners.length ? [[last, winners.includes(seat) / winners.length]] : [];
      return el("polyline", { ...stroke(seat), points: [...points, ...ending].map(([i, c]) => `${x(i)},${y(c)}`).join(" ") });
    };
    const jump = (event) => {
      const box = event.currentTarget.getBoundingClientRect();
      this.go(Math.round(((event.clientX - box.left) / box.width) * last));
    };
    const chart = el(
      "svg",
      { viewBox: "0 0 500 150", preserveAspectRatio: "none", role: "img", "aria-label": t("chance"), onclick: jump },
      [0, 0.5, 1].map((level) => el("line.grid", { x1: 0, x2: 500, y1: y(level), y2: y(level) })),
      series.map(line),
      this.differences().map((index) => el("path.mark", { d: `M${x(index) - 4} 2h8l-4 9z` })),
      el("line.now", { x1: x(this.index), x2: x(this.index), y1: 12, y2: 150 }),
    );
    const key = ([seat, points]) => {
      const now = points.findLast(([index]) => index <= this.index);
      const sample = el("svg", { viewBox: "0 0 28 4" }, el("polyline", { ...stroke(seat), points: "0,2 28,2" }));
      return el("span", {}, sample, board.seatName(frame, seat), now && el("b", {}, percent(now[1])));
    };
    return el(
      "section.panel.plot",
      {},
      el("h2", {}, t("chance")),
      el(".chart", {}, el(".axis", {}, ["100%", "50%", "0%"].map((label) => el("span", {}, label))), chart),
      el("p.legend", {}, series.length ? series.map(key) : el("span", {}, t("noChance")), el("span.differs", {}, t("marks"))),
    );
  }

  draw() {
    const frame = this.replay.frames[this.index];
    const back = this.game && button("back", t("back"), () => this.app.open(this.game));
    show(
      "viewer",
      el(".bar", {}, this.settings(frame), back),
      board.rows(frame),
      this.stepper(frame),
      el(".columns", {}, this.opinion(frame), this.plot(frame)),
      el("section.seats", {}, range(frame.rules.players).map((seat) => board.seatTile(frame, seat))),
    );
  }
}
