// Cells used and saved, tokens a second, and the Stop button.

import { $, setText } from "./dom.js";
import { subtree, tree, watch } from "./tree.js";
import { focusSelected } from "./view.js";
import { number } from "./words.js";

const WINDOW_MS = 2000;
const LEAST_MS = 200; // over less, a rate is noise

let arrivals = []; // {ms, count}; the oldest only marks where the window starts
let rate = null;

export function startRate() {
  arrivals = [{ ms: performance.now(), count: 0 }];
}

export function countTokens(count) {
  const ms = performance.now();
  arrivals.push({ ms, count });
  while (arrivals[1].ms < ms - WINDOW_MS) arrivals.shift();
  const total = arrivals.slice(1).reduce((sum, arrival) => sum + arrival.count, 0);
  if (ms - arrivals[0].ms >= LEAST_MS) rate = (1000 * total) / (ms - arrivals[0].ms);
}

// The server's own figure, for a stream that had it to itself.
export function settleRate(count, seconds) {
  if (tree.nStreams === 1 && count > 0 && seconds > 0) rate = count / seconds;
}

watch(() => {
  if (!tree.root) {
    rate = null;
    return;
  }
  const branches = subtree(tree.root);
  const total = (name) =>
    branches.reduce((sum, node) => sum + (node.searchCells?.[name] ?? 0), tree.cells[name]);
  const [used, unshared] = [total("used"), total("unshared")];
  setText($("cells-used"), number(used));
  setText($("cells-saved"), number(Math.max(0, unshared - used)));
  $("cells-bar").style.setProperty("--share", `${(100 * used) / Math.max(unshared, used, 1)}%`);
  setText($("rate"), rate === null ? "–" : rate < 10 ? rate.toFixed(1) : number(rate));
  setText($("size-count"), number(branches.length - 1));
  setText($("size-unit"), branches.length === 2 ? "branch" : "branches");

  const isGrowing = tree.nStreams > 0 || branches.some((node) => node.busy);
  if (!isGrowing && document.activeElement === $("stop")) requestAnimationFrame(focusSelected);
  $("stop").hidden = !isGrowing;
});
