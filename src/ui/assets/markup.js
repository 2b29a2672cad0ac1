// Fetches the server's pages, and merges one into another.

/**
 * @param {string} address
 * @param {string} [method]
 * @returns {Promise<Document>}
 */
export async function request(address, method = "GET") {
  const response = await fetch(address, { method });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.body.dataset.stamp) throw new Error(page.body.textContent ?? "");
  return page;
}

/**
 * Makes `old` like `fresh`, keeping the nodes that stay so that focus, selection and scroll stay too.
 * @param {Node} old
 * @param {Node} fresh
 * @returns {void}
 */
export function morph(old, fresh) {
  if (old.isEqualNode(fresh) || old instanceof HTMLDialogElement) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old instanceof HTMLDetailsElement) fresh.toggleAttribute("open", old.open);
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
