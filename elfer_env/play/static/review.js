// The review's panel: each seat's worst moves in words, and how much of its result was luck.

import * as board from "./board.js";
import { button, el, percent } from "./dom.js";
import { t } from "./words.js";

const points = (share) => String(Math.round(100 * share));

/** With its 95% interval, unless that is too narrow to show. */
const withMargin = ({ mean, high }) => points(mean) + (high - mean < 0.005 ? "" : `\u00a0±\u00a0${points(high - mean)}`);

/** All the seats' decisions, each with its `seat` and the `place` of the frame before it. */
export const decisionsOf = (seats) => (seats ?? []).flatMap(({ seat, decisions }) => decisions.map((each) => ({ ...each, seat, place: each.move - 1 })));

function comparison(frame, { played, best, value, loss }) {
  const doing = (action) => (board.isRatefix(frame) ? t("guessing", action) : action < board.END_TURN ? t("laying", board.spokenCard(action)) : t("endingTurn"));
  return t("compared", doing(played), percent(value), doing(best), percent(value + loss));
}

/** The grade of the move that comes next. */
export function grade(frame, decision) {
  const { played, best, loss, error, mistake } = decision;
  if (mistake) return el("p.grade.thrown", {}, t("isMistake", points(loss), comparison(frame, decision)));
  return el("p.grade", {}, played === best ? t("isBest") : t("isClose", withMargin({ mean: Math.max(loss, 0), high: Math.max(loss, 0) + 1.96 * error })));
}

function luck({ result, without_luck: skill, luck: share }) {
  const ending = t(result === 1 ? "resultWon" : result ? "resultShared" : "resultLost");
  return el("p.luck", {}, `${ending} ${t("withoutLuck", withMargin(skill))} ${t(share < 0 ? "badLuck" : "goodLuck", points(Math.abs(share)))}`);
}

/** `go` shows the frame at a place. */
export function summary(frame, reviewed, go) {
  const { seat, decisions, worst, loss, without_luck: skill } = reviewed;
  const mistake = (move) => {
    const decision = decisions.find((each) => each.move === move);
    const words = [el("b", {}, t("mistakeAt", move, t(decision.mistake))), " ", comparison(frame, decision)];
    return el("li", {}, button(`mistake${move}`, words, () => go(move - 1)));
  };
  return el(
    ".summary",
    {},
    el("p", {}, el(`strong.series${seat}`, {}, board.nameTag(frame, seat), ": "), decisions.length ? t("gaveAway", withMargin(loss)) : t("noChoices")),
    worst.length ? el("ol", {}, worst.map(mistake)) : decisions.length > 0 && el("p", {}, t("noMistake")),
    skill && luck(reviewed),
  );
}
