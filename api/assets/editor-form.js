// The form for a task's settings or the workflow's, made from their schemas. The text is the only state: each
// keystroke in a field changes the text, and the form is made anew when the text changes in another way.

import { make, words } from "./editor-page.js";
import { taskDepth } from "./editor-schema.js";
import { at, isObject, list, NOTHING, scalar, typed } from "./editor-yaml.js";

/** These are shown even while they are not set. The others that are not are folded away. */
const USUAL = { workflow: ["name", "description", "schedule", "owner"], task: ["needs", "retries", "timeout"] };
const WITHOUT_FIELD = ["kind", "version", "tasks", "with"];
const LONG_TEXTS = ["run", "script", "sql", "body", "config"];

/**
 * @typedef {import("./editor-yaml.js").Written} Written
 * @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Input
 * @typedef {object} Context
 * @property {import("./editor-schema.js").Outline} outline
 * @property {import("./editor-yaml.js").Source} source
 * @property {(path: string[], value: Written | undefined) => boolean} set whether the text could be changed
 */

/**
 * @param {Context} context
 * @param {string} task none for the workflow itself
 * @returns {Node[]}
 */
export function fields(context, task) {
  const { outline } = context;
  const path = task ? ["tasks", task] : [];
  const own = at(outline.workflow, path);
  const present = isObject(own) ? Object.keys(own) : [];
  const plugin = task && outline.pluginOf(path);
  const hasSettings = Boolean(plugin) && (!present.includes("run") || present.includes("with"));
  const first = task ? present.filter((key) => key === "run" || key === "uses") : [];
  const isField = (/** @type {string} */ key) => !WITHOUT_FIELD.includes(key) && !key.startsWith("x-");
  const shown = [...new Set([...first, ...present, ...USUAL[task ? "task" : "workflow"]])].filter(isField);
  const others = Object.keys(outline.shapeAt(path).properties).filter((key) => isField(key) && !shown.includes(key));
  const fieldsFor = (/** @type {string[]} */ keys) => keys.map((key) => field(context, [...path, key]));
  const more = make("div", { className: "form" }, ...fieldsFor(others));
  return [
    ...fieldsFor(first),
    ...(hasSettings ? [group(context, [...path, "with"], `with · ${plugin}`)] : []),
    ...fieldsFor(shown.slice(first.length)),
    make("details", {}, make("summary", {}, words.more), more),
  ];
}

/**
 * @param {Context} context
 * @param {string[]} path
 * @param {string} title
 * @returns {HTMLElement}
 */
function group(context, path, title) {
  const { properties, required, description } = context.outline.shapeAt(path);
  const value = at(context.outline.workflow, path);
  const present = isObject(value) ? Object.keys(value) : [];
  const leading = Object.keys(properties).filter((key) => ["connection", "url", ...LONG_TEXTS].includes(key));
  const keys = [...new Set([...present, ...required, ...leading, ...Object.keys(properties)])];
  const each = keys.map((key) => field(context, [...path, key], required.includes(key)));
  return make("fieldset", { className: "form" }, make("legend", {}, title), hint(description), ...each);
}

/**
 * @param {Context} context
 * @param {string[]} path
 * @returns {HTMLElement}
 */
