// Follows one attempt's log. All of it can be searched, and part of it is shown: at first, its end.

const POLL_MS = 700;
const SHOWN_LINES = 2000;
const SHOWN_LINE_LENGTH = 5000;
/** A longer line is shown from this far before its match. */
const BEFORE_MATCH = 200;
/** This much of a long log's end is shown while the rest is read. */
const PREVIEW_BYTES = 64 << 10;
/** More than a master keeps of an ended log, so only a flood that is followed live reaches it. */
const KEPT_CHARACTERS = 32 << 20;
/** ECMA-48's control sequences (colours, moves), strings (links, titles), other escapes, and lone controls. */
const ESCAPES =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are what is to be removed
  /\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x00-\x08\x0e-\x1f\x7f]/g;

/** @typedef {{next: number, stored_until: number, complete: boolean, attempt_ended: boolean}} Position */
/** @typedef {"" | "reading" | "following" | "unfinished" | "gone" | "noAnswer"} Status */

/** The text that has been read, as a terminal would show it. */
class Lines {
  /** The last one has no line end yet. */
  kept = [""];
  dropped = 0;
  #characters = 0;
  /** The last line as it came, since an escape in it may be incomplete. */
  #unended = "";
  #decoder = new TextDecoder();

  get count() {
    return this.kept.length - (this.kept.at(-1) ? 0 : 1);
  }

  /**
   * @param {ArrayBuffer} bytes
   * @param {boolean} areLast
   */
  add(bytes, areLast) {
    const fresh = this.#decoder.decode(bytes, { stream: !areLast });
    const text = this.#unended + fresh;
    this.#unended = text.slice(text.lastIndexOf("\n") + 1);
    this.#characters -= this.kept.pop()?.length ?? 0;
    const plain = text.replace(ESCAPES, "");
    this.kept = this.kept.concat(plain.split(/\r?\n/));
    this.#characters += plain.length;
    let count = 0;
    while (this.#characters > KEPT_CHARACTERS && count < this.kept.length - 1) {
      this.#characters -= this.kept[count++].length + 1;
    }
    this.kept.splice(0, count);
    this.dropped += count;
  }

  /**
   * The numbers of the lines that match, or of all.
   * @param {RegExp | null} pattern
   */
  find(pattern) {
    const numbers = [];
    for (let index = 0, count = this.count; index < count; index++) {
      if (!pattern || pattern.test(this.kept[index])) numbers.push(this.dropped + index + 1);
    }
    return numbers;
  }
}

/** Its texts come from its `data-` attributes, in the page's language. */
class Log extends HTMLElement {
  static observedAttributes = ["src"];

  #view = document.createElement("div");
  #summary = document.createElement("span");
  #earlier = button(() => this.#turn(1 - SHOWN_LINES));
  #later = button(() => this.#turn(SHOWN_LINES - 1));
  #latest = button(() => this.#showUntil(Infinity));
  #reading = new AbortController();
  #lines = new Lines();
  /** Whether `#lines` is only the end of the log, so that its lines' numbers are not known. */
  #isPreview = false;
  /** @type {Status} */
  #status = "";
  /** The numbers of the lines that the search lets through. */
  #found = [0];
  /** The number of the last line to show. */
  #until = Infinity;
  /** Whether `#until` was set only because the reader had scrolled back. */
  #isHeld = false;
  /** @type {{number: number, pattern: RegExp | null} | null} the match that has been opened */
  #opened = null;

