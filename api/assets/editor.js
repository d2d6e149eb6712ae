// The editor's page. It holds the draft, and asks the master about it: `pages/editor` is the other end.

import { suggestions } from "./editor-completion.js";
import { fields } from "./editor-form.js";
import { discard, earlier, keep, setAside } from "./editor-keeping.js";
import { copyOf, find, make, offer, page, words } from "./editor-page.js";
import { Outline } from "./editor-schema.js";
import { TextPane } from "./editor-text.js";
import { at, isObject, list, map, NOTHING, read, Source, scalar } from "./editor-yaml.js";

const TYPING_PAUSE_MS = 300;
const POLL_MS = 1500;
const PATIENCE_MS = 60_000;
/** The tasks that need no plugin, by their key. */
const CONTROLS = ["approval", "assert", "sleep", "wait_for", "workflow"];

const namespace = /** @type {HTMLInputElement} */ (find("#namespace"));
const fileList = /** @type {HTMLSelectElement} */ (find("#file"));
const subject = /** @type {HTMLSelectElement} */ (find("#subject"));
const form = /** @type {HTMLFormElement} */ (find("#form"));
const dialog = /** @type {HTMLDialogElement} */ (find("#dialog"));

/** @type {import("./editor-keeping.js").Draft} */
let draft = JSON.parse(page.draft);
/** @type {import("./editor-schema.js").Vocabulary | undefined} */
let vocabulary;
/** @type {{ paths: string[], includes: Record<string, string> }} the draft's files, as of the last check */
let known = { paths: [], includes: {} };
let isLocked = find("#from-git") !== null;
let isSaved = false;
/** The text and the task that the form shows. */
let [formText, formTask] = ["", ""];
let [checkTimer, trialTimer, checks] = [0, 0, 0];

const pane = new TextPane(find("#text"), {
  changed(path, text) {
    if (path) draft.files[path] = text;
    else draft.text = text;
    changed();
  },
  isLocked: () => isLocked,
  isYaml: (path) => !path || /\.ya?ml$/.test(path),
  suggest: suggestions((text) => outlineOf(read(text, true))),
});

/** @param {any} workflow */
function outlineOf(workflow) {
  return vocabulary && new Outline(vocabulary, workflow, known.includes);
}

/**
 * @param {string} question
 * @param {Record<string, string>} more
 * @returns {Promise<string>} the answer. A failure is thrown with words for people.
 */
