// Keeps a filter's fields from showing one thing while another applies.

import { main } from "./page.js";

const fields = () => [...main.querySelectorAll("form.filters input:not([type=hidden])")];

// A field drops the line breaks of the value that it was given.
const isEdited = (field) => field.value.trim() !== field.defaultValue.replace(/[\r\n]/g, "").trim();

export const unappliedField = () => fields().find(isEdited);

// After Back, a browser puts in what was typed last, which is the filter of the page that it left.
addEventListener("pageshow", () => {
  if (performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return;
  setTimeout(() => main.querySelectorAll("form.filters").forEach((form) => form.reset()));
});
