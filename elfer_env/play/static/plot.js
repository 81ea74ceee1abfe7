// The viewer's plot: the agent's estimates, the marked moves, and apart from both the result.

import { seatName } from "./board.js";
import { el, range } from "./dom.js";
import { t } from "./words.js";

const DASHES = ["", "7 4", "2 4", "12 4 2 4", "14 6", "4 9"];
const [WIDTH, HEIGHT, MARGIN, MARKS] = [500, 160, 6, 24];

export const percent = (share) => `${Math.round(100 * share)}%`;

/** `marks` has the places of the `differences` and the `blunders`. */
export function plot({ frames, opinions, marks, index, go }) {
  const frame = frames[index];
  const last = Math.max(frames.length - 1, 1);
  const x = (place) => MARGIN + ((WIDTH - 2 * MARGIN) * place) / last;
  const y = (chance) => HEIGHT - MARGIN - (HEIGHT - MARKS - 2 * MARGIN) * chance;
  const series = range(frame.rules.players)
    .map((seat) => [seat, (opinions ?? []).flatMap((o, place) => (o?.player === seat && o.win_chance !== null ? [[place, o.win_chance]] : []))])
    .filter(([, points]) => points.length);
  const stroke = (seat) => ({ class: `series${seat}`, "stroke-dasharray": DASHES[seat] || false });
  const line = ([seat, points]) => [
    el("polyline", { ...stroke(seat), points: points.map(([place, chance]) => `${x(place)},${y(chance)}`).join(" ") }),
    el(`path.points.series${seat}`, { d: points.map(([place, chance]) => `M${x(place)} ${y(chance)}h0`).join("") }),
  ];
  const jump = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const [across, down] = [((event.clientX - box.left) / box.width) * WIDTH, ((event.clientY - box.top) / box.height) * HEIGHT];
    const nearest = (places) => places.toSorted((a, b) => Math.abs(x(a) - across) - Math.abs(x(b) - across))[0];
    const mark = down < MARKS ? nearest(down < MARKS / 2 ? marks.differences : marks.blunders) : undefined;
    go(mark !== undefined && Math.abs(x(mark) - across) < 2 * MARGIN ? mark : nearest(range(frames.length)));
  };
  const chart = el(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": t("chance"), onclick: jump },
    [0, 0.5, 1].map((level) => el("line.grid", { x1: 0, x2: WIDTH, y1: y(level), y2: y(level) })),
    el("line.now", { x1: x(index), x2: x(index), y1: 0, y2: HEIGHT }),
    series.map(line),
    marks.differences.map((place) => el("path.mark", { d: `M${x(place) - 4} 1h8l-4 9z` })),
    marks.blunders.map((place) => el("path.blunder", { d: `M${x(place) - 4} 14l8 8m0 -8l-8 8` })),
  );
  const key = ([seat, points]) => {
    const now = points.findLast(([place]) => place <= index);
    const sample = el("svg", { viewBox: "0 0 28 4" }, el("polyline", { ...stroke(seat), points: "0,2 28,2" }));
    return el("span", {}, sample, seatName(frame, seat), now && [el("b", {}, percent(now[1])), now[0] < index && t("atMove", now[0])]);
  };
  const { winners } = frames.at(-1);
  const result = winners.length > 0 && el(".result", {}, winners.map((seat) => el(`b.series${seat}`, {}, "★")));
  return el(
    "section.panel.plot",
    {},
    el("h2", {}, t("chance")),
    el(".chart", {}, el(".axis", {}, ["100%", "50%", "0%"].map((label) => el("span", {}, label))), chart, result),
    el(
      "p.legend",
      {},
      series.map(key),
      opinions && !series.length && el("span", {}, t("noChance")),
      result && el("span", {}, t("result", winners.map((seat) => seatName(frame, seat)).join(", "))),
      marks.differences.length > 0 && el("span.differs", {}, t("marks")),
      marks.blunders.length > 0 && el("span.thrown", {}, t("blunders")),
    ),
  );
}
