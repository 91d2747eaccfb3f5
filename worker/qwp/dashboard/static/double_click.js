// Keeps the second half of a double click from pressing whatever the first put under the pointer.

import { main } from "./page.js";

const DOUBLE_CLICK = 500; // ms, the usual setting
const pauses = new Map(); // how many are under way in each area

// Buttons that change something in `area` do nothing until `work` is over, and a moment after.
export async function pauseClicks(area = main, work = null) {
  const count = (change) => {
    pauses.set(area, (pauses.get(area) ?? 0) + change);
    area.ariaDisabled = pauses.get(area) ? "true" : null;
  };
  count(1);
  try {
    await work;
  } finally {
    setTimeout(count, DOUBLE_CLICK, -1);
  }
}

function isUnintended({ target, detail: clicks }) {
  const paused = target.closest("[aria-disabled=true]");
  if (target.closest("dialog")) return clicks > 1 || (clicks === 1 && paused); // 0 is a key
  const changes = target.closest("main button")?.form?.method === "post";
  return changes ? clicks > 1 || paused : clicks > 1 && paused;
}

for (const type of ["mousedown", "click"]) {
  addEventListener(type, (event) => isUnintended(event) && event.preventDefault(), true);
}

addEventListener("keydown", (event) => {
  // Enter on a box would press the form's first button, whichever that is.
  if (event.key === "Enter" && (event.repeat || event.target.type === "checkbox")) {
    event.preventDefault();
  }
});
