// Reading a workflow's text, and changing one value in it. A change touches only that value's characters, so the
// order, the spacing and the comments of the rest stay as they were typed.

import { library } from "./editor-page.js";

const { isMap, isScalar, isSeq, Parser, parseDocument, stringify } = library;

/** Scalars stay text, as they do for the master. */
const READING = { schema: "failsafe", merge: true, logLevel: "silent" };
const WRITING = { lineWidth: 0, doubleQuotedAsJSON: true };

/**
 * A value as it is written after `key:`. Further lines are indented as if the key were at the margin.
 * @typedef {{ block: string, flow: string, hasOwnComments?: boolean }} Written
 */

/** @type {Written} */
export const NOTHING = { block: "", flow: "" };

/**
 * @param {string} text
 * @param {boolean} isLenient gives what can be made out in spite of errors
 * @returns {any} `undefined` if it is not YAML
 */
export function read(text, isLenient = false) {
  try {
    const document = parseDocument(text, READING);
    return isLenient || document.errors.length === 0 ? (document.toJS({ maxAliasCount: 10_000 }) ?? {}) : undefined;
  } catch {
    return undefined;
  }
}

/** @param {any} value */
export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * @param {any} value
 * @param {string[]} path
 * @returns {any}
 */
export const at = (value, path) =>
  path.reduce((map, key) => (isObject(map) && Object.hasOwn(map, key) ? map[key] : undefined), value);

/**
 * @param {string} text
 * @param {boolean} mayBeBare a number or a switch is then written without quotes
 * @returns {Written}
 */
export function scalar(text, mayBeBare = false) {
  if (mayBeBare && /^(-?\d+(\.\d+)?|true|false)$/.test(text)) return { block: ` ${text}`, flow: ` ${text}` };
  const block = stringify({ k: text }, WRITING).slice("k:".length, -1);
  const isPlain = block === ` ${text}` && !/[,:[\]{}]/.test(text);
  return { block, flow: isPlain ? block : ` ${JSON.stringify(text)}` };
}

/**
 * @param {string[]} items
 * @param {boolean} mayBeBare
 * @returns {Written}
 */
export function list(items, mayBeBare) {
  const written = items.map((item) => scalar(item, mayBeBare));
  const flow = ` [${written.map((it) => it.flow.trimStart()).join(", ")}]`;
  return { block: flow.length <= 60 ? flow : written.map((it) => `\n  -${it.block}`).join(""), flow };
}

/**
 * @param {string} text what someone has typed as YAML
 * @returns {Written | undefined} none if it is not YAML
 */
export function typed(text) {
  const document = parseDocument(text, READING);
  if (document.errors.length > 0) return undefined;
  const { contents } = document;
  const isBlock = (isMap(contents) || isSeq(contents)) && !contents.flow;
  const block = indented(`${isBlock ? "\n" : " "}${text.trimEnd()}`, 2);
  if (!isBlock) return { block, flow: block, hasOwnComments: true };
  const flow = document.toString({ ...WRITING, collectionStyle: "flow", verifyAliasOrder: false }).trimEnd();
  return { block, flow: indented(` ${flow}`, 2), hasOwnComments: true };
}

/**
 * @param {[string, Written][]} entries
 * @returns {Written}
 */
export function map(entries) {
  const key = (/** @type {string} */ name) => scalar(name).flow.trimStart();
  return {
    block: entries.map(([name, value]) => indented(`\n${key(name)}:${value.block}`, 2)).join(""),
    flow: ` {${entries.map(([name, value]) => `${key(name)}:${value.flow || " "}`).join(", ")}}`,
  };
}

