// The pane with the text of the draft's files, one at a time. Each keeps its own cursor and history.

import { library, words } from "./editor-page.js";

const { EditorState, EditorView, HighlightStyle, keymap, tags } = library;

const THEME = EditorView.theme({
  "&": { height: "100%", color: "var(--text)", backgroundColor: "var(--card)" },
  "&.cm-focused": { outline: "2px solid var(--accent)", outlineOffset: "-2px" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.55" },
  ".cm-content": { caretColor: "var(--text)" },
  ".cm-gutters": { color: "var(--quiet)", backgroundColor: "var(--sunken)", borderColor: "var(--line)" },
  ".cm-tooltip, .cm-panels": { color: "var(--text)", backgroundColor: "var(--card)", borderColor: "var(--line)" },
  ".cm-button, .cm-textfield": { color: "var(--text)", background: "var(--sunken)" },
  // CodeMirror's own marks are `data:` images, which the content security policy blocks.
  ".cm-lintRange-error, .cm-lint-marker-error": { "--tone": "light-dark(#bd2330, #ff8087)" },
  ".cm-lintRange-warning, .cm-lint-marker-warning": { "--tone": "light-dark(#8a5a00, #e8b750)" },
  ".cm-lintRange": { backgroundImage: "none", textDecoration: "underline wavy var(--tone)" },
  ".cm-lint-marker": { content: "normal", borderRadius: "50%", background: "var(--tone)", scale: "0.7" },
});

/** Left to the browser, typing over coloured text would copy its colour as an inline style, which is blocked too. */
const OVERTYPING = EditorView.domEventHandlers({
  /** @type {(event: InputEvent, view: any) => boolean} */
  beforeinput: ({ inputType, data }, view) => {
    const { state } = view;
    if (inputType !== "insertText" || !data || state.selection.main.empty || state.readOnly) return false;
    view.dispatch(state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});

const COLOURS = HighlightStyle.define([
  { tag: tags.propertyName, color: "var(--accent)" },
  { tag: tags.comment, color: "var(--quiet)", fontStyle: "italic" },
  { tag: tags.string, color: "light-dark(#17743a, #56c97c)" },
  { tag: [tags.labelName, tags.typeName], color: "light-dark(#6d3fc9, #bb9cff)" },
]);

/** @typedef {{ place: number[], severity: string, message: string }} Problem */

export class TextPane {
  /** The path of the file that is shown. The workflow's own text has none. */
  path = "";
  /** @type {Map<string, any>} */
  #states = new Map();
  #view;
  #listener;

  /**
   * @param {HTMLElement} host
   * @param {object} listener
   * @param {(path: string, text: string) => void} listener.changed
   * @param {() => boolean} listener.isLocked
   * @param {(context: any) => object | null} listener.suggest
   * @param {(path: string) => boolean} listener.isYaml
   */
  constructor(host, listener) {
    // The content security policy allows no `<style>`. In a shadow root, CodeMirror needs none.
    const root = host.attachShadow({ mode: "open" });
    this.#view = new EditorView({ root, parent: root });
    this.#listener = listener;
    // Outside the shadow root nothing tells that this is typing, and `g r` would leave the page.
    host.addEventListener("keydown", (event) => !event.ctrlKey && !event.metaKey && event.stopPropagation());
  }

  /** @returns {string} */
  get text() {
    return this.#view.state.sliceDoc();
  }

  /**
   * @param {string} path
   * @param {string | null} text none for a file that cannot be edited
   */
  show(path, text) {
    this.#states.set(this.path, this.#view.state);
    const kept = this.#states.get(path);
    this.path = path;
    this.#view.setState(text && kept?.sliceDoc() === text ? kept : this.#state(text));
  }

  /**
   * Starts over with no history, so that an undo cannot take back what a merge has brought.
   * @param {string} text the workflow's own
   */
  reset(text) {
    this.#states.clear();
    this.path = "";
    this.#view.setState(this.#state(text));
  }

  /**
   * Replaces only what differs, as a step that can be undone.
   * @param {string} text
   */
  change(text) {
    const old = this.text;
    let [from, kept] = [0, 0];
    const shorter = Math.min(old.length, text.length);
    while (from < shorter && old[from] === text[from]) from++;
    while (kept < shorter - from && old.at(-1 - kept) === text.at(-1 - kept)) kept++;
    this.#view.dispatch({ changes: { from, to: old.length - kept, insert: text.slice(from, text.length - kept) } });
    this.reveal(from);
  }

  /** @param {number} offset */
  reveal(offset) {
    const { scrollDOM } = this.#view;
    const { top } = this.#view.lineBlockAt(offset);
    // Only the pane moves: on a phone, the form that is being filled in must stay in view.
    const isInView = scrollDOM.scrollTop <= top && top < scrollDOM.scrollTop + scrollDOM.clientHeight - 40;
    if (!isInView) scrollDOM.scrollTop = top - 40;
  }

  /** @param {number[]} place */
  goTo([line, column]) {
    this.#view.dispatch({ selection: { anchor: this.#offset(line, column) }, scrollIntoView: true });
    this.#view.focus();
  }

  /** @param {Problem[]} problems */
  mark(problems) {
    const diagnostics = problems.map(({ place: [line, column, lastLine, end], severity, message }) => {
      return { from: this.#offset(line, column), to: this.#offset(lastLine, end), severity, message };
    });
    this.#view.dispatch(library.setDiagnostics(this.#view.state, diagnostics));
  }

  /**
   * @param {number} number
   * @param {number} column
   */
  #offset(number, column) {
    const { doc } = this.#view.state;
    const line = doc.line(Math.min(number, doc.lines));
    return Math.min(line.from + column, line.to);
  }

  /** @param {string | null} text */
  #state(text) {
    const { changed, isLocked, isYaml, suggest } = this.#listener;
    const activateOnCompletion = (/** @type {any} */ option) => option.hasValues;
    const completion = library.autocompletion({ override: [suggest], icons: false, activateOnCompletion });
    const extensions = [
      THEME,
      OVERTYPING,
      library.lineNumbers(),
      library.lintGutter(),
      library.history(),
      library.syntaxHighlighting(COLOURS),
      isYaml(this.path) ? [library.yaml(), completion] : [],
      // A script with Windows line ends keeps them.
      this.path && text?.includes("\r\n") ? EditorState.lineSeparator.of("\r\n") : [],
      EditorState.readOnly.of(text === null || isLocked()),
      EditorState.phrases.of({ Find: words.find, Replace: words.replace }),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": words.text }),
      EditorView.updateListener.of((/** @type {any} */ update) => {
        if (update.docChanged) changed(this.path, update.state.sliceDoc());
      }),
      keymap.of([{ key: "Tab", run: library.acceptCompletion }, library.indentWithTab]),
      keymap.of([...library.defaultKeymap, ...library.historyKeymap, ...library.searchKeymap, ...library.lintKeymap]),
    ];
    return EditorState.create({ doc: text ?? "", extensions });
  }
}
