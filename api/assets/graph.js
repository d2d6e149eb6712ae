// Pan and zoom for a graph that the server has laid out.

const MARGIN = 20;
/** Below this scale a name cannot be read, so a large graph opens on its chosen task. */
const READABLE = 0.6;
const STEP = 1.25;
/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };

class Graph extends HTMLElement {
  #x = 0;
  #y = 0;
  #scale = 1;
  #wasDragged = false;
  #chosen = "";

  constructor() {
    super();
    this.addEventListener("pointerdown", (event) => this.#drag(event));
    this.addEventListener("dragstart", (event) => event.preventDefault());
    this.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.#press(event.key)) event.preventDefault();
    });
    this.addEventListener("focusin", ({ target }) => {
      if (target instanceof Element && target.matches(".node:focus-visible")) this.#reveal(target);
    });
    this.addEventListener("click", (event) => {
      if (this.#wasDragged && event.detail > 0) event.preventDefault();
      else if (event.target instanceof HTMLElement) this.#press(event.target.dataset.zoom ?? "");
    });
    document.addEventListener("refreshed", () => this.#follow());
  }

  connectedCallback() {
    const [width, height] = this.#size;
    const scale = Math.max(Math.min((this.clientWidth - 2 * MARGIN) / width, 1), READABLE);
    this.style.height = `${Math.min(Math.max(height * scale + 4 * MARGIN, 170), 400)}px`;
    this.#fit(READABLE);
    this.#follow();
  }

  get #size() {
    return [Number(this.dataset.width), Number(this.dataset.height)];
  }

  /** Brings the chosen task into view when it is another, or has moved. */
  #follow() {
    const node = this.querySelector(".node[aria-current]") ?? this.querySelector(".node[data-first]");
    const chosen = `${node?.getAttribute("href")} ${node?.getAttribute("transform")}`;
    if (node && chosen !== this.#chosen) this.#reveal(node);
    this.#chosen = chosen;
  }

  /** @param {Element} node */
  #reveal(node) {
    const [box, view] = [node.getBoundingClientRect(), this.getBoundingClientRect()];
    const across = box.left < view.left || box.right > view.right;
    const down = box.top < view.top || box.bottom > view.bottom;
    this.#move(
      across ? (view.left + view.right - box.left - box.right) / 2 : 0,
      down ? (view.top + view.bottom - box.top - box.bottom) / 2 : 0,
    );
  }

  /** @param {number} least the smallest scale at which to show all of it */
  #fit(least) {
    const [width, height] = this.#size;
    const fitting = Math.min((this.clientWidth - 2 * MARGIN) / width, (this.clientHeight - 2 * MARGIN) / height, 1);
    this.#scale = fitting < least ? 0.85 : fitting;
    this.#x = Math.max((this.clientWidth - width * this.#scale) / 2, MARGIN);
    this.#y = Math.max((this.clientHeight - height * this.#scale) / 2, MARGIN);
    this.#move(0, 0);
  }

  /**
   * @param {number} right
   * @param {number} down
   */
  #move(right, down) {
    this.#x += right;
    this.#y += down;
    const canvas = /** @type {SVGElement} */ (this.querySelector(".canvas"));
    canvas.style.transform = `translate(${this.#x}px, ${this.#y}px) scale(${this.#scale})`;
  }

  /**
   * Keeps the point at `x` and `y` where it is.
   * @param {number} factor
   */
  #zoom(factor, x = this.clientWidth / 2, y = this.clientHeight / 2) {
    const change = Math.min(Math.max(this.#scale * factor, 0.002), 3) / this.#scale;
    this.#scale *= change;
    this.#move((x - this.#x) * (1 - change), (y - this.#y) * (1 - change));
  }

  /**
   * @param {string} key
   * @returns {boolean} whether it is one of ours
   */
  #press(key) {
    const arrow = ARROWS[key];
    if (arrow) this.#move(...arrow);
    else if (key === "+" || key === "=") this.#zoom(STEP);
    else if (key === "-") this.#zoom(1 / STEP);
    else if (key === "0") this.#fit(0);
    else return false;
    return true;
  }

  /**
   * The wheel scrolls the page until the graph has been clicked. A pinch comes with `ctrlKey`.
   * @param {WheelEvent} event
   */
  #wheel(event) {
    if (!event.ctrlKey && !event.metaKey && !this.matches(":focus-within")) return;
    event.preventDefault();
    const view = this.getBoundingClientRect();
    const turn = Math.min(Math.max(event.deltaY, -50), 50);
    this.#zoom(Math.exp(-turn / 200), event.clientX - view.left, event.clientY - view.top);
  }

  /** @param {PointerEvent} start */
  #drag(start) {
    this.#wasDragged = false;
    if (start.button !== 0 || !(start.target instanceof SVGElement)) return;
    const drag = new AbortController();
    let last = start;
    /** @param {PointerEvent} event */
    const move = (event) => {
      this.#wasDragged ||= Math.hypot(event.x - start.x, event.y - start.y) > 4;
      this.#move(event.x - last.x, event.y - last.y);
      last = event;
    };
    addEventListener("pointermove", move, { signal: drag.signal });
    addEventListener("pointerup", () => drag.abort(), { signal: drag.signal });
    addEventListener("pointercancel", () => drag.abort(), { signal: drag.signal });
  }
}

customElements.define("remora-graph", Graph);
