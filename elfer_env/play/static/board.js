// Drawing a frame from the server: cards, rows, seats and moves. No rule lives here.

import { el, range } from "./dom.js";
import { t } from "./words.js";

export const END_TURN = 80;
export const DRAW = 81;

const colourOf = (id) => Math.floor(id / 20);
const numberOf = (id) => (id % 20) + 1;

export const isRatefix = (frame) => frame.rules.variant === "ratefix";
export const spokenCard = (id) => `${t(`colour${colourOf(id)}`)} ${numberOf(id)}`;

export function seatName(frame, seat) {
  const name = frame.names[seat];
  if (name === "you") return t("you");
  return name === `player ${seat}` ? t("player", seat) : name.replace("sees every hand", t("peeks"));
}

export function actionLabel(frame, action) {
  if (isRatefix(frame)) return String(action);
  return action === END_TURN ? t("endTurn") : action === DRAW ? t("draw") : spokenCard(action);
}

/** The action as the server reads it. */
export function actionName(frame, action) {
  if (isRatefix(frame)) return String(action);
  return action === END_TURN ? "end" : action === DRAW ? "draw" : "RYGB"[colourOf(action)] + numberOf(action);
}

export function card(id, selector = "span", attributes = { role: "img" }) {
  const face = [el("b", {}, String(numberOf(id))), el("i.symbol")];
  return el(`${selector}.card.colour${colourOf(id)}`, { "aria-label": spokenCard(id), ...attributes }, face);
}

export function rows(frame) {
  const colours = [...new Set(frame.deck.map(colourOf))];
  const length = frame.deck.length / colours.length;
  const place = (id) => {
    if (frame.table.includes(id)) return card(id, frame.last_laid.includes(id) ? "span.fresh" : "span");
    const selector = `span.slot.colour${colourOf(id)}`;
    if (!frame.fits.includes(id)) return el(selector);
    return el(`${selector}.open`, { "aria-hidden": "true" }, el("b", {}, String(numberOf(id))), el("i.symbol"));
  };
  const row = (colour) => el(".row", {}, frame.deck.filter((id) => colourOf(id) === colour).map(place));
  return el(`section.rows.${length > 12 ? "long" : "short"}`, { vars: { length } }, colours.map(row));
}

export function score(frame, seat) {
  if (isRatefix(frame)) return t("won", frame.won[seat]);
  if (frame.penalties.length) return t("penalty", frame.penalties[seat]);
  return countOf(frame.hand_sizes[seat]);
}

const countOf = (count) => (count === 1 ? t("card") : t("cards", count));

export function seatTile(frame, seat) {
  const active = frame.winners.length ? frame.winners.includes(seat) : frame.turn === seat;
  const hand = frame.hands[seat];
  const cards = hand
    ? el(".shown", {}, hand.map((id) => card(id, frame.fits.includes(id) ? "span.fits" : "span")))
    : el(".backs", {}, range(frame.hand_sizes[seat]).map(() => el("i")));
  const mark = active ? (frame.winners.length ? "★ " : "▸ ") : "";
  const title = [el("strong", {}, mark, seatName(frame, seat)), el("span", {}, score(frame, seat))];
  return el(`.seat.${active ? "active" : ""}`, {}, el("p", {}, title), cards);
}

export function pile(frame) {
  const [label, count] = isRatefix(frame) ? ["tricksLeft", frame.hand_sizes[0]] : ["pile", frame.pile_size];
  return el(".pile", {}, el(`b.${count ? "" : "empty"}`, {}, String(count)), el("span", {}, t(label)));
}

/** A move as text and cards. */
export function told(frame, index) {
  const move = frame.moves.at(index);
  if (isRatefix(frame)) return [move.action === null ? t("sealed") : t("guessed", move.action)];
  const laid = move.laid === null ? [] : [t(move.action === DRAW ? "andLaid" : "laid"), card(move.laid)];
  if (move.action === DRAW) {
    const kept = move.kept.filter((id) => id !== null).map((id) => card(id));
    return [t("drew", countOf(move.kept.length + laid.length / 2)), ...kept, ...laid];
  }
  if (move.action !== END_TURN) return laid;
  return [t(frame.moves.at(index - 1)?.player === move.player ? "ended" : "passed")];
}

export function lastMoves(frame, most) {
  const lines = [];
  // The oldest move that was sent may only be there to tell a pass from the end of a turn.
  const known = frame.moves.length - (frame.move_count > frame.moves.length);
  for (let index = -1; index >= -known; index--) {
    const move = frame.moves.at(index);
    if (move.cards?.length) {
      const total = move.cards.reduce((sum, id) => sum + numberOf(id), 0);
      lines.push(el("li", {}, move.cards.map((id) => card(id)), t("trick", total, seatName(frame, move.taker))));
    }
    const parts = told(frame, index);
    if (parts[0] === t("ended") || parts[0] === t("sealed")) continue;
    lines.push(el("li", {}, el("strong", {}, `${seatName(frame, move.player)}:`), parts.map((part) => el("span", {}, part))));
  }
  return el("section.panel.moves", {}, el("h2", {}, t("lastMoves")), el("ul", {}, lines.slice(0, most)));
}
