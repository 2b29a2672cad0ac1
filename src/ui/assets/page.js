// Keeps the page current, follows links without a reload, and adds the keys.
// The server renders everything: nothing here builds markup from data.

import { setTitle } from "./attention.js";
import { act, confirmAction, markAsRead } from "./dialog.js";
import { morph, request } from "./markup.js";
import { enterEntry, holdPlace, inSight, leaveEntry } from "./place.js";

const POLL_MS = 250;
const TYPING_MS = 200;
// Changes to one field that come this close together are one step back.
const ONE_EDIT_MS = 1500;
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
/** The form whose changes share the history's latest entry. @type {{ id: string, at: number } | undefined} */
let editing;

/**
 * A long file opens at its latest change, and stays on that page whatever changes next.
 * @returns {void}
 */
function pinPage() {
  const page = document.querySelector("[data-page]")?.getAttribute("data-page");
  const address = new URL(location.href);
  if (page && !address.searchParams.has("page")) {
    // Appended by hand, since a path's bytes needn't survive URLSearchParams.
    history.replaceState(history.state, "", `${address.search}&page=${page}${address.hash}`);
  }
  shown = location.pathname + location.search;
}

/**
 * Starts an entry in the history.
 * @param {string | URL} address
 * @returns {void}
 */
function push(address) {
  leaveEntry();
  if (new URL(address, location.href).href !== location.href) history.pushState(null, "", address);
  else history.replaceState(null, "");
}

/**
 * Shows what the server has for the address in the location bar.
 * @param {boolean} isUnasked The reader has done nothing to bring this about.
 * @returns {Promise<boolean>} False if a later load overtook this one.
 */
async function load(isUnasked) {
  const turn = ++loads;
  const address = location.pathname + location.search;
  // New events must not push the ones that are being read off the page.
  const last = address === shown && scrollY > 0 ? inSight(".event").pop() : undefined;
  const page = await request(last ? `${address}${location.search ? "&" : "?"}keep=${last.id}` : address);
  if (turn !== loads) return false;
  const restore = address === shown ? holdPlace(isUnasked) : undefined;
  setTitle(page.title);
  morph(document.body, page.body);
  restore?.();
  pinPage();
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
    if (await load(false)) settle?.();
  } catch {
    location.reload();
  } finally {
    navigations -= 1;
    document.documentElement.classList.toggle("loading", navigations > 0);
  }
}

/** @returns {void} */
function resetForms() {
  for (const form of document.querySelectorAll("main form")) if (form instanceof HTMLFormElement) form.reset();
}

/** @returns {void} */
function showStart() {
  const start = document.querySelector("[data-start]");
  start?.scrollIntoView({ block: start.matches(".asked") ? "center" : "nearest" });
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
  const part = link.hasAttribute("data-part") ? link.closest(".panel, li") : null;
  editing = undefined;
  push(address);
  void arrive(() => {
    enterEntry();
    markAsRead();
    resetForms();
    const target = document.getElementById(location.hash.slice(1));
    if (target) reveal(target);
    else if (part?.isConnected) part.scrollIntoView({ block: "start" });
    else if (!stays) scrollTo(0, 0);
    else if (link.matches(".toggle")) scrollBy(0, link.getBoundingClientRect().top - top);
    showStart();
  });
}

/** @returns {void} */
function openOnlyFile() {
  const [only, ...others] = document.querySelectorAll(".files [data-item]");
  if (only && others.length === 0) follow(only.getAttribute("href") ?? "", only);
  else showStart();
}

/**
 * @param {HTMLFormElement} form
 * @param {() => void} [settle]
 * @returns {void}
 */
function submit(form, settle = showStart) {
  const address = new URL(form.action);
  for (const [name, value] of new FormData(form)) if (value) address.searchParams.set(name, String(value));
  const revision = form.querySelector("#rev");
  // The last revision has no number in its address, so that it follows new ones.
  if (revision instanceof HTMLInputElement && revision.value === revision.max) address.searchParams.delete("rev");
  const edit = { id: document.activeElement?.matches("select") ? "" : form.id, at: performance.now() };
  if (edit.id && edit.id === editing?.id && edit.at - editing.at < ONE_EDIT_MS) history.replaceState(null, "", address);
  else push(address);
  editing = edit;
  void arrive(() => {
    enterEntry();
    settle();
  });
}

