// Stepping through a record, with an agent's opinion of each decision.

import { api, explained } from "./api.js";
import * as board from "./board.js";
import { button, el, menu, range, show, warn } from "./dom.js";
import { percent, plot } from "./plot.js";
import { scoreSheet, verdict } from "./scores.js";
import { t } from "./words.js";

export class Viewer {
  /** `place` is all that a reload needs: the record's key and name, the choices, and the move. */
  constructor(app, place) {
    Object.assign(this, { app, place: { seat: null, index: 0, ...place } });
  }

  /** Each choice drops the answers that are still on their way. */
  async request(opinions) {
    this.pending?.abort();
    const { signal } = (this.pending = new AbortController());
    const { key, seat, round, agent } = this.place;
    try {
      const answer = await api("replay", "POST", { key, seat, round, agent, opinions }, signal);
      return signal.aborted ? null : answer;
    } catch (error) {
      if (signal.aborted) return null;
      throw error;
    }
  }

  async fetchFrames() {
    const replay = await this.request(false);
    if (!replay) return false;
    Object.assign(this.place, { agent: replay.agent, round: replay.round, index: Math.min(this.place.index, replay.frames.length - 1) });
    Object.assign(this, { replay, opinions: null, failure: null });
    return true;
  }

  async advise() {
    try {
      const answer = await this.request(true);
      if (!answer) return;
      this.opinions = answer.opinions;
    } catch (error) {
      this.failure = error;
    }
    this.draw();
  }

  async choose(changes) {
    Object.assign(this.place, changes, "round" in changes && { index: 0 });
    Object.assign(this, { opinions: null, failure: null });
    this.draw();
    try {
      if (!(await this.fetchFrames())) return;
    } catch (error) {
      this.failure = error;
      this.draw();
      return warn(...explained(error, this.place.name));
    }
    warn();
    this.draw();
    await this.advise();
  }

  get last() {
    return this.replay.frames.length - 1;
  }

  go(index) {
    if (this.replay.round !== this.place.round) return;
    this.place.index = Math.max(0, Math.min(index, this.last));
    this.draw();
  }

  /** True if the key was ours. It is, in a menu too, which keeps the up and down keys. */
  key(key) {
    const { index } = this.place;
    const target = { arrowleft: index - 1, arrowright: index + 1, home: 0, end: Infinity }[key];
    if (target !== undefined) this.go(target);
    return target !== undefined;
  }

  get marks() {
    const differences = (this.opinions ?? []).flatMap((opinion, index) => (opinion?.differs ? [index] : []));
    return { differences, blunders: Object.keys(this.replay.thrown_away).map(Number) };
  }

  settings(frame) {
    const { agents, rounds } = this.replay;
    const { name, seat, agent, round, table } = this.place;
    const { named, sees_hidden_cards: peeking } = this.app.options;
    const change = (key) => (value) => this.choose({ [key]: value });
    const seats = range(frame.rules.players).map((each) => [each, board.seatName(frame, each)]);
    const marked = (each) => (peeking.includes(each) ? `${each} (${t("peeks")})` : each);
    const unable = [...new Set(named)].filter((each) => !agents.includes(each));
    const fields = el(
      ".fields",
      {},
      menu("seat", t("view"), [[null, t("allHands")], ...seats], seat, change("seat")),
      menu("agent", t("analyst"), agents.map((each) => [each, marked(each)]), agent, change("agent")),
      rounds > 1 && menu("round", t("round"), range(rounds).map((r) => [r + 1, String(r + 1)]), round, change("round")),
    );
    const about = el("p.about", {}, el("strong", {}, name), el("span", {}, board.rulesLine(frame)), unable.map((each) => el("span.differs", {}, t("cannotPlay", each))));
    return el(".bar", {}, about, fields, table && button("back", t("back"), () => this.app.sit(table)));
  }

