// Keeps the reader's place while a conversation loads and grows.

const nearPixels = 40;

const distanceToEnd = () => document.documentElement.scrollHeight - innerHeight - scrollY;

/**
 * Holds the chosen turn in sight until the user scrolls, and follows the end of the page while the user is there.
 * @param {string} chosen the id of an element, or nothing to begin at the end
 * @param {AbortSignal} signal
 */
export function keepPlace(chosen, signal) {
  let pinned = chosen;
  let following = !chosen;
  let lastY = scrollY;

  function settle() {
    const turn = pinned ? document.getElementById(pinned) : null;
    // The newest turn is followed as it streams, like any chat's.
    if (turn?.matches("[aria-busy]:last-of-type")) [pinned, following] = ["", true];
    if (pinned) turn?.scrollIntoView({ block: "start" });
    else if (following) scrollBy(0, distanceToEnd());
    lastY = scrollY;
  }

  function onScroll() {
    if (scrollY === lastY) return;
    following = distanceToEnd() < nearPixels;
    lastY = scrollY;
  }

  /** @param {Event} event */
  function takeOver({ type, target }) {
    pinned = "";
    // What the user unfolds must open where it is, and not push the page up.
    if (type === "click" && target instanceof Element && target.closest("summary, .image, .earlier-turns"))
      following = false;
  }

  const growth = new ResizeObserver(settle);
  growth.observe(document.body);
  signal.addEventListener("abort", () => growth.disconnect());
  addEventListener("drawn", settle, { signal });
  addEventListener("scroll", onScroll, { signal });
  for (const type of ["wheel", "pointerdown", "keydown", "click"])
    addEventListener(type, takeOver, { signal, passive: true });
  addEventListener(
    "accepted",
    () => {
      [pinned, following] = ["", true];
    },
    { signal },
  );
}
