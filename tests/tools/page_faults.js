// Loaded into each page by test_every_page.py. Each check returns the faults that it finds.

(() => {
  const CONTROLS = "a[href], button, input, select, textarea, summary";
  /** These are meant to be moved or scrolled sideways. */
  const PANNED = "remora-graph, .grid, pre, .skip, .icons, svg *, textarea, [data-pans]";
  /** Code and values, and the editor's descriptions of keys, which come from the English schema. */
  const QUOTED = "code, pre, kbd, textarea, noscript, .lines, .value, .mono, [lang=en], #fields .hint";
  const all = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility({ visibilityProperty: true }));
  const named = (it) => `<${it.localName} class="${it.getAttribute("class") ?? ""}"> ${it.textContent.trim().slice(0, 40)}`;

  function outOfSight() {
    const width = document.documentElement.clientWidth;
    const isCutOff = (it) => {
      const [box, card] = [it.getBoundingClientRect(), it.parentElement.closest(".card")?.getBoundingClientRect()];
      return box.width > 0 && (box.left < -1 || box.right > Math.min(width, card?.right ?? width) + 1);
    };
    const cutOff = all("body *").filter((it) => !it.closest(PANNED) && isCutOff(it));
    const spills = (label) => {
      const [own, box] = [label.getBBox(), label.parentElement.querySelector("rect").getBBox()];
      return own.x + own.width > box.width;
    };
    const runsOver = (cell) => cell.scrollWidth > cell.clientWidth + 1;
    return [
      ...(document.documentElement.scrollWidth > width ? ["the page scrolls sideways"] : []),
      ...cutOff.slice(0, 3).map((it) => `cut off: ${named(it)}`),
      ...all(".node text").filter(spills).map((it) => `out of its box: ${it.textContent}`),
      ...all("table:not(.grid) td").filter(runsOver).map((it) => `runs over its cell: ${named(it)}`),
    ];
  }

  /** Every text that a reader sees or hears, other than code and values. */
  function texts() {
    const found = [document.title.replace(" · Remora", "")];
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const isQuoted = walker.currentNode.parentElement.closest(QUOTED);
      if (!isQuoted) found.push(walker.currentNode.data);
    }
    for (const name of ["title", "placeholder", "aria-label"]) {
      for (const it of document.querySelectorAll(`[${name}]`)) found.push(it.getAttribute(name));
    }
    return [...new Set(found.map((text) => text.replace(/\s+/g, " ").trim()))];
  }

  let unreached = new Set();
  let unseen = [];
  document.addEventListener("keyup", () => {
    const it = document.activeElement;
    if (!unreached.delete(it)) return;
    const box = it.getBoundingClientRect();
    const isInView = box.right > 0 && box.left < innerWidth && box.bottom > 0 && box.top < innerHeight;
    // A date's field shows the focus on one of its parts.
    const isMarked = getComputedStyle(it).outlineStyle !== "none" || it.type === "date";
    // No browser draws it while its window lacks the focus, as Firefox's can without a screen.
    if (!isInView || (!isMarked && document.hasFocus())) unseen.push(`its focus cannot be seen: ${named(it)}`);
  });

  /** The header is the same everywhere, so only the overview has it tabbed through. */
  function beginTabbing() {
    const scope = location.pathname === "/remora/" ? document.body : document.querySelector("main");
    scope.focus();
    const isStop = (it) => it.getAttribute("tabindex") !== "-1" && !it.disabled && (it.type !== "radio" || it.checked);
    unreached = new Set(all(CONTROLS).filter((it) => scope.contains(it) && isStop(it)));
    const isNamed = (it) => it.labels?.length || it.ariaLabel || it.title || (!it.labels && it.textContent.trim()) || it.matches("button:not(:empty)");
    const isForMouse = (it) => getComputedStyle(it).cursor === "pointer" && !it.closest(`${CONTROLS}, label, [tabindex]`);
    unseen = [
      ...[...unreached].filter((it) => !isNamed(it)).map((it) => `has no name: ${it.outerHTML.slice(0, 80)}`),
      ...all("main *").filter(isForMouse).map((it) => `only for a mouse: ${named(it)}`),
    ];
  }

  window.faults = {
    outOfSight,
    texts,
    beginTabbing,
    stopsLeft: () => [...unreached].filter((it) => it.isConnected).length,
    ofKeyboard: () => [...unseen, ...[...unreached].filter((it) => it.isConnected).slice(0, 3).map((it) => `Tab does not reach: ${named(it)}`)],
  };
})();
