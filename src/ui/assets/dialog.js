// Shows an action's preview, and what came of it. Neither changes by itself, and nothing that was typed is lost.

import { request } from "./markup.js";

const NO_ANSWER = "No answer came from ortak ui. Its terminal says whether it is still running.";

/** The number of the latest request. The answer to an earlier one is dropped. @type {number} */
let requests = 0;

/**
 * @param {HTMLTextAreaElement} box
 * @returns {string}
 */
function keyOf(box) {
  return `typed ${box.dataset.keep}`;
}

/**
 * @param {HTMLDialogElement} dialog
 * @param {Element[]} content
 * @returns {void}
 */
function show(dialog, content) {
  dialog.replaceChildren(...content);
  const box = dialog.querySelector("textarea");
  if (box) box.value = sessionStorage.getItem(keyOf(box)) ?? "";
  if (!dialog.open) dialog.showModal();
  const first = dialog.querySelector("[autofocus]");
  if (first instanceof HTMLElement) first.focus();
}

/**
 * Says what went wrong in the form that is still there, so that it can be sent again. Its ticket works only once.
 * @param {HTMLDialogElement} dialog
 * @param {HTMLFormElement | undefined} form
 * @param {string} problem
 * @returns {void}
 */
function complain(dialog, form, problem) {
  const place = form?.querySelector(".problem");
  if (place) {
    place.textContent = problem;
    if (!dialog.open) dialog.showModal();
    return;
  }
  const notice = document.querySelector("#no-answer")?.firstElementChild?.cloneNode(true);
  if (notice instanceof Element) show(dialog, [notice]);
}

/**
 * Shows a preview, or with POST carries an action out. One that has no form shows only a failure.
 * @param {string} address
 * @param {string} method
 * @param {HTMLFormElement} [form] The form that was confirmed.
 * @returns {Promise<void>}
 */
export async function act(address, method, form) {
  const dialog = document.querySelector("dialog");
  if (!dialog || (dialog.open && dialog.ariaBusy === "true")) return;
  const turn = ++requests;
  dialog.ariaBusy = "true";
  const page = await request(address, method).catch(() => undefined);
  const box = form?.querySelector("textarea");
  const isDone = Boolean(page?.querySelector("[data-done]"));
  if (box && isDone) sessionStorage.removeItem(keyOf(box));
  if (turn !== requests) return;
  dialog.ariaBusy = "false";
  if (!page) {
    complain(dialog, form, `${NO_ANSWER} Nothing here is lost, and trying again never does it twice.`);
  } else if (box && !isDone) {
    complain(dialog, form, [...page.querySelectorAll("main :is(p, pre)")].map((part) => part.textContent).join("\n"));
  } else if (form || !isDone) {
    show(dialog, [...(page.querySelector("main")?.children ?? [])]);
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<void>}
 */
export function confirmAction(form, button) {
  let address = form.action;
  for (const [name, value] of new FormData(form, button)) address += `&${name}=${encodeURIComponent(String(value))}`;
  return act(address, "POST", form);
}

/**
 * Marks the file that the reader has just opened on Ship. The link names the very version that is on the screen.
 * @returns {void}
 */
export function markAsRead() {
  const address = document.querySelector("[data-by-opening] a")?.getAttribute("href");
  // If this fails, the file goes on saying that it is unread.
  if (address) request(address, "POST").catch(() => undefined);
}

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLTextAreaElement) sessionStorage.setItem(keyOf(target), target.value);
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && target instanceof HTMLTextAreaElement) target.form?.requestSubmit();
});
