"use strict";
// Building elements, and bringing those on the page up to date without disturbing a reader.
// Users' text reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  if (tag === "p") element.dir = "auto";
  return element;
}

function withAttributes(attributes, element) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? (node.id || node.classList?.[0] || "")}`;

function isBeingRead(node) {
  if (!(node instanceof Element)) return false;
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
  return isSelected || node.contains(document.activeElement) || Boolean(node.querySelector("details[open]"));
}

// Gives `parent` these children, changing only what differs. A node that stays keeps its selection, focus and place
// on the screen. A row that should go but is being read stays behind, marked, until the reader lets go of it.
function patch(parent, children) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
    spare.get(keyOf(node)).push(node);
  }
  const wanted = children.filter(Boolean).map((fresh) => {
    const old = spare.get(keyOf(fresh))?.shift();
    return old ? patchNode(old, fresh) : fresh;
  });
  const left = new Set([...spare.values()].flat());
  for (const node of left) {
    if (node.nodeName === "LI" && node.dataset.key && isBeingRead(node)) node.classList.add("left");
    else node.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    // A node that is moved loses its selection and focus, so what stands in its way is moved instead.
    const givesWay = (other) => other instanceof Text || isBeingRead(node);
    while (next && next !== node && (left.has(next) || (node.parentNode === parent && node instanceof Element && givesWay(next)))) {
      const passed = next;
      next = next.nextSibling;
      if (!left.has(passed)) parent.append(passed);
    }
    if (next === node) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchNode(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (!(old instanceof Element)) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.data.length));
    else old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patch(old, [...fresh.childNodes]);
  return old;
}
