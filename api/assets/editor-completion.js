// Suggesting keys and values. A text that is being typed is seldom valid YAML, so the cursor's place is read from
// the indentation above it and the brackets before it.

const KEY_LINE = /^(\s*(?:- +)*)(["']?)([^\s#"'{[][^#:"']*?)\2\s*:(?:\s+(.*))?$/;
const WORD = /[\p{XID_Continue}/-]*$/u;

/**
 * @param {(text: string) => import("./editor-schema.js").Outline | undefined} outlineOf
 * @returns {(context: any) => object | null} a source for CodeMirror
 */
export function suggestions(outlineOf) {
  return ({ state, pos, explicit }) => {
    const line = state.doc.lineAt(pos);
    const [above, before] = [state.sliceDoc(0, line.from), state.sliceDoc(line.from, pos)];
    const place = placeOf(above, before);
    // Half a key would make a value of the lines around it.
    const isBare = !/[:{[]/.test(line.text);
    const outline = outlineOf(isBare ? above + state.sliceDoc(line.to) : state.sliceDoc());
    if (!outline) return null;

    const expression = /\{\{[^}|]*?([\w.]*)$/.exec(before);
    if (expression) {
      const options = outline.templateNames().map((label) => ({ label }));
      return expression[1] || explicit ? { from: pos - expression[1].length, options } : null;
    }
    const word = WORD.exec(before)?.[0] ?? "";
    if (!place || !(explicit || /[^-]/.test(word))) return null;
    const valuesAt = (/** @type {string[]} */ path) => {
      const { choices, types } = outline.shapeAt(path);
      const switches = types.has("boolean") && !types.has("number") ? ["true", "false"] : [];
      return [...choices, ...switches, ...outline.namesAt(path)];
    };
    const taken = [...(isBare ? Object.keys(place.path.reduce((it, key) => it?.[key], outline.workflow) ?? {}) : [])];
    const keys = place.takesKey ? Object.keys(outline.shapeAt(place.path).properties) : [];
    const keyOption = (/** @type {string} */ label) => {
      const path = [...place.path, label];
      const info = outline.shapeAt(path).description || undefined;
      const apply = /^\s*:/.test(state.sliceDoc(pos, line.to)) ? label : `${label}: `;
      return { label, apply, info, hasValues: valuesAt(path).length > 0 };
    };
    const values = place.takesValue ? valuesAt(place.path).map((label) => ({ label })) : [];
    const options = [...keys.filter((key) => !taken.includes(key)).map(keyOption), ...values];
    // What is typed in full needs no suggestion, and Enter should then begin a new line.
    return values.some((it) => it.label === word) && !explicit ? null : { from: pos - word.length, options };
  };
}

/**
 * @param {string} above the lines before the cursor's
 * @param {string} before its line up to the cursor
 * @returns {{ path: string[], takesKey: boolean, takesValue: boolean } | undefined} none in a comment or a script
 */
function placeOf(above, before) {
  if (/(^|\s)#/.test(before)) return undefined;
  const lead = /^\s*(?:- +)*/.exec(before)?.[0] ?? "";
  /** @type {string[]} */
  const path = [];
  let margin = lead.length;
  for (const line of above.split("\n").reverse()) {
    const [, indent, , key, value] = KEY_LINE.exec(line) ?? [];
    if (key === undefined || indent.length >= margin) continue;
    if (/^[|>]/.test(value ?? "")) return undefined;
    path.unshift(key);
    margin = indent.length;
  }

  /** @type {{ bracket: string, key: string }[]} */
  const open = [];
  let [key, text] = ["", ""];
  for (const [token] of before.slice(lead.length).matchAll(/"[^"]*"?|:\s|./g)) {
    if (/^:\s/.test(token) && !key) [key, text] = [text.trim(), ""];
    else if ("{[".includes(token) && !text.trim()) {
      open.push({ bracket: token, key });
      [key, text] = ["", ""];
    } else if (open.length > 0 && ",}]".includes(token)) {
      if (token !== ",") open.pop();
      [key, text] = ["", ""];
    } else text += token;
  }
  if (/\S\s/.test(text)) return undefined;
  const isInList = open.length > 0 ? open.at(-1)?.bracket === "[" : lead.includes("-");
  path.push(...[...open.map((it) => it.key), key].filter(Boolean));
  return { path, takesKey: !key && open.at(-1)?.bracket !== "[", takesValue: Boolean(key) || isInList };
}
