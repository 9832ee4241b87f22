"use strict";
const form = document.getElementById("filters");
const findings = [...document.querySelectorAll(".finding")].map((element) => {
  const searched = [...element.querySelectorAll(":scope > summary, .report, li > code")];
  return { element, text: searched.map((part) => part.textContent).join(" ").toLowerCase() };
});

function filter() {
  const words = form.elements.search.value.toLowerCase().split(/\s+/);
  const kinds = new FormData(form).getAll("kind");
  const withKnown = form.elements.known?.checked;
  let shown = 0;
  for (const { element, text } of findings) {
    const wanted = kinds.includes(element.dataset.kind) && (withKnown || !element.classList.contains("known"));
    element.hidden = !(wanted && words.every((word) => text.includes(word)));
    shown += element.hidden ? 0 : 1;
  }
  form.elements.shown.value = `${shown} of ${findings.length} shown`;
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
filter();