async function ask(question, more = {}) {
  const sent = JSON.stringify(draft, (_, it) => (typeof it === "string" ? it.toWellFormed() : it));
  const body = new URLSearchParams({ ...more, csrf: page.csrf, draft: sent });
  const address = `${page.draftsUrl}/${encodeURIComponent(namespace.value.trim() || "default")}/${question}`;
  let response, text;
  try {
    response = await fetch(address, {
      method: "POST",
      body,
      redirect: "manual",
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    text = await response.text();
  } catch {
    throw new Error(words.noAnswer);
  }
  if (response.ok) return text;
  if (response.type === "opaqueredirect") throw new Error(words.signedOut);
  throw new Error(parsed(text).querySelector("main p")?.textContent ?? words.noAnswer);
}

/** @param {string} html */
function parsed(html) {
  return new DOMParser().parseFromString(html, "text/html").body;
}

/** @param {unknown} error none clears the notice */
function showTrouble(error) {
  find("#trouble").hidden = !error;
  find("#trouble p").textContent = error instanceof Error ? error.message : "";
}

/**
 * @param {string} selector
 * @param {string} type
 * @param {(event: Event) => unknown} action
 */
function on(selector, type, action) {
  find(selector)?.addEventListener(type, async (event) => {
    try {
      await action(event);
    } catch (error) {
      showTrouble(error);
    }
  });
}

/** @returns {boolean} whether nothing would be lost with the page */
function keepDraft() {
  const hasChanges = !isSaved && JSON.stringify(draft) !== JSON.stringify(JSON.parse(page.draft));
  const isKept = keep(hasChanges ? draft : undefined, namespace.value);
  find("#kept").textContent = hasChanges ? words[isKept ? "kept" : "notKept"] : "";
  find("#start-over").hidden = !hasChanges || !isKept;
  return isKept || !hasChanges;
}

function changed() {
  keepDraft();
  checks++;
  find("#problems").ariaBusy = "true";
  clearTimeout(checkTimer);
  checkTimer = setTimeout(check, TYPING_PAUSE_MS);
}

async function check() {
  const number = ++checks;
  if (draft.text !== formText) showForm();
  try {
    const answers = await Promise.all([ask("check"), vocabulary ? undefined : ask("vocabulary")]);
    if (number !== checks) return;
    const [answer, before] = [parsed(answers[0]), JSON.stringify(known.includes)];
    known = JSON.parse(find("#problems", answer).dataset.files ?? "");
    if (answers[1]) vocabulary = JSON.parse(answers[1]);
    if (answers[1] || before !== JSON.stringify(known.includes)) showForm();
    find("#problems").replaceChildren(...find("#problems", answer).children);
    find("#problems").ariaBusy = "false";
    showGraph(answer.querySelector("#graph"));
    listFiles();
    markProblems();
    showTrouble(undefined);
  } catch (error) {
    if (number !== checks) return;
    showTrouble(error);
    checkTimer = setTimeout(check, 2 * POLL_MS);
  }
}

/** @param {HTMLElement} button in the list of problems */
function problemOf({ dataset, lastElementChild }) {
  const [place, message] = [JSON.parse(dataset.place ?? ""), lastElementChild?.textContent ?? ""];
  return { file: dataset.file ?? "", severity: dataset.severity ?? "", place, message };
}

function markProblems() {
  const problems = [...find("#problems").querySelectorAll("button")].map(problemOf);
  pane.mark(problems.filter(({ file }) => file === pane.path));
}

on("#problems", "click", async ({ target }) => {
  const button = target instanceof Element && target.closest("button");
  if (!button) return;
  const { file, place } = problemOf(button);
  await showFile(file);
  pane.goTo(place);
});

let drawn = "";

/** @param {Element | null} graph none while the text has errors, and the last one then stays, dimmed */
function showGraph(graph) {
  const drawing = find("#drawing");
  drawing.classList.toggle("outdated", !graph);
  if (graph && graph.innerHTML !== drawn) {
    drawn = graph.innerHTML;
    graph.querySelector("header a")?.remove();
    drawing.replaceChildren(graph);
  }
  markChosenTask();
}

function markChosenTask() {
  for (const node of find("#drawing").querySelectorAll(".node")) {
    node.ariaCurrent = taskOf(node) === subject.value ? "true" : null;
  }
}

/** @param {Element} node */
function taskOf(node) {
  return find("title", node).textContent?.split(":")[0] ?? "";
}

on("#drawing", "click", ({ target, defaultPrevented }) => {
  const node = target instanceof Element && target.closest(".node");
  if (node && !defaultPrevented) return choose(taskOf(node));
});

// Files

function listFiles() {
  const paths = [...new Set([...known.paths, ...Object.keys(draft.files), pane.path])];
  offer(fileList, paths.filter((path) => path && draft.files[path] !== null).sort());
  fileList.value = pane.path;
  find("#remove-file").hidden = !pane.path || isLocked;
}

/** @param {string} path */
async function showFile(path) {
  if (path === pane.path) return;
  const text = path ? (draft.files[path] ?? JSON.parse(await ask("file", { path }))) : draft.text;
  pane.show(path, text);
  const about = text === null ? words.noText : path in known.includes ? words.ownCopy : "";
  Object.assign(find("#about-file"), { textContent: about, hidden: !about });
  listFiles();
  markProblems();
}

on("#file", "change", () => showFile(fileList.value));

on("#remove-file", "click", () => {
  if (!confirm(words.confirmRemoval.replace("{}", () => pane.path))) return;
  draft.files[pane.path] = null;
  changed();
  return showFile("");
});

on("#new-file", "click", () => {
  const question = open(copyOf("file-form"));
  question.addEventListener("submit", () => {
    const path = question.path.value.trim().replace(/^(\.\/)+/, "");
    if ([...fileList.options].some((it) => it.value === path)) return refuse(question.path);
    const key = question.include.checked ? "include" : "files";
    const named = [at(read(draft.text), [key]) || []].flat().map(String);
    const covers = (/** @type {string} */ it) => `${path}/`.startsWith(it.replace(/\/?$/, "/")) || it === ".";
    if (!named.some(covers)) set([key], list([...named, path], false));
    draft.files[path] = key === "include" ? "templates:\n" : "";
    dialog.close();
    changed();
    showFile(path).then(() => pane.goTo([1, 0]));
  });
});

// The form

/**
 * @param {string[]} path
 * @param {import("./editor-yaml.js").Written | undefined} value
 * @returns {boolean} whether the text could be changed so
 */
function set(path, value, dropsComments = false) {
  const text = new Source(draft.text).changed(path, value, dropsComments);
  if (text === undefined) return false;
  showFile("");
  pane.change(text);
  return true;
}

function showForm() {
  formText = draft.text;
  const workflow = read(draft.text);
  const outline = isObject(workflow) && outlineOf(workflow);
  find("#no-form").hidden = isObject(workflow);
  for (const control of document.querySelectorAll("[data-changes]")) {
    control.toggleAttribute("disabled", isLocked || !outline);
  }
  if (!outline) return;
  offer(subject, outline.keysOf("tasks"));
  formTask = subject.value;
  find("#remove-task").hidden = !formTask;
  /** @type {import("./editor-form.js").Context["set"]} */
  const setFromField = (path, value) => {
    const isDone = set(path, value);
    // The field that is being typed in stays as it is, unless it decides which fields there are.
    if (path.at(-1) !== "uses") formText = draft.text;
    return isDone;
  };
  const [focused, isOpen] = [document.activeElement?.id, form.querySelector("details")?.open];
  find("#fields").replaceChildren(
    ...fields({ outline, source: new Source(draft.text), set: setFromField }, subject.value),
  );
  find("details", form).toggleAttribute("open", isOpen ?? false);
  if (focused?.startsWith("field-")) document.getElementById(focused)?.focus();
}

/** @param {string} task */
async function choose(task) {
  if (!form.reportValidity()) {
    subject.value = formTask;
    return;
  }
  if (draft.text !== formText) showForm();
  subject.value = task;
  showForm();
  markChosenTask();
  await showFile("");
  pane.reveal(new Source(draft.text).offsetOf(["tasks", task]) ?? 0);
}

on("#subject", "change", () => choose(subject.value));
on("#form", "submit", (event) => event.preventDefault());
// The form may lag behind the text by a pause in typing, and must not write over what it has not shown.
on("#settings", "focusin", () => draft.text !== formText && showForm());

on("#remove-task", "click", () => {
  if (!set(["tasks", subject.value], undefined, true)) throw new Error(words.onlyInText);
  subject.focus();
  return choose("");
});

on("#new-task", "click", () => {
  const question = open(copyOf("task-form"));
  const tasks = [...subject.options].map((it) => it.value);
  const kinds = new Set(["shell", ...Object.keys(vocabulary?.plugins ?? {}), ...CONTROLS]);
  question.plugin.append(...[...kinds].map((it) => new Option(it)));
  question.needs.append(...tasks.map((it) => new Option(it, it, false, it === subject.value)));
  question.addEventListener("submit", () => {
    const [task, kind, needs] = [question.task.value, question.plugin.value, question.needs.value];
    if (tasks.includes(task)) return refuse(question.task);
    /** @type {Parameters<typeof map>[0]} */
    const keys = needs ? [["needs", scalar(needs)]] : [];
    if (CONTROLS.includes(kind)) keys.push([kind, NOTHING]);
    else keys.push(kind === "shell" ? ["run", NOTHING] : ["uses", scalar(kind)]);
    dialog.close();
    if (!set(["tasks", task], map(keys))) return showTrouble(new Error(words.onlyInText));
    choose(task).then(() => find("input, select, textarea", form).focus());
  });
});

// The dialog, for a review, a trial and short questions

/** @param {Element} content a form */
function open(content) {
  content.addEventListener("submit", (event) => event.preventDefault());
  dialog.replaceChildren(content);
  if (!dialog.open) dialog.showModal();
  if (!content.querySelector("input:not([type=hidden], [type=checkbox])")) {
    // A long diff is read from its top, and Enter does not save it unread.
    Object.assign(find("h2", content), { tabIndex: -1 }).focus();
  }
  return /** @type {HTMLFormElement} */ (content);
}

/** @param {HTMLInputElement} input with a name that is taken */
function refuse(input) {
  input.setCustomValidity(words.taken);
  input.reportValidity();
  input.addEventListener("input", () => input.setCustomValidity(""), { once: true });
}

on(
  "#dialog",
  "click",
  ({ target }) => target instanceof HTMLButtonElement && target.value === "close" && dialog.close(),
);

on("#dialog", "submit", async (event) => {
  const button = /** @type {HTMLButtonElement} */ (/** @type {SubmitEvent} */ (event).submitter);
  if (!button.value || !button.form) return;
  const sent = /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(button.form)));
  button.disabled = true;
  try {
    const answer = await ask(button.value, sent);
    if (button.value === "merge") begin(JSON.parse(answer));
    else follow(parsed(answer));
  } catch (error) {
    // The form stays, so that sending it again repeats the same request.
    dialog.querySelector("[role=alert]")?.remove();
    const textContent = error instanceof Error ? error.message : "";
    button.parentElement?.before(make("p", { className: "notice bad", role: "alert", textContent }));
  }
  button.disabled = false;
});

