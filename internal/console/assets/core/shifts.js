// The page changes by itself, so one action's button can take another's place just as the user clicks. Such a click was
// meant for the first: it must not allow a call that nobody has read, or cancel the next turn.

/** A person needs about this long to notice a change and hold back a click. */
const noticeMilliseconds = 1000;

/** @typedef {{action: string | undefined, box: DOMRect}} Place */

/** Where buttons were before the latest drawings, and until when. @type {(Place & {until: number})[]} */
let earlier = [];

/** @returns {Place[]} */
const places = () =>
  [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-action]"))].map((button) => ({
    action: button.dataset.action,
    box: button.getBoundingClientRect(),
  }));

addEventListener("drawing", () => {
  const before = places();
  addEventListener("drawn", () => remember(before), { once: true });
});

/** @param {Place[]} before */
function remember(before) {
  const until = performance.now();
  const now = new Set(places().map(describe));
  const left = before.filter((place) => !now.has(describe(place))).map((place) => ({ ...place, until }));
  // A busy page may get a click long after it was made.
  earlier = [...earlier.filter((place) => until - place.until < 60 * noticeMilliseconds), ...left].slice(-1000);
}

/** @param {Place} place */
const describe = ({ action, box }) => `${Math.round(box.x)} ${Math.round(box.y)} ${action}`;

/**
 * Reports whether another action's button was under the pointer a moment before a click.
 * @param {MouseEvent} click
 * @param {string} action the data-action of the button that got the click
 */
export function wasMeantForAnother({ clientX: x, clientY: y, timeStamp, detail }, action) {
  const byKeyboard = detail === 0;
  return (
    !byKeyboard &&
    earlier.some(
      ({ action: other, box, until }) =>
        other !== action &&
        timeStamp - until < noticeMilliseconds &&
        x >= box.left &&
        x <= box.right &&
        y >= box.top &&
        y <= box.bottom,
    )
  );
}
