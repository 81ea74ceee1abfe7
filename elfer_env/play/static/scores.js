// Who has won, and the score sheet.

import * as board from "./board.js";
import { el, range } from "./dom.js";
import { t } from "./words.js";

/** `what` is "Round" or "Match". */
export function verdict(frame, winners, what) {
  if (winners.length === 1 && frame.names[winners[0]] === "you") return t(`youWin${what}`);
  return t(`${winners.length > 1 ? "shared" : "won"}${what}`, winners.map((seat) => board.seatName(frame, seat, "toYou")).join(", "));
}

export function scoreSheet(frame, { sheet, totals, round, rounds }, footer) {
  const cells = (name, values, total) => [name, values.map((value) => el("td", {}, String(value))), el("td.total", {}, String(total))];
  const line = (seat) => el("tr", {}, cells(el("th", { scope: "row" }, board.seatName(frame, seat)), sheet.map((row) => row[seat]), totals[seat]));
  const head = el("tr", {}, cells(el("th", {}, t("playerColumn")), sheet.map((_, index) => `${index + 1}.`), t("total")));
  const title = `${t(board.isRatefix(frame) ? "notTaken" : "penalties")} · ${t("roundOf", round, rounds)}`;
  const table = el(`table.${sheet.length > 3 ? "many" : ""}`, {}, el("thead", {}, head), el("tbody", {}, range(frame.rules.players).map(line)));
  return el("section.panel.sheet", {}, el("h2", {}, title), table, board.isRatefix(frame) && el("p.note", {}, t("notTakenNote")), footer);
}
