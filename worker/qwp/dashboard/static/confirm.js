// Asks before a drastic change.

import { pauseClicks } from "./double_click.js";

const dialog = document.querySelector("#confirm");

export const isAsking = () => dialog.open;

// Resolves to whether the person agreed.
export function ask(question, button) {
  const yes = dialog.querySelector("[value=yes]");
  dialog.querySelector("#question").textContent = question;
  yes.textContent = button.textContent;
  const declines = button.textContent.startsWith("Cancel") ? "Keep it" : "Cancel"; // not two Cancels
  dialog.querySelector("[value=no]").textContent = declines;
  yes.classList.toggle("danger", button.classList.contains("danger"));
  dialog.returnValue = ""; // Escape leaves the last answer there
  dialog.showModal();
  pauseClicks(dialog);
  return new Promise((resolve) => {
    // The event comes late, so it may be that of the question before.
    dialog.onclose = () => dialog.open || resolve(dialog.returnValue === "yes");
  });
}
