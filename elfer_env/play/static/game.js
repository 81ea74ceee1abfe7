// The table during play. The server sends a frame for each move, and they are shown at a pace.

import { api, explained, fetchFile, RETRY_MS } from "./api.js";
import * as board from "./board.js";
import { DRAW, END_TURN } from "./board.js";
import { button, el, range, show, sleep, speak, warn } from "./dom.js";
import { hasSeen, usesKeys } from "./input.js";
import { scoreSheet, verdict } from "./scores.js";
import { PACES } from "./setup.js";
import { t } from "./words.js";

const PATIENCE_MS = 15000;

const placeOf = (frame) => `${frame.match.round}.${frame.move_count}`;
const awaitsOpponent = (frame) => !frame.legal.length && !frame.winners.length;

export class Game {
  constructor(app, table, frame) {
    Object.assign(this, { app, table, frame, places: [], path: `tables/${table}`, busy: false });
  }

  get isShown() {
    return this.app.screen === this;
  }

  /** Shows the frame. Then it asks for one opponent's turn at a time, to say who is thinking. */
  async play(first) {
    this.showFrame(first);
    this.busy = true;
    try {
      while (this.isShown && awaitsOpponent(this.frame)) {
        const { frames } = await api(`${this.path}?turns=1`);
        if (!frames.length) return this.isShown && (await this.app.lose());
        if (this.isShown && placeOf(frames[0]) !== placeOf(this.frame)) warn(t("movedOn"));
        for (const frame of frames.filter((each) => placeOf(each) !== placeOf(this.frame))) {
          await this.pauseBefore(frame);
          this.showFrame(frame);
        }
      }
    } catch (error) {
      this.failed(error);
    } finally {
      this.busy = false;
    }
  }

  /** The time that the opponent took counts, so the pace does not tell whether it had a choice. */
  pauseBefore(frame) {
    const isQuiet = frame.moves.at(-1)?.action === END_TURN && frame.moves.at(-2)?.player === this.frame.turn;
    const pause = PACES[localStorage.pace ?? "normal"] / (isQuiet || board.isRatefix(frame) ? 3 : 1);
    return pause && sleep(this.drawnAt + pause - performance.now());
  }

  showFrame(frame) {
    if (!this.isShown) return;
    // A laid card leaves a gap until the turn is over, so that no other slides under the pointer.
    const goesOn = this.frame.legal.length && frame.legal.length && frame.move_count === this.frame.move_count + 1;
    const places = [...new Set([...(goesOn ? this.places : []), ...(frame.hands[frame.seat] ?? [])])].sort((a, b) => a - b);
    Object.assign(this, { frame, places, notice: null, hinted: null, drawnAt: performance.now() });
    this.draw();
    this.announce();
    if (document.activeElement.closest("nav, dialog")) return;
    if (document.activeElement.matches("button")) document.activeElement.blur();
    const next = usesKeys() && (document.querySelector("#next, .own #review") ?? document.querySelector(".hand .fits, #other:enabled"));
    (next || document.getElementById("guess"))?.focus({ preventScroll: !next });
  }

  announce() {
    const { frame } = this;
    const words = (part) => part.getAttribute?.("aria-label") ?? part;
    const last = frame.moves.length ? [board.seatName(frame, frame.moves.at(-1).player), ...board.told(frame, -1).map(words)] : [];
    speak([...last, frame.legal.length || frame.winners.length ? this.prompt() : ""].join(" "));
  }

  /** One request at a time, for the position on the screen alone. After a failure the table is fetched again. */
  async ask(route, method, body) {
    if (this.busy) return null;
    this.busy = true;
    try {
      const answer = await api(`${this.path}/${route}?seen=${placeOf(this.frame)}&turns=0`, method, body, AbortSignal.timeout(PATIENCE_MS));
      warn();
      return answer;
    } catch (error) {
      warn(...explained(error));
      this.fetchAgain(error);
      return null;
    } finally {
      this.busy = false;
    }
  }

