// On a phone, base.css shows each row of a table as a card. This gives each cell its column's heading.

const phone = matchMedia("(max-width: 820px)");

function label() {
  if (!phone.matches) return;
  for (const table of document.querySelectorAll("table")) {
    if (table.matches(".grid")) continue;
    const headings = [...(table.tHead?.rows[0]?.cells ?? [])].map((cell) => cell.textContent?.trim());
    for (const cell of table.querySelectorAll("td")) {
      const heading = cell.textContent?.trim() && !cell.querySelector(".name") && headings[cell.cellIndex];
      // A style, since live.js keeps those when it refreshes the page.
      cell.style.setProperty("--label", heading && cell.colSpan === 1 ? JSON.stringify(heading) : null);
    }
  }
}

phone.addEventListener("change", label);
document.addEventListener("refreshed", label);
label();
