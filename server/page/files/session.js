// Which tree is open. Its id is the URL's fragment, which a reload keeps and no request carries.

import { request } from "./api.js";
import { $ } from "./dom.js";
import { attempt, notify } from "./notice.js";
import { recall, remember } from "./storage.js";
import { flush, remove, select, sync, tree, watch } from "./tree.js";
import { focusSelected } from "./view.js";
import { duration } from "./words.js";

const BUSY_POLL_MS = 500;

let rootId = "";
let leaving = new AbortController();
let nRefreshes = 0;
let pollTimer;

// Aborts when the page turns to another tree.
export const treeSignal = () => leaving.signal;

export const pathOf = (node, verb) => `branches/${node.id}${verb ? `/${verb}` : ""}`;

export async function call(method, node, verb, body) {
  try {
    return await request(method, pathOf(node, verb), body, treeSignal());
  } catch (error) {
    if (error.code !== "branch_not_found") throw error;
    await refresh();
    throw new Error("That branch has been pruned.");
  }
}

function explainLoss() {
  const seconds = recall("idle-seconds");
  const when = seconds ? `after ${duration(seconds)} without use` : "when they are left unused";
  return new Error(
    `The server no longer has this tree. Trees expire ${when}, and when the server restarts. ` +
      "Start a new one, or upload one that you downloaded.",
  );
}

// Brings the copy up to date. Of several at once, the last counts.
export async function refresh() {
  clearTimeout(pollTimer);
  if (!rootId) return;
  const turn = ++nRefreshes;
  const { version } = tree;
  const path = `branches/${encodeURIComponent(rootId)}/tree`;
  const whole = await request("GET", path, undefined, treeSignal()).catch((error) => {
    throw error.code === "branch_not_found" ? explainLoss() : error;
  });
  if (turn !== nRefreshes) return;
  remember("idle-seconds", whole.idle_seconds);
  tree.title = recall(`title.${whole.root}`) ?? whole.prompt;
  sync(whole, version);
  const growsElsewhere = [...tree.nodes.values()].some((node) => node.busy && !node.live);
  if (growsElsewhere) pollTimer = setTimeout(refreshQuietly, BUSY_POLL_MS);
}

// For when nobody waits for it.
export function refreshQuietly() {
  refresh().catch((error) => {
    if (error.name !== "AbortError" && error.code !== "offline") notify(error.message);
  });
}

function showView() {
  const isOpen = Boolean(tree.root);
  $("start").hidden = isOpen;
  for (const id of ["work", "new", "download"]) $(id).hidden = !isOpen;
}

async function show(id) {
  leaving.abort();
  leaving = new AbortController();
  rootId = id;
  if (tree.root) remove(tree.root);
  const selectedId = recall("selected");
  try {
    await refresh();
    if (tree.nodes.has(selectedId)) select(tree.nodes.get(selectedId));
  } finally {
    showView();
    flush();
    if (tree.root) focusSelected();
    else $("prompt").focus();
  }
}

// Turns to a tree, or with "" to the first screen. The browser's Back button returns.
export function open(id) {
  history.pushState(null, "", id ? `#${id}` : location.pathname);
  return show(id);
}

export const openFromAddress = () => attempt(() => show(location.hash.slice(1)));

export const resume = () => (rootId && !tree.root ? openFromAddress() : refreshQuietly());

addEventListener("hashchange", openFromAddress);

let lastSelected = null;
watch(() => {
  if (tree.selected && tree.selected !== lastSelected) remember("selected", tree.selected.id);
  lastSelected = tree.selected;
});
