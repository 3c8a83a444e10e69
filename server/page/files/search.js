// The form that runs a vote or a search, and the list of its results.

import { amount, search } from "./actions.js";
import { $, barRow, onSubmit, setText } from "./dom.js";
import { attempt } from "./notice.js";
import { isVote, resultsOf, tally } from "./ranks.js";
import { fold, pathTo, select, tree, watch } from "./tree.js";
import { focusSelected } from "./view.js";
import { counted, oneLine, textOf } from "./words.js";

const MAX_ROWS = 8;

const METHODS = {
  vote: ["Vote", "Samples replies, and counts how many give each answer."],
  best: ["Best of N", "Samples replies, and ranks them by likelihood."],
  beam: ["Beam search", "Keeps the likeliest beginnings at each token."],
  mcts: ["MCTS", "Tries more near what scored well, and no reply twice."],
  smc: ["SMC", "Samples as the model would if it knew the format."],
};

for (const id of ["method", "start-method"]) {
  $(id).append(...Object.entries(METHODS).map(([value, [name]]) => new Option(name, value)));
}

function voteRows(results) {
  const groups = tally(results);
  const total = groups.reduce((sum, group) => sum + group.votes, 0);
  return groups.map(({ answer, node, votes }) => ({
    node,
    label: oneLine(answer ?? "(no answer)"),
    figure: counted(votes, "vote"),
    share: votes / total,
  }));
}

function scoreRows(results) {
  return results.map((node) => ({
    node,
    label: oneLine(textOf(node.tokens)),
    figure: node.search.score?.toFixed(2) ?? "",
    share: Math.exp(node.search.score ?? -Infinity),
  }));
}

function goTo(node) {
  select(node);
  focusSelected();
}

let shown = "";

// Shows the nearest search on the way to the selected branch.
watch(() => {
  setText($("method-note"), METHODS[$("method").value][1]);
  const results = pathTo(tree.selected).map(resultsOf).findLast((each) => each.length) ?? [];
  const rows = (isVote(results) ? voteRows : scoreRows)(results).slice(0, MAX_ROWS);
  const summary = JSON.stringify(rows.map(({ node, ...row }) => [node.id, row]));
  if (summary === shown) return;
  shown = summary;
  $("results").hidden = rows.length === 0;
  $("results-title").textContent = isVote(results) ? "Result of the vote" : "Result of the search";
  $("ranking").replaceChildren(
    ...rows.map((row, i) => barRow({ ...row, current: i === 0, onClick: () => goTo(row.node) })),
  );
});

$("method").addEventListener("input", () => setText($("method-note"), METHODS[$("method").value][1]));

onSubmit($("search"), () => {
  const options = { method: $("method").value, width: amount("width"), answer: $("answer").value };
  fold(tree.selected, false);
  return attempt(() => search(tree.selected, { ...options, length: amount("length") }));
});