/** A parsed text, with the places of its values. */
export class Source {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    this.root = parseDocument(text, READING).contents;
  }

  /**
   * Follows `path` for as long as it leads through maps that are written there.
   * @param {string[]} path
   * @returns {{ parent: any, pair: any }[]}
   */
  steps(path) {
    const steps = [];
    let parent = this.root;
    for (const key of path) {
      if (!isMap(parent)) break;
      const pair = parent.items.find((/** @type {any} */ it) => it.key?.value === key);
      steps.push({ parent, pair });
      parent = pair?.value;
    }
    return steps;
  }

  /**
   * @param {string[]} path
   * @returns {number | undefined} where its key is
   */
  offsetOf(path) {
    return this.steps(path)[path.length - 1]?.pair?.key.range[0];
  }

  /**
   * A value as it is written, without the indentation of its place.
   * @param {string[]} path
   */
  written(path) {
    const { parent, pair } = this.steps(path)[path.length - 1] ?? {};
    if (!pair) return "";
    const [first, ...rest] = this.text.slice(...this.#valueRange(parent, pair)).split("\n");
    const margins = rest.filter((line) => line.trim()).map((line) => line.search(/\S/));
    const margin = Math.min(...margins) - (/^\s*[|>]/.test(first) ? 1 : 0);
    return [...(first.trim() ? [first.trim()] : []), ...rest.map((line) => line.slice(margin))].join("\n");
  }

  /**
   * @param {string[]} path
   * @param {Written | undefined} value none removes the key
   * @param {boolean} dropsComments whether those within a removed value go with it
   * @returns {string | undefined} the new text, or none if that would mean something else anywhere else
   */
  changed(path, value, dropsComments = false) {
    const text = value ? this.#with(path, value) : this.#without(path, dropsComments);
    const [before, after] = [read(this.text), read(text)];
    if (before === undefined || after === undefined) return undefined;
    // An alias can be read only within the whole text.
    const meant = value ? (read(`k:${value.block}\n`) ?? { k: at(after, path) }).k : undefined;
    const isMeant = canonical(at(after, path), []) === canonical(meant, []);
    return isMeant && canonical(before, path) === canonical(after, path) ? text : undefined;
  }

  /**
   * @param {string[]} path
   * @param {Written} value
   */
  #with(path, value) {
    const steps = this.steps(path);
    const { parent, pair } = steps.at(-1) ?? {};
    const missing = path.slice(pair ? steps.length : Math.max(steps.length - 1, 0));
    const written = missing.reduceRight((inner, key) => map([[key, inner]]), value);
    if (!parent) return `${this.text.replace(/[^\n]$/, "$&\n")}${written.block.replaceAll("\n  ", "\n").slice(1)}\n`;

    const last = parent.items.at(-1);
    const margin = this.#column((pair ?? last)?.key.range[0] ?? parent.range[0]);
    if (!pair && parent.flow) {
      const end = last ? this.#valueRange(parent, last)[1] : parent.range[0] + 1;
      return this.#spliced(end, end, (last ? ", " : "") + indented(written.flow.slice(2, -1), margin));
    }
    if (!pair) {
      const end = this.#valueRange(parent, last)[1];
      return this.#spliced(end, end, indented(written.block.replaceAll("\n  ", "\n"), margin));
    }
    const [from, to] = this.#valueRange(parent, pair);
    if (parent.flow) return this.#spliced(from, to, indented(written.flow || " ", margin));
    const comments = written.hasOwnComments ? [] : this.#comments(from, to);
    const [first, ...rest] = written.block.split("\n");
    const isBeside = comments.length > 0 && comments[0].offset < this.#lineEnd(from);
    const beside = isBeside ? comments.shift() : undefined;
    const gap = beside ? (/[ \t]*$/.exec(this.text.slice(from, beside.offset))?.[0] ?? " ") : "";
    const lines = [first + gap + (beside?.source ?? ""), ...rest].join("\n");
    const start = pair.key.range[0];
    const above = comments.map((it) => `${it.source}\n${" ".repeat(margin)}`).join("");
    return this.#spliced(start, to, above + this.text.slice(start, from) + indented(lines, margin));
  }

  /**
   * @param {string[]} path
   * @param {boolean} dropsComments
   */
  #without(path, dropsComments) {
    const { parent, pair } = this.steps(path)[path.length - 1] ?? {};
    if (!pair) return this.text;
    const [start, [, end]] = [pair.key.range[0], this.#valueRange(parent, pair)];
    if (parent.flow) {
      const comma = /^\s*,[ \t]*/.exec(this.text.slice(end))?.[0].length;
      const from = comma ? start : this.text.slice(0, start).replace(/,\s*$/, "").length;
      return this.#spliced(from, end + (comma ?? 0), "");
    }
    const margin = this.#column(start);
    const comments = dropsComments ? [] : this.#comments(start, end);
    return this.#spliced(start - margin, end + 1, comments.map((it) => `${" ".repeat(margin)}${it.source}\n`).join(""));
  }

  /**
   * From after the colon to the value's end. In a block, that is the end of its last line.
   * @param {any} parent
   * @param {any} pair
   * @returns {[number, number]}
   */
  #valueRange(parent, pair) {
    const from = pair.key.range[1] + (/^\s*:/.exec(this.text.slice(pair.key.range[1]))?.[0].length ?? 0);
    let leaf = pair.value;
    while ((isMap(leaf) || isSeq(leaf)) && !leaf.flow) {
      const last = leaf.items.at(-1);
      leaf = isSeq(leaf) ? last : (last.value ?? last.key);
    }
    // With `|+`, the empty lines at the end belong to the value.
    const keepsLines = isScalar(leaf) && leaf.type?.startsWith("BLOCK") && leaf.value.endsWith("\n\n");
    const end = keepsLines ? leaf.range[1] - 1 : this.text.slice(0, leaf?.range[1] ?? 0).trimEnd().length;
    return [from, parent.flow ? Math.max(from, end) : this.#lineEnd(Math.max(from, end))];
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  #comments(from, to) {
    /** @type {{ offset: number, source: string }[]} */
    const found = [];
    const visit = (/** @type {any} */ token) => {
      if (token?.type === "comment") found.push(token);
      else if (typeof token === "object" && token !== null) Object.values(token).forEach(visit);
    };
    visit([...new Parser().parse(this.text)]);
    return found.filter(({ offset }) => from <= offset && offset < to).sort((a, b) => a.offset - b.offset);
  }

  /** @param {number} offset */
  #column(offset) {
    return offset - (this.text.slice(0, offset).lastIndexOf("\n") + 1);
  }

  /** @param {number} offset */
  #lineEnd(offset) {
    return `${this.text}\n`.indexOf("\n", offset);
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {string} insert
   */
  #spliced(from, to, insert) {
    return this.text.slice(0, from) + insert + this.text.slice(to);
  }
}

/**
 * Indents each line after the first.
 * @param {string} text
 * @param {number} columns
 */
function indented(text, columns) {
  return text.replace(/\n(?=[^\n])/g, `\n${" ".repeat(columns)}`);
}

/**
 * A value for comparing: with its keys in order, and without `skipped` and whatever is empty.
 * @param {any} value
 * @param {string[]} skipped
 * @returns {string}
 */
function canonical(value, skipped) {
  if (Array.isArray(value)) return `[${value.map((item) => canonical(item, []))}]`;
  if (!isObject(value)) return value ? JSON.stringify(value) : "";
  const keys = Object.keys(value).filter((key) => skipped.length !== 1 || key !== skipped[0]);
  const entries = keys.sort().map((key) => [key, canonical(value[key], key === skipped[0] ? skipped.slice(1) : [])]);
  const filled = entries.filter(([, text]) => text).map(([key, text]) => `${JSON.stringify(key)}:${text}`);
  return filled.length > 0 ? `{${filled}}` : "";
}
