// The table during play. The server sends a frame for each move, and they are shown at a pace.

import * as board from "./board.js";
import { DRAW, END_TURN } from "./board.js";
import { api, button, el, range, show, speak } from "./dom.js";
import { PACES } from "./setup.js";
import { t } from "./words.js";

export class Game {
  constructor(app, key) {
    this.app = app;
    this.path = `tables/${key}`;
  }

  get isUnderWay() {
    return !this.frame.match.winners.length;
  }

  async play(frames) {
    for (const frame of frames) {
      const before = this.frame;
      const isOpponents = frame !== frames[0];
      const isQuiet = frame.moves.at(-1)?.action === END_TURN && frame.moves.at(-2)?.player === before?.turn;
      const pause = isOpponents ? PACES[localStorage.pace ?? "normal"] / (isQuiet || board.isRatefix(frame) ? 3 : 1) : 0;
      if (pause) await new Promise((done) => setTimeout(done, pause));
      if (this.app.screen !== this) return;
      Object.assign(this, { frame, notice: null, hinted: null });
      this.draw();
      this.announce();
    }
    const first = document.querySelector("#next, #review, #guess") ?? document.querySelector(".hand .fits, #other:enabled");
    first?.focus({ preventScroll: true });
  }

  announce() {
    const { frame } = this;
    const words = (part) => part.getAttribute?.("aria-label") ?? part;
    const last = frame.moves.length ? [board.seatName(frame, frame.moves.at(-1).player), ...board.told(frame, -1).map(words)] : [];
    speak([...last, frame.legal.length || frame.winners.length ? this.prompt() : ""].join(" "));
  }

  async send(route, body) {
    if (this.busy) return;
    this.busy = true;
    const answer = await api(`${this.path}/${route}`, "POST", body).finally(() => (this.busy = false));
    await this.play(answer.frames);
  }

  move(action) {
    const { frame } = this;
    if (frame.legal.includes(action)) return this.send("moves", { action: board.actionName(frame, action) });
    if (frame.legal.length && action < END_TURN) this.tell(t("noFit", board.spokenCard(action)));
  }

  async hint() {
    const { frame } = this;
    if (!frame.legal.length) return;
    const { action } = await api(`${this.path}/hint`);
    if (frame !== this.frame) return;
    this.hinted = action;
    this.tell(t("hinted", board.actionLabel(frame, action)));
  }

  tell(notice) {
    this.notice = notice;
    this.draw();
    speak(notice);
  }

  key(key) {
    if (board.isRatefix(this.frame)) return key === "h" && this.hint();
    const cards = [...document.querySelectorAll(".hand .fits, #other:enabled")];
    const step = { arrowleft: -1, arrowright: 1 }[key];
    if (step) cards.at((cards.indexOf(document.activeElement) + step) % cards.length)?.focus();
    else if (/^[1-9]$/.test(key)) document.querySelectorAll(".hand .fits")[key - 1]?.click();
    else if (key === "e" || key === "d") this.move(key === "e" ? END_TURN : DRAW);
    else if (key === "h") this.hint();
  }

  prompt() {
    const { frame } = this;
    const { legal, seat, match } = frame;
    const verdict = (winners, mine, theirs) =>
      winners.length === 1 && winners[0] === seat ? t(mine) : t(theirs, winners.map((each) => board.seatName(frame, each)).join(", "));
    if (match.rounds > 1 && match.winners.length) return verdict(match.winners, "youWinMatch", "matchGoes");
    if (frame.winners.length) return verdict(frame.winners, "youWin", "roundGoes");
    if (!legal.length) return t("waiting", board.seatName(frame, frame.turn));
    if (board.isRatefix(frame)) return t("mustGuess", frame.rules.players);
    if (legal.includes(DRAW)) return t("mustDraw");
    if (!legal.includes(END_TURN)) return t("mustLay");
    return t(legal.length > 1 ? "mayLay" : this.mustPass() ? "mustPass" : "mustEnd");
  }

