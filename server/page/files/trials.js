// Hangs what a running search has explored below its branch, as nodes that the server lacks.

import { has, put, remove } from "./tree.js";

// The search numbers its nodes afresh each time. A name made of the first tokens on the way to a
// node lasts, and so does its card.
export function showTrials(branch, explored) {
  if (!has(branch)) return;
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
      tokens: [{ text: text || "∎" }],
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
