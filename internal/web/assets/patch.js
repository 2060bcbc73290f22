// Makes a part of the page like a fresh copy of it. Nodes that stay keep their
// focus, selection, scroll position and whatever was typed into them.

export function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return patchText(old, fresh.data);
  patchAttributes(old, fresh);
  patchChildren(old, fresh);
}

// Only the letters that differ are replaced, so that a selection in the rest holds.
function patchText(node, text) {
  const old = node.data;
  const shorter = Math.min(old.length, text.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && old[head] === text[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

// Nodes with the same key are the same thing, and are paired in order.
function keyOf(node) {
  const name = (attribute) => node.getAttribute?.(attribute);
  return `${node.nodeName} ${name("id") ?? name("data-key") ?? node.classList?.[0] ?? ""}`;
}

function patchChildren(parent, fresh) {
  const unused = new Map();
  for (const node of parent.childNodes) {
    const key = keyOf(node);
    unused.get(key)?.push(node) ?? unused.set(key, [node]);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const old = unused.get(keyOf(node))?.shift();
    if (old) patch(old, node);
    return old ?? node;
  });
  for (const node of [...unused.values()].flat()) {
    if (!holdsTyping(node)) node.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else move(parent, node, next);
  }
}

// Moving a node takes its focus and selection away, so they are given back.
function move(parent, node, next) {
  const focused = document.activeElement;
  const { anchorNode, anchorOffset, focusNode, focusOffset } = getSelection();
  parent.insertBefore(node, next);
  const lostFocus = node.contains(focused);
  if (lostFocus) focused.focus({ preventScroll: true });
  if (anchorNode && (lostFocus || node.contains(anchorNode) || node.contains(focusNode))) {
    getSelection().setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  }
}

// A form that someone is filling in stays, even if another has acknowledged the alert meanwhile.
function holdsTyping(node) {
  const typed = (input) => input.value !== input.defaultValue;
  return node.nodeName === "FORM" && [...node.querySelectorAll("input")].some(typed);
}
