// The page reads without this script, which only adds sorting, hiding and the opening of a data set's details.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const collator = new Intl.Collator("en", { numeric: true });

// A cell's leading number, as in "1,234", "0.52 ± 0.04" or "< 0.001". Words, such as "timeout", give NaN.
function numberIn(cell) {
  const text = cell.textContent.trim().replaceAll(",", "");
  return text.startsWith("<") ? 0 : parseFloat(text);
}

// Numbers come first in either direction, then words, and then blank cells.
function compareCells(first, second, direction) {
  const keys = [first, second].map((cell) => {
    const text = cell.textContent.trim();
    const number = cell.classList.contains("number") ? numberIn(cell) : NaN;
    return { text, number, kind: text === "" ? 2 : Number.isNaN(number) ? 1 : 0 };
  });
  const [a, b] = keys;
  return a.kind - b.kind || direction * (a.kind === 0 ? a.number - b.number : collator.compare(a.text, b.text));
}

// The parts of a wide table hold the same rows, so all of them take the order of the one that was clicked.
function sortBy(heading) {
  const grid = heading.closest(".grid");
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const cells = [...heading.closest("table").tBodies[0].rows].map((row) => row.cells[heading.cellIndex]);
  const order = [...cells.keys()].sort((a, b) => compareCells(cells[a], cells[b], direction));
  for (const body of all("tbody", grid)) {
    const rows = [...body.rows];
    body.append(...order.map((position) => rows[position]));
  }
  all("[aria-sort]", grid).forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
}

for (const heading of all("th")) {
  // A heading that names a data set sorts like any other, so it stops being a link.
  all("a", heading).forEach((link) => link.replaceWith(...link.childNodes));
  const button = Object.assign(document.createElement("button"), { type: "button" });
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => sortBy(heading));
}

const chooser = document.getElementById("methods");
const boxes = chooser ? all("input", chooser) : [];
const pointsOf = (box) => all(`svg [id^="method-${box.value}-"]`);

function hideUnticked() {
  const hidden = new Set(boxes.filter((box) => !box.checked).map((box) => box.value));
  for (const element of all("[data-method]")) {
    element.hidden = element.dataset.method.split(" ").some((method) => hidden.has(method));
  }
  boxes.forEach((box) => pointsOf(box).forEach((point) => point.toggleAttribute("hidden", !box.checked)));
  chooser.querySelector("output").value = hidden.size ? `(${hidden.size} of ${boxes.length} hidden)` : "";
  chooser.classList.toggle("in-use", hidden.size > 0);
}

if (chooser) {
  chooser.hidden = false;
  chooser.addEventListener("change", hideUnticked);
  for (const button of all("button", chooser)) {
    button.addEventListener("click", () => {
      boxes.forEach((box) => (box.checked = button.value === "all"));
      hideUnticked();
    });
  }
  // Each point of the plot gives its name under the pointer, since not all have room for one.
  for (const box of boxes) {
    for (const point of pointsOf(box)) {
      const title = document.createElementNS(point.namespaceURI, "title");
      title.textContent = box.parentElement.querySelector(".name").textContent;
      point.prepend(title);
    }
  }
}

// Not every browser opens the folded details that a link leads into.
function openDetails(address) {
  const details = document.getElementById(address.slice(1))?.closest("details");
  if (details) details.open = true;
}

all("td a").forEach((link) => link.addEventListener("click", () => openDetails(link.hash)));
openDetails(location.hash);
