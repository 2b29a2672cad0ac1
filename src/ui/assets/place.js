// Keeps the reader's place: while the content changes, and from one visit to an entry of the history to the next.

// The reader's place is held by the first of this many rows that is still there afterwards.
const SPARE_ROWS = 20;

/** The name of the history's entry whose content is on the screen. @type {string} */
let entry = "";

/**
 * Notes how far the entry on the screen is scrolled. By the time that Back is known of, its state can't be written.
 * @returns {void}
 */
export function leaveEntry() {
  if (entry) sessionStorage.setItem(`scroll ${entry}`, String(scrollY));
  entry = "";
}

/**
 * Call this once the content of the history's present entry is on the screen.
 * @returns {boolean} Whether the reader has been here before, and so has been put back in their place.
 */
export function enterEntry() {
  document.documentElement.style.minHeight = "";
  entry = history.state?.entry ?? String(Math.random());
  history.replaceState({ entry }, "");
  const place = sessionStorage.getItem(`scroll ${entry}`);
  if (place !== null) scrollTo(0, Number(place));
  return place !== null;
}

/**
 * @param {string} selector
 * @returns {Element[]}
 */
export function inSight(selector) {
  return [...document.querySelectorAll(selector)].filter((row) => {
    const { top, bottom } = row.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  });
}

/**
 * A line's number changes when others are put above it, so a line goes by its name in the weave.
 * @param {Element} element
 * @returns {string}
 */
function selectorFor(element) {
  const line = element.getAttribute("data-line");
  return line ? `[data-line="${line}"]` : `#${CSS.escape(element.id)}`;
}

/**
 * @param {number} distance
 * @returns {void}
 */
function scrollFurther(distance) {
  const root = document.documentElement;
  const wanted = scrollY + distance;
  // A short page has no room to scroll.
  if (wanted + innerHeight > root.scrollHeight) root.style.minHeight = `${wanted + innerHeight}px`;
  scrollTo(0, wanted);
}

/**
 * Notes what the reader is attending to: the button under the pointer, the open row, or the first rows in sight.
 * @param {boolean} isUnasked The content is about to change by itself, and not for something that the reader did.
 * @returns {() => void} Puts that back where it was on the screen.
 */
export function holdPlace(isUnasked) {
  const button = isUnasked ? document.querySelector("main .act:hover") : null;
  const rows = scrollY > 0 ? inSight("main :is(li, tr, article)[id], main [data-line]") : [];
  const starting = rows.filter((row) => row.getBoundingClientRect().top >= 0).slice(0, SPARE_ROWS);
  const held = [...(button ? [button] : []), ...inSight(".event.open"), ...starting, ...rows.slice(0, 1)];
  const places = held.map((element) => ({ selector: selectorFor(element), box: element.getBoundingClientRect() }));
  return () => {
    for (const { selector, box } of places) {
      const found = document.querySelector(selector);
      if (!found) continue;
      scrollFurther(found.getBoundingClientRect().top - box.top);
      if (found === button && found instanceof HTMLElement) pin(found, box);
      return;
    }
  };
}

/**
 * Where scrolling can't keep a button under the pointer, it stays there by itself until the pointer leaves.
 * @param {HTMLElement} button
 * @param {DOMRect} box
 * @returns {void}
 */
function pin(button, box) {
  const { left, top } = button.getBoundingClientRect();
  if (Math.abs(box.left - left) + Math.abs(box.top - top) < 1) return;
  button.style.translate = `${box.left - left}px ${box.top - top}px`;
  button.addEventListener("pointerleave", () => button.removeAttribute("style"), { once: true });
}