function field(context, path, isRequired = false) {
  const { outline, set } = context;
  const [key, shape, value] = [path[path.length - 1], outline.shapeAt(path), at(outline.workflow, path)];
  const isOnlyMap = shape.types.size === 1 && shape.types.has("object") && !value;
  if (Object.keys(shape.properties).length > 0 && (isObject(value) || isOnlyMap)) return group(context, path, key);

  const { input, write, advice } = control(context, path);
  const id = `field-${encodeURIComponent(JSON.stringify(path))}`;
  const depth = taskDepth(path);
  const layers = depth > 0 ? outline.layers(path.slice(0, depth)).slice(1) : [];
  const inherited = layers.map((keys) => at(keys, path.slice(depth))).find(Boolean);
  const usual = inherited ?? shape.default ?? "";
  const placeholder = typeof usual === "object" ? JSON.stringify(usual).replace(/^(\[\]|\{\})$/, "") : String(usual);
  if (input instanceof HTMLSelectElement) input.options[0].text = placeholder && `(${placeholder})`;
  else Object.assign(input, { placeholder, spellcheck: false, autocapitalize: "off" });

  const fault = make("p", { className: "hint fault", role: "alert", hidden: true });
  /** @param {Written | undefined} whileEmpty */
  const update = (whileEmpty) => {
    const written = input.value ? write(input.value) : whileEmpty;
    const refusal = input.value && !written ? words.notYaml : set(path, written) ? "" : words.onlyInText;
    // Such a field holds up a save and the choice of another task, which would lose its text.
    input.setCustomValidity(refusal === words.notYaml ? refusal : "");
    Object.assign(fault, { textContent: refusal, hidden: !refusal });
  };
  // A key that is emptied keeps its place and its comment until the field is left, since new text may follow.
  input.addEventListener("input", () => update(NOTHING));
  input.addEventListener(input instanceof HTMLSelectElement ? "change" : "blur", () => {
    if (!input.value && input.dataset.isTouched) update(undefined);
  });
  input.addEventListener("input", () => input.setAttribute("data-is-touched", "yes"));

  const names = outline.namesAt(path);
  const offered = make("datalist", { id: `${id}-names` }, ...names.map((name) => new Option(name)));
  if (input instanceof HTMLInputElement && names.length > 0) input.setAttribute("list", offered.id);
  const notes = [shape.description, advice, inherited && words.inherited, isRequired && words.required];
  const note = Object.assign(hint(notes.filter(Boolean).join(" ")), { id: `${id}-hint` });
  Object.assign(input, { id, name: key }).setAttribute("aria-describedby", note.id);
  return make("div", { className: "field" }, make("label", { htmlFor: id }, key), input, offered, note, fault);
}

/**
 * The input that suits a value, and how what it holds is written.
 * @param {Context} context
 * @param {string[]} path
 * @returns {{ input: Input, write: (text: string) => Written | undefined, advice?: string }}
 */
function control({ outline, source }, path) {
  const [{ types, choices }, value] = [outline.shapeAt(path), at(outline.workflow, path) ?? ""];
  const written = source.written(path);
  const isText = types.has("string") && (types.has("number") ? types.has("boolean") : types.size === 1);
  const box = (/** @type {string} */ text) =>
    make("textarea", { value: text, rows: Math.min(Math.max(text.split("\n").length, 2), 14) });

  const isLine = (/** @type {any} */ item) => typeof item === "string" && !item.includes("\n");
  const takesLines = types.has("array") && !types.has("object");
  // A comment would lose its item, and an empty item its line.
  const fitsLines = Array.isArray(value)
    ? value.every((it) => isLine(it) && it) && !written.includes("#")
    : isLine(value);
  if (takesLines && fitsLines) {
    const write = (/** @type {string} */ text) => {
      const items = text.split("\n").filter(Boolean);
      // A template may stand for the whole list.
      const isWhole = items.length === 1 && value !== "" && !Array.isArray(value);
      return isWhole ? scalar(items[0]) : list(items, !types.has("string"));
    };
    return { input: box([value].flat().join("\n")), write, advice: words.lines };
  }
  const takesScalar = choices.length > 0 || ["string", "number", "integer", "boolean"].some((it) => types.has(it));
  if (typeof value !== "string" || !takesScalar || types.has("array") || /^[&*]/.test(written)) {
    return { input: box(written), write: typed, advice: words.yaml };
  }
  const write = (/** @type {string} */ text) => scalar(text, !isText && !types.has("object"));
  const options = types.size === 0 ? choices : types.has("boolean") && !types.has("number") ? ["true", "false"] : [];
  if (options.length > 0) {
    const all = [...new Set(["", ...options, value])];
    return { input: make("select", {}, ...all.map((it) => new Option(it, it, false, it === value))), write };
  }
  const isLong = LONG_TEXTS.includes(path[path.length - 1]) || value.includes("\n");
  return { input: isLong ? box(value) : make("input", { value }), write };
}

/** @param {string} text with commands between backticks */
function hint(text) {
  const parts = text.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part));
  return make("p", { className: "hint", hidden: !text }, ...parts);
}
