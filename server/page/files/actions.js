// What the user can do to a branch. Each throws an Error whose message is for the user.

import { $, ask } from "./dom.js";
import { checkRoomToGrow, follow } from "./growth.js";
import { announce } from "./notice.js";
import { call, open, refresh } from "./session.js";
import { hasEnded, isTip, pathTo, put, select, subtree, tree } from "./tree.js";
import { focusSelected, reveal } from "./view.js";
import { counted } from "./words.js";

const MAX_AT_ONCE = 128; // of one request

// The value of a number field, brought within its bounds.
export function amount(id) {
  const { valueAsNumber, min, max } = $(id);
  return Math.min(Math.max(Math.round(valueAsNumber) || 0, Number(min)), Number(max));
}

export function grow(nodes, length = amount("length")) {
  return follow(nodes[0], "grow", { ids: nodes.map((node) => node.id), max_tokens: length });
}

// What "Go on" grows: the branch itself or, if its text goes on in others, their ends.
export function openTips(node) {
  const tips = isTip(node) ? [node] : subtree(node).filter(isTip);
  return tips.filter((tip) => !tip.busy && !hasEnded(tip)).slice(0, MAX_AT_ONCE);
}

export const goOn = (node) => grow(openTips(node));

// Makes children, and selects the first if it is the only one.
export async function sprout(node, fields) {
  checkRoomToGrow();
  const children = (await call("POST", node, "fork", fields)).branches.map(put);
  select(children.length === 1 ? children[0] : children[0].parent);
  focusSelected();
  reveal(children[0]);
  return children;
}

export async function fork(node, at) {
  await grow(await sprout(node, { n: amount("count"), at }));
}

export async function takeAlternative(node, at, alternative) {
  const children = await sprout(node, { at, token: alternative.id });
  await (alternative.end ? refresh() : grow(children));
}

export function search(node, { method, width, answer, length }) {
  const options = { method, width, ...(answer && { answer }) };
  if (method === "mcts") options.budget_tokens = 2 * width * length; // it never ends by itself
  return follow(node, "generate", { search: options, n: width, max_tokens: length });
}

export const stop = (node) => call("POST", node, "stop");

function confirmPruning(count, question) {
  $("confirm-title").textContent = question;
  return count <= 1 || ask($("confirm"));
}

async function showPruned({ pruned }) {
  await refresh();
  focusSelected();
  announce(`Pruned ${counted(pruned.length, "branch", "branches")}.`);
}

export async function prune(node) {
  const count = subtree(node).length;
  const question = node.parent
    ? `Prune this branch and the ${counted(count - 1, "other")} below it?`
    : "Prune the whole tree?";
  if (!(await confirmPruning(count, question))) return;
  await stop(node);
  const answer = await call("DELETE", node);
  await (node.parent ? showPruned(answer) : open(""));
}

// How many branches "Keep" prunes.
export const countOthers = (node) =>
  subtree(tree.root).length - subtree(node).length - pathTo(node.parent).length;

export async function keep(node) {
  const count = countOthers(node);
  if (!(await confirmPruning(count, `Keep this branch, and prune ${count} others?`))) return;
  await stop(tree.root);
  await showPruned(await call("POST", node, "keep"));
}

// A download and a change of settings need branches that are at rest.
export async function settle(node) {
  if (subtree(node).some((each) => each.busy)) await stop(node);
}
