// Refreshes the page in place, asks before drastic changes, and ticks every box at once.

const EVERY = 2000;
const main = document.querySelector("main");
const dialog = document.querySelector("#confirm");
const live = document.querySelector("#live");
let submitting = false;

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// Make `shown` like `fresh`, keeping its nodes, and with them focus and whatever is being typed.
function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.isEqualNode(fresh)) return;
  for (const { name } of [...shown.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  let next = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    // Whitespace between rows has no key. Matching it with later whitespace would remove the rows
    // in between, so insert it as new.
    if (child.nodeType === Node.TEXT_NODE && next?.nodeType !== Node.TEXT_NODE) {
      shown.insertBefore(child, next);
      continue;
    }
    let match = next;
    while (match && keyOf(match) !== keyOf(child)) match = match.nextSibling;
    if (!match) {
      shown.insertBefore(child, next);
      continue;
    }
    while (next !== match) next = removed(next);
    next = match.nextSibling;
    patch(match, child);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

let holdUntil = 0;
for (const type of ["pointermove", "keyup"]) {
  main.addEventListener(type, ({ target }) => {
    holdUntil = target.closest("[data-hold]") ? performance.now() + 2 * EVERY : 0;
  });
}

// Rows must not move under someone who is choosing among them.
function inUse() {
  const choosing = performance.now() < holdUntil || main.querySelector("[name=key]:checked");
  return submitting || dialog.open || choosing || !getSelection().isCollapsed;
}

const isLive = () => sessionStorage.getItem("live") !== "off";

function showState() {
  live.setAttribute("aria-pressed", isLive());
  live.textContent = !isLive() ? "Stopped" : inUse() ? "On hold" : "Live";
  live.classList.toggle("on", isLive() && !inUse());
}

async function refresh() {
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(30000) };
  const response = await fetch(location.href, options);
  if (response.redirected) return location.assign(response.url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main#main");
  if (!fresh) throw new Error("a proxy answered in the dashboard's place");
  if (!isLive() || inUse()) return;
  document.title = page.title;
  patch(main, fresh);
}

async function keepFresh() {
  if (isLive() && !document.hidden && !inUse()) {
    const answered = await refresh().then(() => true, () => false);
    document.querySelector("#offline").hidden = answered || submitting;
  }
  showState();
  setTimeout(keepFresh, EVERY);
}

if (live) {
  live.hidden = false;
  live.addEventListener("click", () => {
    sessionStorage.setItem("live", isLive() ? "off" : "on");
    showState();
  });
  showState();
  setTimeout(keepFresh, EVERY);
}

let asking = null; // the button whose question is open
let confirmed = null;

main.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (submitting) return event.preventDefault();
  if (button?.dataset.confirm && button !== confirmed) {
    event.preventDefault();
    asking = button;
    const yes = dialog.querySelector("[value=yes]");
    dialog.querySelector("#question").textContent = button.dataset.confirm;
    yes.textContent = button.textContent;
    yes.classList.toggle("danger", button.classList.contains("danger"));
    dialog.showModal();
  } else if (event.target.method === "post") {
    submitting = true;
    button?.setAttribute("aria-busy", "true");
  }
});

dialog.addEventListener("submit", ({ submitter }) => {
  if (submitter.value !== "yes") return;
  confirmed = asking;
  asking.form.requestSubmit(asking);
});

addEventListener("pageshow", (event) => event.persisted && location.reload());

main.addEventListener("change", ({ target }) => {
  if (target.id !== "tick-all") return;
  for (const box of target.form.querySelectorAll("[name=key]")) box.checked = target.checked;
});

// Enter on a box would press the form's first button, whichever that is.
main.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.type === "checkbox") event.preventDefault();
});

document.body.classList.add("scripted");