/** @param {HTMLElement} answer to a save or to the start of a trial */
function follow(answer) {
  const saved = answer.querySelector("#saved")?.getAttribute("href");
  if (saved) {
    isSaved = true;
    keepDraft();
    location.assign(page.retryUrl ?? saved);
  } else if (answer.querySelector("#trial-run")) {
    dialog.close();
    showTrial(answer);
  } else open(find("form", answer));
}

/** @param {HTMLElement} answer */
function showTrial(answer) {
  const [notice, holder] = [find("#trial-run", answer), find("#trial")];
  if (!notice.isEqualNode(holder.firstElementChild)) holder.replaceChildren(notice);
  holder.hidden = false;
  clearTimeout(trialTimer);
  const run = notice.dataset.liveRun;
  const poll = async () => {
    const state = await ask("trial-state", { run: run ?? "" }).catch(() => holder.innerHTML);
    if (find("#trial-run").dataset.liveRun === run) showTrial(parsed(state));
  };
  if (run) trialTimer = setTimeout(poll, POLL_MS);
}

/** @param {string} question */
async function openAnswer(question) {
  if (!form.reportValidity()) return;
  const asked = JSON.stringify(draft);
  const answer = await ask(question);
  // The dialog keeps the draft from changing, so it must show the draft as it is when it opens.
  if (asked === JSON.stringify(draft)) open(find("form", parsed(answer)));
  else await openAnswer(question);
}

