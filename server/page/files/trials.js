// Hangs what a running search has explored below its branch, as nodes that the server lacks.

import { endOf, has, put, remove, tree } from "./tree.js";

// The cells that the open replies add to the tree's, as they are and if each were on its own.
function countCells(branch, explored) {
  const byId = new Map(explored.map((node) => [node.id, node]));
  const nBefore = tree.nPromptTokens + endOf(branch);
  const held = new Set();
  let unshared = -nBefore; // the branch itself is counted already
  for (const tip of explored.filter((node) => node.state === "open")) {
    unshared += nBefore;
    for (let node = tip; node.parent !== null; node = byId.get(node.parent)) {
      unshared += node.tokens.length;
      held.add(node);
    }
  }
  const used = [...held].reduce((sum, node) => sum + node.tokens.length, 0);
  return { used, unshared: Math.max(used, unshared) };
}

// The search numbers its nodes afresh each time. A name made of the first tokens on the way to a
// node lasts, and so does its card.
export function showTrials(branch, explored) {
  if (!has(branch)) return;
  branch.searchCells = countCells(branch, explored);
  const names = new Map([[0, branch.id]]);
  const shown = new Set();
  for (const { id, parent, text, tokens, state } of explored.slice(1)) {
    let name = `${names.get(parent)}/${tokens[0]}`;
    while (shown.has(name)) name += "+";
    names.set(id, name);
    shown.add(name);
    put({
      id: name,
      parent: names.get(parent),
      start: Infinity,
      tokens: [{ text: text.replaceAll("\n", "↵") }],
      busy: state === "open",
      trial: state,
    });
  }
  const visited = [branch];
  for (const node of visited) {
    for (const child of node.children.filter((each) => each.trial)) {
      if (shown.has(child.id)) visited.push(child);
      else remove(child);
    }
  }
}