  /** Why the record's round stops, and where that leaves the match. */
  ending(frame) {
    const { forfeited, match, round, rounds } = this.replay;
    const lines = [
      forfeited !== null && t("forfeited", board.seatName(frame, forfeited)),
      frame.winners.length ? verdict(frame, frame.winners, "Round") : t("unfinished"),
      match?.rounds > 1 && round === rounds && (match.winners.length ? verdict(frame, match.winners, "Match") : t("matchUnfinished", rounds, match.rounds)),
    ];
    return el("p.ending", {}, lines.filter(Boolean).join(" "));
  }

  stepper(frame) {
    const { index } = this.place;
    const step = (id, sign, target) => button(id, sign, () => this.go(target), { "aria-label": t(id), title: t(id) });
    const marks = Object.values(this.marks).flat().sort((a, b) => a - b);
    const ahead = marks.find((at) => at > index) ?? marks[0];
    const move = frame.moves.at(-1);
    const told = move ? [`${board.seatName(frame, move.player)}:`, ...board.told(frame, -1)] : [];
    const shown = frame.hands[frame.turn] ? frame.turn : frame.seat;
    const buttons = el(
      ".buttons.steps",
      {},
      [step("first", "«", 0), step("previous", "‹", index - 1), step("next", "›", index + 1), step("last", "»", this.last)],
      button("difference", t("nextMark"), () => this.go(ahead), { disabled: ahead === undefined }),
    );
    const status = el("p.status", {}, el("strong", { id: "position" }, t("moveOf", index, this.last)), el("span.told", {}, told.map((part) => el("span", {}, part))));
    return el(
      "section.panel.stepper",
      {},
      el(".bar", {}, buttons, board.pile(frame), status),
      index === this.last && this.ending(frame),
      board.isRatefix(frame) ? el("ul.moves", {}, board.lastTrick(frame)) : board.openHand(frame, shown),
    );
  }

  advice(frame) {
    const { agent, index } = this.place;
    const opinion = this.opinions?.[index];
    if (this.failure) return el("p.differs", { role: "alert" }, explained(this.failure, this.place.name));
    if (!this.opinions) return el("p.working", { role: "status" }, t("working", agent ?? ""));
    if (!opinion) return el("p", {}, t("noOpinion"));
    const label = (action) => board.actionLabel(frame, action);
    const line = ([action, chance]) =>
      el("li", {}, el("span", {}, label(action)), el("i.meter", { vars: { share: percent(chance) } }), el("b", {}, percent(chance)), el("em", {}, action === opinion.played ? t("played") : ""));
    return [
      el("p", {}, t("nextMove", board.seatName(frame, opinion.player), label(opinion.played))),
      opinion.stated ? el("ul.chances", {}, opinion.chances.map(line)) : el("p.choice", {}, t("oneChoice", label(opinion.choice))),
      opinion.differs && el("p.differs", {}, "▼ ", t("differs", label(opinion.choice))),
    ];
  }

  solver(frame) {
    const { index } = this.place;
    const winning = this.replay.thrown_away[index]?.map((action) => board.actionLabel(frame, action));
    if (winning) return el("p.thrown", {}, "✕ ", t("thrownAway", winning.join(", ")));
    return this.replay.unsolved.includes(index) && el("p", {}, t("unsolved"));
  }

  draw() {
    if (this.app.screen !== this) return;
    const { place, replay, opinions, marks } = this;
    sessionStorage.viewer = JSON.stringify(place);
    const frame = replay.frames[place.index];
    const advice = el("section.panel.advice", { "aria-busy": String(!opinions && !this.failure) }, el("h2", {}, place.agent), this.advice(frame));
    // Until the chosen view has come, the old one might show hands that are to be hidden.
    if (frame.seat !== place.seat || replay.round !== place.round) return show("viewer", this.settings(frame), advice);
    advice.append(this.solver(frame) || "");
    show(
      "viewer",
      this.settings(frame),
      board.rows(frame),
      this.stepper(frame),
      el(".columns", {}, advice, plot({ frames: replay.frames, opinions, marks, index: place.index, go: (index) => this.go(index) })),
      el("section.seats", {}, range(frame.rules.players).map((seat) => board.seatTile(frame, seat))),
      replay.match?.rounds > 1 && replay.round === replay.rounds && place.index === this.last && scoreSheet(frame, replay.match),
    );
  }
}
