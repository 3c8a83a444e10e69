// The selected branch: what it is, and the buttons that act on it.

import { amount, countOthers, fork, goOn, keep, openTips, prune, stop } from "./actions.js";
import { $, setAttribute, setText } from "./dom.js";
import { edit } from "./editor.js";
import { attempt } from "./notice.js";
import { hasEnded, inherited, touch, tree, watch } from "./tree.js";
import { counted, percent, textOf } from "./words.js";

const ACTIONS = { "go-on": goOn, fork, edit, keep, prune };

function describe(node, tokens) {
  if (hasEnded(node)) return "Ended. Click a token to fork earlier.";
  if (tokens.length === 0) return "Every branch shares it.";
  const scored = tokens.filter((token) => token.logprob !== null);
  const mean = scored.reduce((sum, token) => sum + token.logprob, 0) / scored.length;
  const length = `${counted(tokens.length, "token")} in all`;
  return scored.length ? `${length}, typically ${percent(Math.exp(mean))} likely.` : `${length}.`;
}

// Not `disabled`, which would throw the focus off a button that has just been pressed.
const enable = (id, isEnabled) => setAttribute($(id), "aria-disabled", !isEnabled);

watch(() => {
  const node = tree.selected;
  if (!node) return;
  const tokens = [...inherited(node), ...node.tokens];
  const nTips = openTips(node).length;
  setText($("selected-title"), node.parent ? "Selected branch" : "The prompt");
  setText($("selected-facts"), describe(node, tokens));
  setText($("go-on"), nTips > 1 ? `Go on ×${nTips}` : "Go on");
  setText($("fork"), `Fork ×${amount("count")}`);
  enable("go-on", nTips > 0);
  enable("fork", !hasEnded(node));
  enable("keep", countOthers(node) > 0);
  if (!$("whole").open) return;
  setText($("whole-prompt"), tree.prompt);
  setText($("whole-text"), textOf(tokens));
});

for (const [id, action] of Object.entries(ACTIONS)) {
  $(id).addEventListener("click", () => {
    if ($(id).ariaDisabled !== "true") attempt(() => action(tree.selected));
  });
}

$("stop").addEventListener("click", () => attempt(() => stop(tree.root)));
$("count").addEventListener("input", () => touch());
$("whole").addEventListener("toggle", () => touch());
