// Counts the agents that need the person in the page's title, and raises a notification for each new one.

const POLL_MS = 2000;
// A region runs out without the journal changing.
const REFRESH_MS = 30_000;

/** Why each agent needs the person. This is unknown until the first answer. @type {Set<string> | undefined} */
let known;
/** The stamp and the time of the last answer. @type {{ stamp: string, at: number }} */
let asked = { stamp: "", at: 0 };

/**
 * @param {string} title
 * @returns {void}
 */
export function setTitle(title) {
  const plain = title.replace(/^\(\d+\) /, "");
  document.title = known?.size ? `(${known.size}) ${plain}` : plain;
}

/** @returns {void} */
function offerNotifications() {
  document.documentElement.classList.toggle("may-notify", window.Notification?.permission === "default");
}

/** @returns {Promise<void>} */
async function look() {
  const stamp = await (await fetch("./stamp")).text();
  if (stamp === asked.stamp && performance.now() - asked.at < REFRESH_MS) return;
  /** @type {{ key: string, text: string }[] | null} */
  const calls = await (await fetch("./attention")).json();
  if (!calls) return;
  asked = { stamp, at: performance.now() };
  for (const { key, text } of calls) {
    if (known && !known.has(key) && window.Notification?.permission === "granted") new Notification(text, { tag: key });
  }
  known = new Set(calls.map(({ key }) => key));
  setTitle(document.title);
}

/** @returns {Promise<void>} */
async function poll() {
  const start = performance.now();
  // The page's own polling says so when the server has gone.
  await look().catch(() => undefined);
  setTimeout(poll, Math.max(POLL_MS, 10 * (performance.now() - start)));
}

document.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.id === "notify")
    void Notification.requestPermission().then(offerNotifications);
});

offerNotifications();
setTimeout(poll, POLL_MS);
