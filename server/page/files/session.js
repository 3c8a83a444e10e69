// Which tree is open. Its id is the URL's fragment, which a reload keeps and no request carries.

import { request } from "./api.js";
import { $ } from "./dom.js";
import { attempt, notify } from "./notice.js";
import { recall, remember } from "./storage.js";
import { flush, remove, select, sync, tree, watch } from "./tree.js";
import { focusSelected } from "./view.js";
import { duration } from "./words.js";

const BUSY_POLL_MS = 500;
const TITLE_LENGTH = 120;

let rootId = "";
let leaving = new AbortController();
let nRefreshes = 0;
let lastRefresh;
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

// Only if the prompt was typed in another tab. A chat's question is near the end.
const shorten = (prompt) =>
  prompt.length > TITLE_LENGTH ? `…${[...prompt].slice(-TITLE_LENGTH).join("")}` : prompt;

async function fetchTree(turn) {
  clearTimeout(pollTimer);
  if (!rootId) return;
  const { version } = tree;
  const path = `branches/${encodeURIComponent(rootId)}/tree`;
  const whole = await request("GET", path, undefined, treeSignal()).catch((error) => {
    throw error.code === "branch_not_found" ? explainLoss() : error;
  });
  if (turn !== nRefreshes) return lastRefresh;
  remember("idle-seconds", whole.idle_seconds);
  tree.title = recall(`title.${whole.root}`) ?? shorten(whole.prompt);
  sync(whole, version);
  const growsElsewhere = [...tree.nodes.values()].some((node) => node.busy && !node.live);
  if (growsElsewhere) pollTimer = setTimeout(refreshQuietly, BUSY_POLL_MS);
}

// Brings the copy up to date. Of several at once the last counts, and all wait for it.
export const refresh = () => (lastRefresh = fetchTree(++nRefreshes));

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
