// Keeps a page fresh, and follows links within it. The server renders the page again, and only what
// differs is changed here, so focus, selection and scrolling stay as they are.

const PATIENCE_MS = 30_000;
/** A page that is slow to render waits this many times as long, to spare its master. */
const REST_FACTOR = 5;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const stale = /** @type {HTMLElement} */ (document.getElementById("no-answer"));
let request = new AbortController();
let timer = 0;

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  // The server sends no style, so any is a script's.
  for (const name of old.getAttributeNames()) {
    if (name !== "style" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    old.setAttribute(name, value);
    if (name === "value" && old instanceof HTMLInputElement) old.value = value;
  }
  if (!old.hasAttribute("data-keep")) morphChildren(old, fresh);
}

/**
 * @param {Element} parent
 * @param {Element} fresh
 */
function morphChildren(parent, fresh) {
  /** @param {Node} node */
  const idOf = (node) => (node instanceof Element ? node.id : "");
  const byId = new Map([...parent.children].map((child) => [child.id, child]));
  let next = parent.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    const match = idOf(wanted) ? byId.get(idOf(wanted)) : next && !idOf(next) ? next : undefined;
    if (match?.nodeName !== wanted.nodeName) {
      parent.insertBefore(wanted, next);
      continue;
    }
    while (next && next !== match) next = removed(next);
    if (next) next = next.nextSibling;
    else parent.append(match);
    morph(match, wanted);
  }
  while (next) next = removed(next);
}

/**
 * @param {ChildNode} node
 * @returns {ChildNode | null} the node after it
 */
function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/** @returns {Promise<void>} */
async function refresh() {
  clearTimeout(timer);
  request.abort();
  request = new AbortController();
  const { signal } = request;
  const [began, address] = [performance.now(), location.href];
  try {
    const patience = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
    const response = await fetch(address, { signal: patience });
    // The sign-in has ended.
    if (response.redirected) return location.reload();
    if (response.status >= 500) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    document.title = page.title;
    // The reader has pinned a log meanwhile, which this answer may have moved on from.
    if (address !== location.href) return refresh();
    morph(main, page.querySelector("main") ?? main);
    stale.hidden = true;
    document.dispatchEvent(new Event("refreshed"));
  } catch {
    if (signal.aborted) return;
    stale.textContent = stale.dataset.text ?? "";
    stale.hidden = false;
  }
  schedule(Math.min((performance.now() - began) * REST_FACTOR, PATIENCE_MS));
}

/** @param {number} atLeastMs */
function schedule(atLeastMs) {
  const seconds = Number(main.dataset.live);
  if (seconds && !document.hidden) timer = setTimeout(refresh, Math.max(seconds * 1000, atLeastMs));
}

document.addEventListener("visibilitychange", () => {
  if (main.dataset.live && !document.hidden) refresh();
});

document.addEventListener("click", async (event) => {
  const href = event.target instanceof Element && event.target.closest("a[data-swap]")?.getAttribute("href");
  if (!href || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", href);
  await refresh();
  if (location.hash) document.querySelector(location.hash)?.scrollIntoView();
});

/**
 * Whoever has begun to read a log keeps it, when the page would move on to another task or attempt.
 * @param {Event} event
 */
function pin(event) {
  const isPassing = event instanceof KeyboardEvent && ["Tab", "Shift"].includes(event.key);
  const address = event.target instanceof Element && event.target.closest("[data-pin]")?.getAttribute("data-pin");
  if (!address || isPassing) return;
  const [shown, own] = [new URL(address, location.href).searchParams, new URL(location.href)];
  // The reader may have just chosen another task, which is not shown yet.
  if (own.searchParams.has("attempt") || ![null, shown.get("task")].includes(own.searchParams.get("task"))) return;
  for (const [name, value] of shown) if (name === "task" || name === "attempt") own.searchParams.set(name, value);
  history.replaceState(null, "", own);
}

for (const type of ["pointerdown", "wheel", "keydown", "input"]) document.addEventListener(type, pin);

addEventListener("popstate", () => main.dataset.live && refresh());
schedule(0);