  /** `cause` is the failure that this follows, if any. */
  async fetchAgain(cause) {
    const { frame: before } = this;
    try {
      const frame = await this.app.frameOf(this.table);
      if (!this.isShown || this.busy || this.frame !== before) return;
      if (!frame) return await this.app.lose();
      const hasMoved = placeOf(frame) !== placeOf(before);
      if (cause?.code === "noAnswer") warn(hasMoved ? t("caughtUp") : !awaitsOpponent(frame) && t("notPlayed"));
      else if (!cause && hasMoved) warn(t("movedOn"));
      if (hasMoved || awaitsOpponent(frame)) this.play(frame);
    } catch (error) {
      this.failed(error, cause);
    }
  }

  failed(error, cause = error) {
    if (!this.isShown) return;
    warn(...explained(error));
    clearTimeout(this.retry);
    if (error.code === "noAnswer") this.retry = setTimeout(() => this.fetchAgain(cause), RETRY_MS);
  }

  /** Another tab may have played on. */
  catchUp() {
    if (!this.busy) this.fetchAgain();
  }

  async send(route, body) {
    const answer = hasSeen(this.drawnAt) && (await this.ask(route, "POST", body));
    if (!answer || !this.isShown) return;
    if (document.activeElement.closest("nav")) document.activeElement.blur(); // the player is back at the table
    document.querySelector(".own form")?.reset();
    this.play(answer.frames[0]);
  }

  move(action) {
    const { frame } = this;
    if (frame.legal.includes(action)) return this.send("moves", { action: board.actionName(frame, action) });
    if (!frame.winners.length && action < END_TURN) this.tell(() => this.whyNot(action));
  }

  whyNot(id) {
    const { frame } = this;
    if (!frame.legal.length) return t("notYourTurn", board.seatName(frame, frame.turn));
    const next = frame.fits.filter((each) => board.colourOf(each) === board.colourOf(id));
    if (!next.length) return t("mustOpen", board.spokenCard(frame.legal[0]));
    return t("noFit", board.spokenCard(id), next.map(board.spokenCard).join(t("or")));
  }

  async hint() {
    const answer = this.frame.legal.length && (await this.ask("hint", "GET"));
    if (!answer || !this.isShown) return;
    const { action } = answer;
    this.hinted = action;
    this.tell(() => t("hinted", board.actionLabel(this.frame, action)));
    // Enter then plays the hint, and typing replaces it.
    const target = document.getElementById(board.isRatefix(this.frame) ? "guess" : action < END_TURN ? `card${action}` : "other");
    if (target.id === "guess") target.value = action;
    target.focus();
    target.select?.();
  }

  tell(notice) {
    this.notice = notice;
    this.draw();
    speak(notice());
  }

  /** True if the key was ours. */
  key(key, isHeld) {
    const targets = [...document.querySelectorAll(".hand .fits, #other:enabled, #next, .own #review, #download")];
    const guess = document.getElementById("guess");
    if (/^\d$/.test(key)) guess?.focus();
    const step = { arrowleft: -1, arrowright: 1 }[key];
    if (key === "h") isHeld || this.hint();
    else if (guess) return false;
    else if (step) targets.at((Math.max(targets.indexOf(document.activeElement), step > 0 ? -1 : 0) + step) % targets.length)?.focus();
    else if (/^[1-9]$/.test(key)) isHeld || document.querySelectorAll(".hand .fits")[key - 1]?.click();
    else if (key === "e" || key === "d") isHeld || this.move(key === "e" ? END_TURN : DRAW);
    else return false;
    return true;
  }

  get isMatchOver() {
    const { rounds, winners } = this.frame.match;
    return rounds > 1 && winners.length > 0;
  }

  prompt() {
    const { frame } = this;
    const { legal } = frame;
    if (this.isMatchOver) return verdict(frame, frame.match.winners, "Match");
    if (frame.winners.length) return verdict(frame, frame.winners, "Round");
    if (!legal.length) return t("thinking", board.seatName(frame, frame.turn));
    if (board.isRatefix(frame)) return t("mustGuess", frame.rules.players, legal[0], legal.at(-1));
    if (legal.includes(DRAW)) return t("mustDraw");
    if (!legal.includes(END_TURN)) return t("mustLay");
    return t(legal.length > 1 ? "mayLay" : board.wouldPass(frame) ? "mustPass" : "mustEnd");
  }

