// Makes one tree like another, keeping its nodes, and with them focus and whatever is being typed.

export const keyOf = (node) =>
  `${node.nodeName} ${node.dataset?.key ?? node.getAttribute?.("name") ?? ""}`;

// This takes nodes out of `fresh`.
export function patchChildren(shown, fresh) {
  let next = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    // Whitespace between rows has no key. Matching it with later whitespace would remove the rows
    // in between, so insert it as new.
    if (child.nodeType === Node.TEXT_NODE && next?.nodeType !== Node.TEXT_NODE) {
      shown.insertBefore(child, next);
      continue;
    }
    const key = keyOf(child);
    let match = next;
    while (match && keyOf(match) !== key) match = match.nextSibling;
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
  patchChildren(shown, fresh);
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