/**
 * Counts from the revision that was last asked for, which may not have come yet.
 * @param {number} by
 * @returns {void}
 */
function stepRevision(by) {
  const field = document.getElementById("rev");
  if (!(field instanceof HTMLInputElement && field.form)) return;
  const wanted = String(Math.max(0, Math.min(Number(field.max), Number(field.value) + by)));
  if (wanted === field.value) return;
  field.value = wanted;
  submit(field.form);
}

/**
 * Shows what an action has changed. If the server has gone, the page stays, with whatever was typed into it.
 * @returns {Promise<void>}
 */
async function refresh() {
  if (navigations === 0) await load(false).catch(() => undefined);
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
  let isHung = false;
  try {
    if (!document.hidden) {
      const response = await fetch("./stamp");
      isLost = !response.ok;
      const stamp = await response.text();
      // What is on the screen is the last that is known.
      isHung = stamp === "hung";
      const isStale = stamp !== document.body.dataset.stamp || start - loadedAt > REFRESH_MS;
      if (isStale && !isLost && !isHung && navigations === 0 && (await load(true))) {
        const field = document.getElementById("rev");
        if (field instanceof HTMLInputElement && field !== document.activeElement) field.form?.reset();
      }
    }
  } catch {
    isLost = true;
  }
  document.getElementById("lost")?.toggleAttribute("hidden", !isLost);
  document.getElementById("hung")?.toggleAttribute("hidden", !isHung);
  document.getElementById("state")?.toggleAttribute("hidden", isLost || isHung);
  // A view that takes long to make rests as long, which leaves the machine to the agents.
  setTimeout(poll, isLost ? 8 * POLL_MS : Math.max(POLL_MS, performance.now() - start));
}

document.addEventListener("click", (event) => {
  if (!(event.target instanceof Element) || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const isPlain = !event.target.closest("a, summary, .opened") && getSelection()?.isCollapsed !== false;
  const row = isPlain ? event.target.closest("[data-row]")?.querySelector("[data-item]") : null;
  const link = row ?? event.target.closest("a[href^='./'], [data-step]");
  if (!link) return;
  event.preventDefault();
  const address = link.getAttribute("href") ?? "";
  if (link.hasAttribute("data-step")) stepRevision(Number(link.getAttribute("data-step")));
  else if (link.hasAttribute("data-now")) void act(address, "POST").then(refresh);
  else if (link.hasAttribute("data-action")) void act(address, "GET");
  else if (link.matches("dialog [data-close]")) link.closest("dialog")?.close();
  else follow(address, link);
});

addEventListener("popstate", () => {
  leaveEntry();
  document.querySelector("dialog")?.close();
  editing = undefined;
  const settle = () => {
    resetForms();
    enterEntry();
  };
  if (shown === location.pathname + location.search && navigations === 0) settle();
  else void arrive(settle);
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  if (form.method === "post") void confirmAction(form, event.submitter).then(refresh);
  else submit(form, openOnlyFile);
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.form?.method === "get") submit(target.form);
});

document.addEventListener("input", ({ target }) => {
  const form = target instanceof HTMLInputElement ? target.form : null;
  clearTimeout(typing);
  typing = setTimeout(() => form?.isConnected && form.checkValidity() && submit(form), TYPING_MS);
});

document.addEventListener("keydown", (event) => {
  // Some keyboards need AltGr for the brackets.
  if ((event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph")) return;
  if (document.querySelector("dialog[open]")) return;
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

addEventListener("pagehide", leaveEntry);
addEventListener("pageshow", ({ persisted }) => persisted && enterEntry());

history.scrollRestoration = "manual";
pinPage();
if (!enterEntry()) {
  document.querySelector("[aria-expanded=true]")?.scrollIntoView({ block: "nearest" });
  showStart();
}
markAsRead();
if (document.getElementById("pending")) void arrive();
setTimeout(poll, POLL_MS);
