// Remembers which jobs are ticked, by their keys, for each list and across its pages.
//
// In a form with data-ticks (the list's name) and data-most-ticks:
//   [name=key]     a job's box           #tick-all    the box for the whole page
//   .tick-count    says how many         .untick      a button that clears them
//   [data-ticked]  a button that sends them; "{jobs}" in its question becomes "3 jobs"

import { notify } from "./notices.js";
import { main, recall, remember } from "./page.js";

const boxesOf = (form) => [...form.querySelectorAll("[name=key]")];
const number = (count) => count.toLocaleString("en");

const countedJobs = (count) => `${number(count)} job${count === 1 ? "" : "s"}`;

// What is stored counts, and never the boxes: after Back, a browser ticks those by position.
export const ticksOf = (list) => recall(`ticks ${list}`) ?? [];

export function aboutTicks(question, form) {
  const count = ticksOf(form.dataset.ticks).length;
  const unseen = count - boxesOf(form).filter((box) => box.checked).length;
  const warning = unseen ? ` Of these, ${number(unseen)} cannot be seen on this page.` : "";
  return question && question.replace("{jobs}", countedJobs(count)) + warning;
}

function store(list, keys) {
  remember(`ticks ${list}`, keys.length ? keys : null);
  showTicks();
}

export function untick(list, keys) {
  const gone = new Set(keys);
  store(list, ticksOf(list).filter((key) => !gone.has(key)));
}

function tick(form, keys) {
  const all = [...new Set([...ticksOf(form.dataset.ticks), ...keys])];
  const most = Number(form.dataset.mostTicks);
  if (all.length <= most) return store(form.dataset.ticks, all);
  const message = `At most ${countedJobs(most)} can be selected. For more, use a filter.`;
  notify({ message, tone: "warn" });
  showTicks();
}

export function showTicks(root = main) {
  const form = root.querySelector("[data-ticks]");
  if (!form) return;
  const [ticks, boxes] = [new Set(ticksOf(form.dataset.ticks)), boxesOf(form)];
  for (const box of boxes) box.checked = ticks.has(box.value);
  const here = boxes.filter((box) => box.checked).length;
  const elsewhere = ticks.size > here ? `, ${number(ticks.size - here)} not on this page` : "";
  form.classList.toggle("ticked", ticks.size > 0);
  form.querySelector(".tick-count").textContent = `${number(ticks.size)} selected${elsewhere}`;
  const all = form.querySelector("#tick-all");
  if (!all) return;
  all.checked = here > 0 && here === boxes.length;
  all.indeterminate = here > 0 && here < boxes.length;
}

main.addEventListener("change", ({ target }) => {
  const form = target.closest("[data-ticks]");
  if (!form || !target.matches("[name=key], #tick-all")) return;
  const boxes = target.id === "tick-all" ? boxesOf(form) : [target];
  const keys = boxes.filter((box) => !box.closest("tr[aria-disabled]")).map((box) => box.value);
  if (target.checked) tick(form, keys);
  else untick(form.dataset.ticks, keys);
});

main.addEventListener("click", ({ target, defaultPrevented }) => {
  if (target.matches(".untick") && !defaultPrevented) store(target.form.dataset.ticks, []);
});

showTicks();
