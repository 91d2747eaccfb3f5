// Updates the page without moving rows under someone who is choosing among them.

import { pauseClicks } from "./double_click.js";
import { main } from "./page.js";
import { keyOf, patchChildren } from "./patch.js";
import { showTicks } from "./ticks.js";

const AFTER_TOUCH = 5000; // ms. A finger cannot be seen on its way to the next tap.
const LISTS = "table[data-hold] > tbody, [data-hold]:not(table)";

let usesTouch = false; // then :hover stays on whatever was tapped last
let touchedUntil = 0;

for (const type of ["pointerdown", "pointermove"]) {
  addEventListener(type, ({ pointerType }) => (usesTouch = pointerType === "touch"));
}
for (const type of ["touchstart", "touchend", "touchcancel"]) {
  addEventListener(type, ({ target, touches }) => {
    if (!target.closest("[data-hold]")) touchedUntil = 0;
    else touchedUntil = touches.length ? Infinity : performance.now() + AFTER_TOUCH;
  });
}

export function rowsInUse() {
  // A notice may cover the row that the pointer was resting on.
  const pointed = usesTouch
    ? performance.now() < touchedUntil
    : document.querySelector("[data-hold]:hover, .notices:hover");
  return Boolean(pointed || main.querySelector("[data-hold] :is(:focus-visible, :checked)"));
}

// These three take the <main> of a newer page. They return what is now up to date: "all", the
// "figures" but not which rows there are or their order, or "nothing".

export function showAll(fresh) {
  main.style.minHeight = "";
  apply(fresh);
  return "all";
}

export function showInPlace(fresh) {
  // A restarted dashboard refuses the old token, and rows that are kept must still work.
  const token = fresh.querySelector("[name=csrf]")?.value;
  if (token) for (const field of main.querySelectorAll("[name=csrf]")) field.value = token;
  const sameRows = keepRows(fresh);
  if (wouldMoveRows(fresh)) return "nothing";
  keepHeight();
  apply(fresh);
  return sameRows ? "all" : "figures";
}

// What a row's own button did is shown even if heights change, but that row stays where it is.
export function showChangeTo(row, fresh) {
  if (!fresh.querySelector(LISTS)) return showAll(fresh);
  const remains = rowsOf(fresh).some((each) => keyOf(each) === keyOf(row));
  if (!remains) row.setAttribute("aria-disabled", "true");
  const top = row.getBoundingClientRect().top;
  const sameRows = keepRows(fresh);
  keepHeight();
  apply(fresh);
  if (row.isConnected) scrollBy(0, row.getBoundingClientRect().top - top);
  return sameRows ? "all" : "figures";
}

function apply(fresh) {
  const aimedAt = [...main.querySelectorAll("button:is(:hover, :focus-visible)")];
  const labels = () => aimedAt.map((each) => each.ariaLabel ?? each.textContent).join("\n");
  const before = labels();
  patchChildren(main, fresh);
  showTicks();
  if (labels() !== before) pauseClicks(); // such as a Pause that someone else has made a Resume
}

// A page that gets shorter while it is scrolled to its end would slide down.
function keepHeight() {
  main.style.minHeight = `${main.getBoundingClientRect().height}px`;
}

const rowsOf = (root) => [...root.querySelectorAll(LISTS)].flatMap((list) => [...list.children]);

// Gives `fresh` the rows that are shown, in their order. Returns whether it had just those already.
function keepRows(fresh) {
  const keys = (root) => rowsOf(root).map(keyOf).join("\n");
  const same = keys(main) === keys(fresh);
  const nameOf = (list) => list.closest("[data-hold]").getAttribute("aria-label");
  const freshLists = Map.groupBy(fresh.querySelectorAll(LISTS), nameOf);
  for (const list of main.querySelectorAll(LISTS)) {
    const freshList = freshLists.get(nameOf(list))?.shift();
    const freshRows = Map.groupBy(freshList?.childNodes ?? [], keyOf);
    const newest = (row) => freshRows.get(keyOf(row))?.shift() ?? row.cloneNode(true);
    freshList?.replaceChildren(...[...list.childNodes].map(newest));
  }
  return same;
}

// Tries the update on an unseen copy, since any text that wraps anew, in a row or above, moves them.
function wouldMoveRows(fresh) {
  const copy = main.cloneNode(true);
  Object.assign(copy.style, { position: "fixed", inset: "0 0 auto", visibility: "hidden" });
  main.after(copy);
  const rows = rowsOf(copy);
  const edges = (row) => {
    const { top, bottom, left } = row.getBoundingClientRect();
    return [top, bottom, left].map(Math.round);
  };
  const before = rows.map(edges).join();
  patchChildren(copy, fresh.cloneNode(true));
  showTicks(copy);
  const after = rows.map(edges).join();
  copy.remove();
  return before !== after;
}
