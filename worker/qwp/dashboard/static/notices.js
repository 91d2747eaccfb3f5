// Notices float over the page. A good one goes by itself, and any other stays until dismissed.

import { pauseClicks } from "./double_click.js";
import { recall, remember } from "./page.js";

const GOOD_FOR = 8000; // ms
const area = document.querySelector(".notices");
const shown = () => [...area.querySelectorAll("[role=status]")];
const forNextPage = new Set();

export function notify({ message, tone }) {
  for (const old of shown()) {
    if (old.dataset.tone === "good" || old.textContent === message) old.remove();
  }
  const notice = document.createElement("p");
  const dismiss = document.createElement("button");
  Object.assign(notice, { className: `notice ${tone}`, role: "status" });
  Object.assign(dismiss, { className: "quiet dismiss", ariaLabel: "Dismiss" });
  dismiss.onclick = () => {
    notice.remove();
    pauseClicks(); // it may have covered a button
  };
  notice.dataset.tone = tone;
  area.append(notice);
  notice.append(message, dismiss);
  area.scrollTop = area.scrollHeight;
  if (tone === "good") setTimeout(() => notice.remove(), GOOD_FOR);
  return notice;
}

// Shows a notice on the next page of this tab. Returns a function that takes that back.
export function notifyNextPage(notice) {
  forNextPage.add(notice);
  return () => forNextPage.delete(notice);
}

// Stored only between two pages, since a duplicated tab gets a copy of what is stored.
addEventListener("pagehide", () => {
  const all = shown().map((each) => ({ message: each.textContent, tone: each.dataset.tone }));
  const undismissed = all.filter(({ tone }) => tone === "warn" || tone === "bad");
  remember("notices", [...(recall("notices") ?? []), ...undismissed, ...forNextPage]);
  // Back may bring this page out of the browser's memory, and it must not hand them on again.
  for (const notice of shown()) notice.remove();
  forNextPage.clear();
});

// They may name jobs, which whoever comes next must not see.
document.querySelector("form[action$='sign-out']")?.addEventListener("submit", () => {
  for (const notice of shown()) notice.remove();
});

// These came with the page, after a form that the browser sent itself.
for (const notice of shown()) {
  notice.remove();
  notify({ message: notice.textContent, tone: notice.dataset.tone });
}
for (const notice of recall("notices") ?? []) {
  notify(notice);
  pauseClicks(); // a click may have led here
}
remember("notices", null);
