// Keeping unsaved text in the browser, so that a closed tab, a crash or an ended sign-in loses none. Each visit
// of the page writes an entry of its own, so two tabs never overwrite each other's.

import { page } from "./editor-page.js";

/**
 * What `pages/editor/draft.rs` reads.
 * @typedef {object} Draft
 * @property {{ name: string, version: number } | null} base
 * @property {string} text
 * @property {Record<string, string | null>} files
 */

/** @typedef {{ key: string, at: number, namespace: string, draft: Draft }} Entry */

const PREFIX = `remora draft ${JSON.stringify([page.person, location.pathname])} `;
const newKey = () => PREFIX + crypto.getRandomValues(new Uint32Array(2)).join("-");
let ownKey = newKey();

/**
 * @param {Draft | undefined} draft none once there is nothing to lose
 * @param {string} namespace
 * @returns {boolean} whether the browser has taken it
 */
export function keep(draft, namespace) {
  try {
    if (draft) localStorage.setItem(ownKey, JSON.stringify({ key: ownKey, at: Date.now(), namespace, draft }));
    else localStorage.removeItem(ownKey);
    sessionStorage.setItem(PREFIX, ownKey);
    return true;
  } catch {
    return false;
  }
}

/** Leaves what has been kept so far among the `earlier` drafts. */
export function setAside() {
  ownKey = newKey();
}

/** @returns {(Entry & { isOfThisTab: boolean })[]} the drafts of other visits, newest first */
export function earlier() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX) && key !== ownKey);
    const entries = keys.map((key) => JSON.parse(localStorage[key]));
    const ofThisTab = sessionStorage.getItem(PREFIX);
    return entries.map((it) => ({ ...it, isOfThisTab: it.key === ofThisTab })).sort((a, b) => b.at - a.at);
  } catch {
    return [];
  }
}

/** @param {Entry} entry */
export function discard({ key }) {
  localStorage.removeItem(key);
}
