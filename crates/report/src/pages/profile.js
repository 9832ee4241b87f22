"use strict";
const all = (selector) => [...document.querySelectorAll(selector)];

for (const point of all("#timeline a")) {
  point.addEventListener("click", (event) => {
    event.preventDefault();
    all("#timeline a").forEach((other) => other.classList.toggle("chosen", other === point));
    all("section").forEach((section) => (section.hidden = `#${section.id}` !== point.getAttribute("href")));
  });
}

for (const flame of all(".flames button")) {
  flame.addEventListener("click", () => {
    flame.parentElement.style.setProperty("--from", flame.style.getPropertyValue("--left"));
    flame.parentElement.style.setProperty("--span", flame.style.getPropertyValue("--width"));
  });
}

const titles = all(".functions thead th:not(:last-child)");
for (const title of titles) {
  title.addEventListener("click", () => {
    const body = title.closest("table").tBodies[0];
    const count = (row) => Number(row.cells[title.cellIndex].textContent.replaceAll(",", ""));
    body.append(...[...body.rows].sort((one, other) => count(other) - count(one)));
    titles.forEach((other) => (other.ariaSort = other === title ? "descending" : null));
  });
}

for (const link of all(".functions a")) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}
