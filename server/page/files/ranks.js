// What a vote or a search says of the branches that it left.

import { counted } from "./words.js";

export const resultsOf = (node) => node.children.filter((child) => child.search);

// Only the results of a vote have whole numbers as their weights.
export const isVote = (results) =>
  results.some(({ search }) => search.weight > 0) &&
  results.every(({ search }) => search.answer === null || search.weight >= search.samples);

// The answers, commonest first, each with its best branch and how many samples gave it.
export function tally(results) {
  const groups = new Map();
  for (const node of results) {
    const { answer, samples } = node.search;
    const key = answer?.toLowerCase();
    if (!groups.has(key)) groups.set(key, { answer, node, votes: 0 });
    groups.get(key).votes += samples;
  }
  const weight = (group) => (group.answer === null ? -1 : group.votes);
  return [...groups.values()].sort((a, b) => weight(b) - weight(a));
}

export function rankBadge(node) {
  const { answer, samples, score } = node.search;
  if (!isVote(resultsOf(node.parent))) return score === null ? "" : `score ${score.toFixed(2)}`;
  return answer === null ? "no answer" : `${counted(samples, "vote")} for ${answer}`;
}