  hand() {
    const { frame } = this;
    const cards = this.places.map((id) => {
      if (!frame.hands[frame.seat].includes(id)) return el("span.slot");
      const place = frame.legal.indexOf(id);
      const selector = `button.${place < 0 ? "" : "fits"}.${id === this.hinted ? "hinted" : ""}`;
      const attributes = { id: `card${id}`, "aria-disabled": String(place < 0), "data-key": place >= 0 && place < 9 && place + 1 };
      return board.card(id, selector, { ...attributes, onclick: () => this.move(id) });
    });
    return el(`.hand.${frame.legal.length ? "on-turn" : ""}`, { role: "group", "aria-label": t("hand") }, cards);
  }

  async review() {
    if (!hasSeen(this.drawnAt)) return;
    await this.app.openFile(await fetchFile(`${this.path}/rounds`), this.frame.seat);
    document.querySelector(".review")?.scrollIntoView({ block: "nearest" });
  }

  /** By way of a script, since a plain link fails without a word. */
  async download(event) {
    event.preventDefault();
    const file = await fetchFile(`${this.path}/rounds`);
    warn();
    el("a", { href: URL.createObjectURL(file), download: file.name }).click();
  }

  /** For the rounds that are finished. */
  record(id) {
    const { sheet, rounds } = this.frame.match;
    const label = sheet.length === rounds ? t("download") : t("downloadSoFar", sheet.length, rounds);
    return [
      button("review", t("review"), () => this.review()),
      el("a.button", { id, href: `api/${this.path}/rounds`, download: true, onclick: (event) => void this.download(event) }, label),
    ];
  }

  controls() {
    const { frame } = this;
    const { legal } = frame;
    if (frame.winners.length) {
      const next = !frame.match.winners.length && button("next", t("nextRound"), () => this.send("rounds"), { class: "primary" });
      return [next, this.record("download")];
    }
    const hint = button("hint", t("hint"), () => this.hint(), { disabled: !legal.length });
    if (board.isRatefix(frame)) {
      const [min, max] = [legal[0], legal.at(-1)];
      const bounds = { min, max, placeholder: legal.length > 0 && `${min}–${max}` };
      const field = el("input", { id: "guess", type: "number", required: true, "aria-label": t("guess"), ...bounds });
      const submit = (event) => {
        event.preventDefault();
        const guess = event.target.guess.valueAsNumber;
        if (legal.includes(guess)) this.move(guess);
        else if (legal.length && hasSeen(this.drawnAt)) warn(t("mustGuess", frame.rules.players, min, max));
      };
      return [el("form", { onsubmit: submit, novalidate: true }, field, el("button.primary", { disabled: !legal.length }, t("guess"))), hint];
    }
    const other = legal.includes(DRAW) ? DRAW : END_TURN;
    const label = legal.includes(other) ? board.actionLabel(frame, other) : t("endTurn");
    return [button("other", label, () => this.move(other), { class: `primary ${other === this.hinted ? "hinted" : ""}`, disabled: !legal.includes(other) }), hint];
  }

  draw() {
    const { frame } = this;
    const { players } = frame.rules;
    const match = this.isMatchOver && frame.match;
    const others = range(players - 1).map((steps) => board.seatTile(frame, (frame.seat + steps + 1) % players, match));
    const own = el("span", {}, `${t("you")}: ${board.score(frame, frame.seat, match)}`);
    const status = el(`p.status.${frame.winners.length ? "over" : ""}`, {}, el("strong", {}, this.notice?.() ?? this.prompt()), own);
    const hasHand = !board.isRatefix(frame);
    const earlier = !frame.winners.length && frame.match.sheet.length > 0 && el(".buttons", {}, this.record("earlier"));
    show(
      "game",
      el("p.about", {}, board.rulesLine(frame)),
      el("section.seats", {}, others),
      board.rows(frame),
      el(`section.panel.own.${frame.legal.length ? "active" : ""}`, { "data-place": placeOf(frame) }, el(".bar", {}, board.pile(frame), status, el(".buttons", {}, this.controls())), hasHand && this.hand(), hasHand && el("p.keys", {}, t("keys"))),
      el(".columns", {}, board.lastMoves(frame), scoreSheet(frame, frame.match, earlier)),
    );
  }
}
