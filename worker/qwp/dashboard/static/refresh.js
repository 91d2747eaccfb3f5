// Fetches the page again and again, and keeps track of how old what it shows is.

import { isAsking } from "./confirm.js";
import { showFreshness } from "./freshness.js";
import { rowsInUse, showAll, showChangeTo, showInPlace } from "./hold.js";
import { errorIn, main, pageIn, recall, remember } from "./page.js";

const TICK = 250; // ms, as are all times here
const USUAL_INTERVAL = 2000;
const LATE = 3000; // a request that takes longer gets a warning
const GIVE_UP = 30000;
const SILENT = "The dashboard is not answering, so this page is out of date.";

// By Date.now(), which unlike performance.now() goes on while the computer sleeps.
let figuresAt = Date.now();
let rowsAt = figuresAt;
let finishedAt = figuresAt;
let request = null; // the one under way
let upToDate = "all"; // as in hold.js
let problem = "";

const askedInterval = () => main.querySelector("[data-refresh]")?.dataset.refresh;
const isStopped = () => Boolean(recall("stopped")) && !Number(askedInterval());

// Zero for a page that is not refreshed.
function interval() {
  const asked = askedInterval();
  if (asked) return 1000 * Number(asked) || 0;
  return "live" in document.body.dataset ? USUAL_INTERVAL : 0;
}

function showUnlessInUse(fresh) {
  const selection = getSelection();
  if (isAsking() || (!selection.isCollapsed && selection.containsNode(main, true))) return "nothing";
  return rowsInUse() ? showInPlace(fresh) : showAll(fresh);
}

async function fetchPage(signal, show) {
  const startedAt = Date.now();
  const response = await fetch(location.href, { headers: { "X-Refresh": "1" }, signal });
  const page = await pageIn(response);
  signal.throwIfAborted();
  if (!page) throw new Error("a proxy answered in the dashboard's place");
  if (response.redirected) return location.replace(response.url);
  const error = response.ok ? "" : errorIn(page);
  upToDate = show(page.querySelector("main"));
  problem = upToDate === "nothing" && error ? `This page is out of date. ${error}` : "";
  if (upToDate === "nothing") return;
  document.title = page.title;
  figuresAt = startedAt;
  if (upToDate === "all") rowsAt = startedAt;
}

async function checkHealth(signal) {
  const response = await fetch("./healthz", { signal });
  problem = response.ok ? "" : SILENT;
}

// One at a time, so that an older answer never replaces a newer one.
async function run(task) {
  request?.controller.abort();
  const own = (request = { controller: new AbortController(), startedAt: Date.now() });
  const timer = setTimeout(() => own.controller.abort(), GIVE_UP);
  try {
    await task(own.controller.signal);
  } catch {
    if (request === own) problem = SILENT;
  }
  clearTimeout(timer);
  if (request !== own) return;
  [request, finishedAt] = [null, Date.now()];
  report();
}

// Shows what an action did, even if refreshing is stopped. `row` is where its button was, if in a
// table, and `settled` is false if it was refused or may not have been done.
export function refreshAfterAction(row, settled) {
  const show = (fresh) => {
    if (!settled) return showUnlessInUse(fresh);
    return row?.isConnected && rowsInUse() ? showChangeTo(row, fresh) : showAll(fresh);
  };
  return run((signal) => fetchPage(signal, show));
}

function refresh() {
  run(isStopped() ? checkHealth : (signal) => fetchPage(signal, showUnlessInUse));
}

function report() {
  const now = Date.now();
  if (request && now - request.startedAt > LATE) problem = SILENT;
  showFreshness({
    refreshes: interval() > 0,
    stopped: isStopped(),
    dated: Boolean(main.querySelector("[data-dated]")),
    problem,
    upToDate,
    overdue: now - figuresAt > interval() + LATE, // as when the tab was hidden
    age: now - figuresAt,
    rowsAge: now - rowsAt,
  });
}

function tick() {
  const due = interval() && Date.now() - finishedAt >= interval();
  if (due && !request && !document.hidden) refresh();
  report();
}

export function keepFresh() {
  document.querySelector("#live")?.addEventListener("click", () => {
    remember("stopped", isStopped() ? null : true);
    refresh();
    report();
  });
  document.addEventListener("visibilitychange", tick);
  setInterval(tick, TICK);
  tick();
}
