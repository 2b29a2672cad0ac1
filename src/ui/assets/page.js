// Keeps the page current, follows links without a reload, and adds the keys.
// The server renders everything: nothing here builds markup from data.

const POLL_MS = 250;
const TYPING_MS = 200;
// Ages and git's branches change without the journal changing.
const REFRESH_MS = 15_000;

/** The number of the latest load. An earlier one that ends after it is dropped. @type {number} */
let loads = 0;
/** @type {number} */
let navigations = 0;
/** @type {number} */
let loadedAt = performance.now();
/** The address that the content belongs to, without its fragment. @type {string} */
let shown = location.pathname + location.search;
/** The timer that submits a form once typing pauses. @type {number | undefined} */
let typing;

/**
 * Makes `old` like `fresh`, keeping the nodes that stay so that focus, selection and scroll stay too.
 * @param {Node} old
 * @param {Node} fresh
 * @returns {void}
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  /** @type {(node: Node) => string} */
  const key = (node) => `${node.nodeName}#${node instanceof Element ? node.id : ""}`;
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of [...old.childNodes].reverse()) {
    const alike = spare.get(key(child)) ?? [];
    alike.push(child);
    spare.set(key(child), alike);
  }
  const pairs = [...fresh.childNodes].map((child) => ({ child, kept: spare.get(key(child))?.pop() }));
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = old.firstChild;
  for (const { child, kept } of pairs) {
    if (kept) morph(kept, child);
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

/**
 * Shows what the server has for the address in the location bar.
 * @returns {Promise<boolean>} False if a later load overtook this one.
 */
async function load() {
  const turn = ++loads;
  const address = location.pathname + location.search;
  const response = await fetch(address);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (turn !== loads) return false;
  if (!page.body.dataset.stamp) throw new Error(page.body.textContent ?? "");
  document.title = page.title;
  morph(document.body, page.body);
  shown = address;
  loadedAt = performance.now();
  return true;
}

/**
 * Loads after the address has changed. If the server has gone, the browser gets to say so.
 * @param {() => void} [settle] Runs once the new content is there.
 * @returns {Promise<void>}
 */
async function arrive(settle) {
  clearTimeout(typing);
  navigations += 1;
  document.documentElement.classList.add("loading");
  try {
    if (await load()) settle?.();
  } catch {
    location.reload();
  } finally {
    navigations -= 1;
    document.documentElement.classList.toggle("loading", navigations > 0);
  }
}

/** @returns {void} */
function resetForms() {
  for (const form of document.forms) form.reset();
}

/**
 * @param {HTMLElement} target
 * @returns {void}
 */
function reveal(target) {
  const item = target.querySelector("[data-item]");
  if (item instanceof HTMLElement) item.focus({ preventScroll: true });
  target.scrollIntoView({ block: "start" });
}

/**
 * @param {string} address
 * @param {Element} link A link with `data-stay` keeps its place on the screen.
 * @returns {void}
 */
function follow(address, link) {
  const stays = link.hasAttribute("data-stay");
  const top = link.getBoundingClientRect().top;
  history.pushState(null, "", address);
  void arrive(() => {
    resetForms();
    const target = document.getElementById(location.hash.slice(1));
    if (target) reveal(target);
    else if (!stays) scrollTo(0, 0);
    else if (link.matches(".toggle")) scrollBy(0, link.getBoundingClientRect().top - top);
    document.getElementById("change")?.scrollIntoView({ block: "nearest" });
  });
}

/**
 * @param {HTMLFormElement} form
 * @returns {void}
 */
function submit(form) {
  const address = new URL(form.action);
  for (const [name, value] of new FormData(form)) if (value) address.searchParams.set(name, String(value));
  history.replaceState(null, "", address);
  void arrive();
}

/**
 * @param {number} by 1 for the next item, -1 for the one before.
 * @returns {void}
 */
function step(by) {
  const items = [...document.querySelectorAll("[data-item]")].filter((item) => item instanceof HTMLElement);
  const at = items.findIndex((item) => item.isSameNode(document.activeElement));
  const inSight = items.find((item) => item.getBoundingClientRect().top > 0);
  (at < 0 ? inSight : items[at + by])?.focus();
}

/** @returns {Promise<void>} */
async function poll() {
  const start = performance.now();
  let isLost = false;
  try {
    if (!document.hidden) {
      const response = await fetch("./stamp");
      isLost = !response.ok;
      const isStale = (await response.text()) !== document.body.dataset.stamp || start - loadedAt > REFRESH_MS;
      if (isStale && !isLost && navigations === 0) await load();
    }
  } catch {
    isLost = true;
  }
  document.getElementById("lost")?.toggleAttribute("hidden", !isLost);
  document.getElementById("state")?.toggleAttribute("hidden", isLost);
  // A view that takes long to make rests as long, which leaves the machine to the agents.
  setTimeout(poll, isLost ? 8 * POLL_MS : Math.max(POLL_MS, performance.now() - start));
}

document.addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a[href^='./']") : null;
  const address = link?.getAttribute("href");
  if (!link || !address || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  follow(address, link);
});

addEventListener("popstate", () => {
  if (shown !== location.pathname + location.search) void arrive(resetForms);
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target instanceof HTMLFormElement) submit(event.target);
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.form) submit(target.form);
});

document.addEventListener("input", ({ target }) => {
  const form = target instanceof HTMLInputElement ? target.form : null;
  clearTimeout(typing);
  typing = setTimeout(() => form?.isConnected && form.checkValidity() && submit(form), TYPING_MS);
});

document.addEventListener("keydown", (event) => {
  // Some keyboards need AltGr for the brackets.
  if ((event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph")) return;
  if (event.target instanceof HTMLElement && event.target.matches("input, select")) {
    if (event.key === "Escape") {
      event.preventDefault();
      event.target.blur();
    }
    return;
  }
  const bound = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else if (bound instanceof HTMLInputElement) bound.focus();
  else if (bound instanceof HTMLElement) bound.click();
  else return;
  event.preventDefault();
});

document.querySelector("#change, [aria-expanded=true]")?.scrollIntoView({ block: "nearest" });
if (document.getElementById("pending")) void arrive();
setTimeout(poll, POLL_MS);
