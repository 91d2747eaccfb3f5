// What happens when a button of a POST form is pressed: ask, send, say what it did, and show it.

import { ask } from "./confirm.js";
import { pauseClicks } from "./double_click.js";
import { unappliedField } from "./filters.js";
import { notify, notifyNextPage } from "./notices.js";
import { main } from "./page.js";
import { refreshAfterAction } from "./refresh.js";
import { send, unknown } from "./send.js";
import { aboutTicks, ticksOf, untick } from "./ticks.js";

const PATIENCE = 4000; // ms. Then a notice says that there is no answer, and other buttons work.
const unanswered = new Set(); // URLs

// Everything is read at the press, so that no refresh can change what a question was about.
function actionOf(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const row = button.closest("tbody tr");
  const action = {
    url: button.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href,
    label: button.ariaLabel ?? button.textContent.trim(),
    question: button.dataset.confirm,
    keys: [],
    body,
    row,
  };
  if (!("ticks" in form.dataset)) return action;
  body.delete("key");
  if ("ticked" in button.dataset) {
    action.keys = ticksOf(form.dataset.ticks);
    action.question = aboutTicks(action.question, form);
    for (const key of action.keys) body.append("key", key);
  } else if (row) {
    action.keys = [row.dataset.key];
  }
  return { ...action, list: form.dataset.ticks };
}

function isThisPage(url) {
  const [here, there] = [new URL(location.href), new URL(url, location.href)];
  const agrees = ([name, value]) => here.searchParams.get(name)?.trim() === value.trim();
  return there.pathname === here.pathname && [...there.searchParams].every(agrees);
}

async function answerTo(action) {
  const message = `"${action.label}" has had no answer yet, so it is unknown whether it is done.`;
  let waiting = null;
  const timer = setTimeout(() => (waiting = notify({ message, tone: "waiting" })), PATIENCE);
  const takeBack = notifyNextPage(unknown(action.label, "You left before the answer came."));
  unanswered.add(action.url);
  const answer = await send(action);
  unanswered.delete(action.url);
  clearTimeout(timer);
  waiting?.remove();
  takeBack();
  return answer;
}

async function perform(action, button) {
  button.ariaBusy = "true";
  const answer = await answerTo(action);
  button.ariaBusy = null;
  const settled = answer.tone !== "bad";
  if (settled && action.list) untick(action.list, action.keys);
  if (answer.message) notify(answer);
  if (!answer.location || isThisPage(answer.location)) {
    return refreshAfterAction(action.row, settled);
  }
  if (answer.tone === "good") notifyNextPage(answer); // the others follow anyway
  location.assign(answer.location);
}

main.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  // A password manager needs to see the browser send the sign-in form.
  if (form.method !== "post" || !button || form.querySelector("[type=password]")) return;
  event.preventDefault();
  const action = actionOf(form, button);
  if (unanswered.has(action.url)) return;
  const field = action.question && !action.row && !action.keys.length && unappliedField();
  if (field) {
    const message = "Nothing was done: the filter that you typed is not applied yet. Apply it first.";
    notify({ message, tone: "warn" });
    return field.focus();
  }
  if (action.question && !(await ask(action.question, button))) return;
  const patience = new Promise((resolve) => setTimeout(resolve, PATIENCE));
  pauseClicks(main, Promise.race([perform(action, button), patience]));
});
