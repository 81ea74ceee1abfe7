// Drops input that nobody meant: the second half of a double click or tap, and a held key.
// After the first, something else lies under the pointer, or has the focus.

const DOUBLE_TAP = { ms: 450, px: 40 };

/** Where doing a thing twice is meant: stepping through a record, typing, and plain text. */
const mayRepeat = (target) => target.closest(".steps, input, label") || !target.closest("button, a");

export function dropRepeats() {
  let isTouch = false;
  let last = null;
  const drop = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("pointerdown", (event) => (isTouch = event.pointerType !== "mouse"), true);
  addEventListener("keydown", (event) => {
    if (event.repeat && ["Enter", " "].includes(event.key) && !event.target.closest(".steps")) drop(event);
  }, true);
  addEventListener("click", (event) => {
    if (!event.detail) return; // from the keyboard
    // Browsers count a mouse's clicks, but not all of them count taps.
    const isNear = last && Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < DOUBLE_TAP.px;
    const isSecond = event.detail > 1 || (isTouch && isNear && event.timeStamp - last.timeStamp < DOUBLE_TAP.ms);
    if (isSecond && !mayRepeat(event.target)) drop(event);
    else last = event;
  }, true);
}
