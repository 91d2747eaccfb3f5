// Says whether the page is live: in the header, and when it is not, in a line that stays in view.

const live = document.querySelector("#live");
const offline = document.querySelector("#offline");
const held = document.querySelector("#held");

function duration(milliseconds) {
  const seconds = Math.max(Math.floor(milliseconds / 1000), 0);
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
  return minutes ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}

// The header's word, and the line.
function describe({ stopped, dated, problem, upToDate, overdue, age, rowsAge }) {
  const old = `Its figures are ${duration(age)} old.`;
  if (problem) return [stopped ? "Stopped" : "Stale", old];
  if (stopped) return ["Stopped", `This page is stopped. ${old}`];
  if (upToDate === "nothing") return ["On hold", `This page is on hold while you use it. ${old}`];
  if (overdue) return ["Updating", `This page is being updated. ${old}`];
  if (upToDate === "all") return [dated ? "Not live" : "Live", ""];
  return ["On hold", `Rows are on hold while you use them. The list is ${duration(rowsAge)} old.`];
}

// A screen reader repeats an alert whenever it is written.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function showFreshness(state) {
  const [word, line] = describe(state);
  offline.hidden = !state.refreshes || !state.problem;
  write(offline.querySelector("[role=alert]"), state.problem);
  write(offline.querySelector(".age"), state.problem && line);
  held.hidden = !state.refreshes || Boolean(state.problem) || !line;
  write(held, held.hidden ? "" : line);
  if (!live) return;
  live.hidden = !state.refreshes;
  live.setAttribute("aria-pressed", !state.stopped);
  live.classList.toggle("on", word === "Live");
  live.classList.toggle("bad", Boolean(state.problem));
  write(live, word);
}