  connectedCallback() {
    Object.assign(this.#view, { className: "lines", tabIndex: 0, role: "log", ariaLive: "off" });
    this.#view.ariaLabel = this.#text("label");
    this.#view.addEventListener("click", ({ target }) => {
      const row = target instanceof Element ? target.closest(".found > div") : null;
      if (row instanceof HTMLElement && getSelection()?.isCollapsed) this.#open(row);
    });
    this.#view.addEventListener("keydown", (event) => this.#press(event));
    this.#view.addEventListener("scroll", () => {
      if (this.#isHeld && this.#isAtEnd) this.#showUntil(Infinity);
      else this.#summarize();
    });
    const buttons = { earlier: this.#earlier, later: this.#later, latest: this.#latest };
    for (const [name, each] of Object.entries(buttons)) each.textContent = this.#text(name);
    const footer = document.createElement("p");
    footer.append(this.#summary, ...Object.values(buttons));
    this.replaceChildren(this.#view, footer);
    this.#read();
  }

  disconnectedCallback() {
    this.#reading.abort();
  }

  /**
   * @param {string} _
   * @param {string | null} old
   */
  attributeChangedCallback(_, old) {
    if (old === null) return;
    this.#search.value = "";
    this.#read();
  }

  get #search() {
    return /** @type {HTMLInputElement} */ (document.getElementById(this.dataset.search ?? ""));
  }

  get #pattern() {
    const sought = this.#search.value;
    return sought ? new RegExp(`(${sought.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i") : null;
  }

  get #distanceToEnd() {
    return this.#view.scrollHeight - this.#view.scrollTop - this.#view.clientHeight;
  }

  get #isAtEnd() {
    return this.#distanceToEnd < 30;
  }

  /** How many of the found lines are not after the last one shown. */
  get #shownEnd() {
    return this.#found.findLastIndex((number) => number <= this.#until) + 1;
  }

  /**
   * @param {string} name
   * @param {string[]} values
   */
  #text(name, ...values) {
    let next = 0;
    return (this.dataset[name] ?? "").replace(/\{(\d?)\}/g, (_, digit) => values[digit ? digit - 1 : next++]);
  }

  /**
   * @param {number} from
   * @param {AbortSignal} signal
   * @returns {Promise<{position: Position, bytes: ArrayBuffer} | null>} `null` if the log is gone
   */
  async #fetch(from, signal) {
    const response = await fetch(`${this.getAttribute("src")}&from=${from}`, { signal });
    if (response.status === 410) return null;
    const position = JSON.parse(response.headers.get("remora-log-position") ?? "");
    const bytes = await response.arrayBuffer();
    signal.throwIfAborted();
    return { position, bytes };
  }

  async #read() {
    this.#reading.abort();
    this.#reading = new AbortController();
    const { signal } = this.#reading;
    this.#search.addEventListener("input", () => this.#showUntil(Infinity), { signal });
    this.#search.addEventListener("keydown", (event) => this.#pressInSearch(event), { signal });
    const lines = new Lines();
    [this.#lines, this.#isPreview, this.#status, this.#opened] = [lines, false, "reading", null];
    this.#view.replaceChildren();
    this.#showUntil(Infinity);

    let [from, previewedUntil] = [0, 0];
    while (!signal.aborted) {
      let isBehind = false;
      try {
        const page = await this.#fetch(from, signal);
        if (!page) return this.#say("gone");
        const { next, stored_until, complete, attempt_ended } = page.position;
        isBehind = next < stored_until;
        if (from === 0 && isBehind) previewedUntil = await this.#preview(stored_until, signal);
        lines.add(page.bytes, complete);
        if (next > from && (next >= previewedUntil || !isBehind)) this.#showNews(lines);
        from = next;
        if (complete) return this.#say("");
        this.#say(isBehind ? "reading" : attempt_ended ? "unfinished" : "following");
      } catch {
        isBehind = false;
        if (!signal.aborted) this.#say("noAnswer");
      }
      if (!isBehind) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  }

  /**
   * Shows the end of a long log, which is where a failure's cause is.
   * @param {number} end
   * @param {AbortSignal} signal
   * @returns {Promise<number>} the offset up to which it has shown the log
   */
  async #preview(end, signal) {
    const tail = new Lines();
    for (let from = Math.max(end - PREVIEW_BYTES, 0); from < end; ) {
      const page = await this.#fetch(from, signal);
      if (!page || page.position.next === from) break;
      tail.add(page.bytes, false);
      from = page.position.next;
    }
    // The first line has lost its start.
    if (tail.count > 1) tail.kept.shift();
    [this.#lines, this.#isPreview] = [tail, true];
    this.#showUntil(Infinity);
    return end;
  }

  /** @param {Lines} lines */
  #showNews(lines) {
    const [wasAtEnd, distance, wasPreview] = [this.#isAtEnd, this.#distanceToEnd, this.#isPreview];
    [this.#lines, this.#isPreview] = [lines, false];
    if (wasPreview) {
      this.#view.replaceChildren();
      this.#showUntil(Infinity);
      this.#view.scrollTop -= distance;
      return;
    }
    // New lines must not push out those that somebody has scrolled back to.
    if (!wasAtEnd && this.#until === Infinity && lines.count > SHOWN_LINES) {
      [this.#until, this.#isHeld] = [this.#found.at(-1) ?? Infinity, true];
    }
    this.#show(wasAtEnd && this.#until === Infinity);
  }

  /** @param {number} number */
  #showUntil(number) {
    [this.#until, this.#isHeld] = [number, false];
    this.#show(true);
  }

  /**
   * Shows earlier or later lines. In a search, they are counted in matches.
   * @param {number} step
   */
  #turn(step) {
    const end = Math.max(this.#shownEnd + step, SHOWN_LINES);
    this.#showUntil(end < this.#found.length ? this.#found[end - 1] : Infinity);
    // The reader goes on from the line that was the last.
    if (step > 0) this.#scrollTo(this.#found[end - step - 1]);
  }

  /**
   * Leaves the search, for one of its lines with what came before and after.
   * @param {HTMLElement} match
   */
  #open(match) {
    const number = Number(match.dataset.number);
    if (!number) return;
    this.#opened = { number, pattern: this.#pattern };
    this.#search.value = "";
    const until = Math.max(number + SHOWN_LINES / 2, SHOWN_LINES);
    this.#showUntil(until < this.#lines.dropped + this.#lines.count ? until : Infinity);
    this.#scrollTo(number);
    this.#view.focus({ preventScroll: true });
  }

  /** @param {number} number */
  #scrollTo(number) {
    const row = this.#view.querySelector(`[data-number="${number}"]`);
    if (row) this.#view.scrollTop += row.getBoundingClientRect().top - this.#view.getBoundingClientRect().top - 60;
  }

  /** @param {KeyboardEvent} event */
  #pressInSearch(event) {
    // In an input method, Enter only ends the word.
    if (event.key !== "Enter" || event.isComposing) return;
    this.#view.focus();
    focus(this.#view.lastElementChild);
  }

  /**
   * The matches are one stop for Tab, and the arrow keys move among them.
   * @param {KeyboardEvent} event
   */
  #press(event) {
    if (!this.#pattern) return;
    const row = event.target !== this.#view && event.target instanceof HTMLElement ? event.target : null;
    const { firstElementChild: first, lastElementChild: last } = this.#view;
    if (event.key === "Enter" && row) this.#open(row);
    else if (event.key === "ArrowUp") focus(row ? row.previousElementSibling : last);
    else if (event.key === "ArrowDown") focus(row ? row.nextElementSibling : last);
    else if (event.key === "Home") focus(first);
    else if (event.key === "End" || event.key === "Enter") focus(last);
    else return;
    event.preventDefault();
  }

  /** @param {Status} status */
  #say(status) {
    this.#status = status;
    this.#summarize();
  }

  /** @param {boolean} toEnd */
  #show(toEnd) {
    const pattern = this.#pattern;
    this.#found = this.#lines.find(pattern);
    const end = this.#shownEnd;
    this.#draw(this.#found.slice(Math.max(end - SHOWN_LINES, 0), end), pattern);
    this.#view.classList.toggle("found", pattern !== null);
    if (toEnd) this.#view.scrollTop = this.#view.scrollHeight;
    this.#summarize();
  }

  #summarize() {
    const [count, found, end] = [this.#lines.count + this.#lines.dropped, this.#found.length, this.#shownEnd];
    const all = this.#text(count === 1 ? "oneLine" : "lines", count.toLocaleString("en"));
    const isFollowing = this.#until === Infinity && this.#isAtEnd;
    const parts = [this.#text(this.#status === "following" && !isFollowing ? "growing" : this.#status)];
    if (this.#pattern)
      parts.unshift(this.#text("found", found.toLocaleString("en"), all), found ? this.#text("hint") : "");
    else parts.unshift(count || this.#status ? this.#text("size", all) : this.#text("empty"));
    // A preview's figures would be those of its own few lines.
    const summary = this.#isPreview ? parts[parts.length - 1] : parts.join(" ");
    if (this.#summary.textContent !== summary) this.#summary.textContent = summary;
    this.#enable(this.#earlier, !this.#isPreview && end > SHOWN_LINES);
    this.#enable(this.#later, end < found);
    this.#enable(this.#latest, end < found || (this.#status === "following" && !isFollowing));
  }

  /**
   * @param {HTMLButtonElement} each
   * @param {boolean} isOffered
   */
  #enable(each, isOffered) {
    // A hidden button would drop the focus, and send the keyboard back to the top of the page.
    if (!isOffered && document.activeElement === each) this.#view.focus({ preventScroll: true });
    each.hidden = !isOffered;
  }

  /**
   * Leaves alone the rows that are right already, so that a selection outlasts new lines.
   * @param {number[]} numbers
   * @param {RegExp | null} sought
   */
  #draw(numbers, sought) {
    const wanted = new Map();
    for (const number of numbers) {
      const line = this.#lines.kept[number - this.#lines.dropped - 1];
      const isOpened = !sought && number === this.#opened?.number;
      const pattern = isOpened ? this.#opened?.pattern : sought;
      wanted.set(`${number} ${line.length} ${isOpened} ${pattern}`, { number, line, pattern, isOpened });
    }
    for (const row of /** @type {HTMLElement[]} */ ([...this.#view.children])) {
      if (!wanted.has(row.dataset.signature)) row.remove();
    }
    let next = /** @type {HTMLElement | null} */ (this.#view.firstElementChild);
    for (const [signature, { number, line, pattern, isOpened }] of wanted) {
      if (next && next.dataset.signature === signature) {
        next = /** @type {HTMLElement | null} */ (next.nextElementSibling);
        continue;
      }
      const row = rowOf(line, pattern);
      Object.assign(row.dataset, { number: this.#isPreview ? "" : number, signature });
      if (isOpened) row.ariaCurrent = "true";
      if (sought) row.tabIndex = -1;
      this.#view.insertBefore(row, next);
    }
  }
}

/** @param {() => void} onclick */
function button(onclick) {
  return Object.assign(document.createElement("button"), { className: "small", onclick });
}

/** @param {Element | null} row */
function focus(row) {
  if (row instanceof HTMLElement) row.focus();
}

/**
 * @param {string} line
 * @param {RegExp | null} pattern
 */
function rowOf(line, pattern) {
  // Of a progress bar that redraws itself, a terminal shows the last state.
  const whole = pattern ? line.replaceAll("\r", " ↵ ") : (line.split("\r").findLast(Boolean) ?? "");
  const start = pattern && whole.length > SHOWN_LINE_LENGTH ? Math.max(whole.search(pattern) - BEFORE_MATCH, 0) : 0;
  const end = start + SHOWN_LINE_LENGTH;
  const text = `${start ? "… " : ""}${whole.slice(start, end)}${whole.length > end ? " …" : ""}`;
  const row = document.createElement("div");
  for (const [index, part] of (pattern ? text.split(pattern) : [text]).entries()) {
    row.append(index % 2 ? Object.assign(document.createElement("mark"), { textContent: part }) : part);
  }
  return row;
}

customElements.define("remora-log", Log);
