// Choosing all the runs that a page lists.

const boxes = () => [.../** @type {NodeListOf<HTMLInputElement>} */ (document.querySelectorAll("input[form=chosen]"))];

function summarize() {
  const all = document.getElementById("choose-all");
  if (!(all instanceof HTMLInputElement)) return;
  const chosen = boxes().filter((box) => box.checked).length;
  all.checked = chosen > 0 && chosen === boxes().length;
  all.indeterminate = chosen > 0 && !all.checked;
}

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.id === "choose-all") {
    for (const box of boxes()) box.checked = target.checked;
  }
  summarize();
});

// A run that appears later has not been chosen.
document.addEventListener("refreshed", summarize);
