// What a vote or a search says of the branches that it left.

import { counted, textOf } from "./words.js";

export const resultsOf = (node) => node.children.filter((child) => child.search);

// A reply that was stopped has no vote. Without a pattern, the whole reply is the answer.
const answerOf = ({ search, tokens }) =>
  search.weight > 0 ? (search.answer ?? textOf(tokens).trim()) : null;

// In a vote a result weighs as much as all samples with its answer; in SMC the weights sum to 1.
export const isVote = (results) =>
  results.some(({ search }) => search.weight > 0) &&
  results.every(({ search }) => !search.weight || search.weight >= search.samples);

// The answers, commonest first, each with its best branch and how many samples gave it.
export function tally(results) {
  const groups = new Map();
  for (const node of results) {
    const answer = answerOf(node);
    if (!groups.has(answer)) groups.set(answer, { answer, node, votes: 0 });
    groups.get(answer).votes += node.search.samples;
  }
  const weight = (group) => (group.answer === null ? -1 : group.votes);
  return [...groups.values()].sort((a, b) => weight(b) - weight(a));
}

export function rankBadge(node) {
  const { answer, samples, score, weight } = node.search;
  if (!isVote(resultsOf(node.parent))) return score === null ? "" : `score ${score.toFixed(2)}`;
  if (!weight) return "no answer";
  return counted(samples, "vote") + (answer === null ? "" : ` for ${answer}`);
}