  mustPass() {
    return this.frame.legal.includes(END_TURN) && this.frame.moves.at(-1)?.player !== this.frame.seat;
  }

  hand() {
    const { frame } = this;
    const cards = frame.hands[frame.seat].map((id) => {
      const place = frame.legal.indexOf(id);
      const selector = `button.${place < 0 ? "" : "fits"}.${id === this.hinted ? "hinted" : ""}`;
      const attributes = { id: `card${id}`, "aria-disabled": String(place < 0), "data-key": place >= 0 && place < 9 && place + 1 };
      return board.card(id, selector, { ...attributes, onclick: () => this.move(id) });
    });
    return el(`.hand.${frame.legal.length ? "on-turn" : ""}`, { role: "group", "aria-label": t("hand") }, cards);
  }

  controls() {
    const { frame } = this;
    const { legal } = frame;
    if (frame.winners.length) {
      const record = `api/${this.path}/record`;
      return [
        this.isUnderWay && button("next", t("nextRound"), () => this.send("rounds"), { class: "primary" }),
        button("review", t("review"), async () => this.app.review(await (await fetch(record)).blob(), this)),
        el("a.button", { id: "download", href: record, download: true }, t("download")),
      ];
    }
    const hint = button("hint", t("hint"), () => this.hint(), { disabled: !legal.length });
    if (board.isRatefix(frame)) {
      const bounds = { min: legal[0], max: legal.at(-1), value: this.hinted, disabled: !legal.length };
      const field = el("input", { id: "guess", type: "number", required: true, "aria-label": t("guess"), ...bounds });
      const submit = (event) => {
        event.preventDefault();
        this.move(field.valueAsNumber);
      };
      return [el("form", { onsubmit: submit }, field, el("button.primary", { disabled: !legal.length }, t("guess"))), hint];
    }
    const other = legal.includes(DRAW) ? DRAW : END_TURN;
    const label = other === DRAW ? t("draw") : t(this.mustPass() ? "pass" : "endTurn");
    return [button("other", label, () => this.move(other), { class: "primary", disabled: !legal.includes(other) }), hint];
  }

  sheet() {
    const { frame } = this;
    const { sheet, totals, round, rounds } = frame.match;
    const line = (seat) =>
      el("tr", {}, el("th", { scope: "row" }, board.seatName(frame, seat)), sheet.map((row) => el("td", {}, String(row[seat]))), el("td.total", {}, String(totals[seat])));
    const head = el("tr", {}, el("th", {}, t("round")), sheet.map((_, index) => el("td", {}, String(index + 1))), el("td.total", {}, t("total")));
    const title = `${t(board.isRatefix(frame) ? "notTaken" : "penalties")} · ${t("roundOf", round, rounds)}`;
    return el("section.panel.sheet", {}, el("h2", {}, title), el("table", {}, el("thead", {}, head), el("tbody", {}, range(frame.rules.players).map(line))));
  }

  draw() {
    const { frame } = this;
    const { players } = frame.rules;
    const others = range(players - 1).map((steps) => board.seatTile(frame, (frame.seat + steps + 1) % players));
    const status = el(`p.status.${frame.winners.length ? "over" : ""}`, {}, el("strong", {}, this.notice ?? this.prompt()), el("span", {}, board.score(frame, frame.seat)));
    const hasHand = !board.isRatefix(frame);
    show(
      "game",
      el("section.seats", {}, others),
      board.rows(frame),
      el(`section.panel.own.${frame.legal.length ? "active" : ""}`, {}, el(".bar", {}, board.pile(frame), status, el(".buttons", {}, this.controls())), hasHand && this.hand(), hasHand && el("p.keys", {}, t("keys"))),
      el(".columns", {}, board.lastMoves(frame, players + 1), this.sheet()),
    );
  }
}
