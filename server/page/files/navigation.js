// The mouse and the keyboard in the tree. The arrows work as in any ARIA tree.

import { showAlternatives } from "./alternatives.js";
import { $ } from "./dom.js";
import { branchesOf, fold, select, tree } from "./tree.js";
import { focusSelected, locate } from "./view.js";

const SHORTCUTS = {
  g: "go-on",
  f: "fork",
  e: "edit",
  k: "keep",
  delete: "prune",
  backspace: "prune",
  escape: "stop",
  "?": "help",
};

const shownChildren = (node) => (node.folded ? [] : branchesOf(node));

function sibling(node, offset) {
  const siblings = node.parent ? branchesOf(node.parent) : [];
  return siblings[siblings.indexOf(node) + offset];
}

function lastShown(node) {
  const last = shownChildren(node).at(-1);
  return last ? lastShown(last) : node;
}

const nextOutside = (node) => node && (sibling(node, 1) ?? nextOutside(node.parent));

// Each gives the node to go to, if any.
const MOVES = {
  ArrowDown: (node) => shownChildren(node)[0] ?? nextOutside(node),
  ArrowUp: (node) => (sibling(node, -1) ? lastShown(sibling(node, -1)) : node.parent),
  ArrowRight: (node) => (node.folded ? fold(node, false) : branchesOf(node)[0]),
  ArrowLeft: (node) => (shownChildren(node).length ? fold(node, true) : node.parent),
  Home: () => tree.root,
  End: () => lastShown(tree.root),
};

$("tree").addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const node = tree.selected;
  const button = SHORTCUTS[event.key.toLowerCase()];
  if (MOVES[event.key]) {
    select(MOVES[event.key](node) ?? node);
    focusSelected();
  } else if (event.key === "Enter") {
    showAlternatives(node, 0);
  } else if (button) {
    if (!event.repeat) $(button).click();
  } else {
    return;
  }
  event.preventDefault();
});

$("tree").addEventListener("click", ({ target }) => {
  const { node, index } = locate(target);
  if (!node || node.trial) return;
  select(node);
  if (target.matches(".fold")) fold(node, !node.folded);
  const isSelectingText = !getSelection().isCollapsed;
  if (index >= 0 && !isSelectingText) showAlternatives(node, index);
});