on("#review", "click", () => openAnswer("review"));
on("#try", "click", () => openAnswer("trial-form"));
on("body", "keydown", (event) => {
  if (!(event instanceof KeyboardEvent && event.key === "s" && (event.ctrlKey || event.metaKey))) return;
  event.preventDefault();
  if (!dialog.open) find("#review").click();
});

on("#download", "click", () => {
  const { text } = pane;
  const download =
    pane.path.split("/").pop() || `${at(read(text, true), ["name"]) ?? draft.base?.name ?? "workflow"}.yaml`;
  make("a", { href: URL.createObjectURL(new Blob([text])), download }).click();
});

// Beginning, and earlier drafts

/** @param {import("./editor-keeping.js").Draft} next */
function begin(next) {
  draft = next;
  dialog.close();
  pane.reset(draft.text);
  find("#about-file").hidden = true;
  find("#review").toggleAttribute("disabled", isLocked);
  showForm();
  keepDraft();
  check();
}

function unlock() {
  isLocked = false;
  find("#unlock")?.remove();
}

/** @param {import("./editor-keeping.js").Entry} entry */
function restore(entry) {
  setAside();
  unlock();
  if (!entry.draft.base) namespace.value = entry.namespace;
  vocabulary = undefined;
  begin(entry.draft);
  if (keepDraft()) discard(entry);
}

function offerEarlier() {
  for (const old of document.querySelectorAll(".earlier")) old.remove();
  for (const entry of earlier()) {
    const notice = copyOf("earlier-draft");
    notice.classList.add("earlier");
    find("p", notice).textContent = words.earlier.replace(
      "{}",
      new Date(entry.at).toLocaleString(document.documentElement.lang),
    );
    find("[value=restore]", notice).addEventListener("click", () => restore(entry));
    find("[value=discard]", notice).addEventListener("click", () => discard(entry));
    notice.addEventListener("click", ({ target }) => target instanceof HTMLButtonElement && offerEarlier());
    find("#editor-notices").append(notice);
  }
}

on("#start-over", "click", () => {
  setAside();
  begin(JSON.parse(page.draft));
  offerEarlier();
  pane.goTo([1, 0]);
});

on("#unlock", "click", () => {
  unlock();
  begin(draft);
  pane.goTo([1, 0]);
});

on("#namespace", "change", () => {
  vocabulary = undefined;
  changed();
});

addEventListener("beforeunload", (event) => keepDraft() || event.preventDefault());
// Going back after a save would show the old version from the browser's cache.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

const ofThisTab = earlier().find((entry) => entry.isOfThisTab);
if (ofThisTab) restore(ofThisTab);
else begin(draft);
offerEarlier();
