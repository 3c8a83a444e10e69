// Keeps the drawn tree like the copy, by touching only the cards of nodes that changed.

import { makeCard, paintCard } from "./card.js";
import { $ } from "./dom.js";
import { flush, has, pathTo, tree, watch } from "./tree.js";

const cards = new Map(); // by node
const nodes = new WeakMap(); // by item
let marks = new Map(); // the items that draw the way to the selected branch, and their class
let selectedItem = null;

// Children are only ever added last, and parents come before them.
function mount(node) {
  for (const step of pathTo(node).filter((each) => !cards.has(each))) {
    const card = makeCard(step);
    cards.set(step, card);
    nodes.set(card.item, step);
    (step.parent ? cards.get(step.parent).list : $("tree")).append(card.item);
  }
}

function markPath() {
  const wanted = new Map();
  for (const node of pathTo(tree.selected)) {
    let { item } = cards.get(node);
    wanted.set(item, "on-path");
    while ((item = item.previousSibling)) wanted.set(item, "before-path");
  }
  for (const [item, name] of marks) if (wanted.get(item) !== name) item.classList.remove(name);
  for (const [item, name] of wanted) if (marks.get(item) !== name) item.classList.add(name);
  marks = wanted;
}

// The selected item is the tree's one stop for the Tab key.
function markSelected() {
  const item = cards.get(tree.selected)?.item;
  if (item === selectedItem) return;
  if (selectedItem) Object.assign(selectedItem, { ariaSelected: false, tabIndex: -1 });
  if (item) Object.assign(item, { ariaSelected: true, tabIndex: 0 });
  selectedItem = item;
}

watch((changed) => {
  const hadFocus = $("tree").contains(document.activeElement);
  for (const node of changed) {
    if (has(node)) {
      if (!cards.has(node)) mount(node);
      paintCard(cards.get(node), node);
    } else {
      cards.get(node)?.item.remove();
      cards.delete(node);
    }
  }
  markPath();
  markSelected();
  if (hadFocus) selectedItem?.focus({ preventScroll: true });
});

export function reveal(node) {
  cards.get(node).box.scrollIntoView({ block: "nearest", inline: "nearest" });
}

export function focusSelected() {
  flush();
  if (!tree.selected) return;
  selectedItem.focus({ preventScroll: true });
  reveal(tree.selected);
}

$("compact").addEventListener("change", ({ target }) => {
  $("tree").classList.toggle("compact", target.checked);
  reveal(tree.selected);
});

export const tokenElement = (node, index) => cards.get(node)?.tokens.children[index];

// What an element of the tree stands for: its node, and which of its tokens, or -1.
export function locate(target) {
  const node = nodes.get(target.closest(".card")?.parentElement);
  return { node, index: node ? [...cards.get(node).tokens.children].indexOf(target) : -1 };
}
