// One node's elements: an item of the tree, with its card and the list of its children.

import { element, setAttribute, setText } from "./dom.js";
import { rankBadge } from "./ranks.js";
import { branchesOf, endOf, hasEnded, inherited, subtree, tree } from "./tree.js";
import { counted, oneLine, percent, textOf } from "./words.js";

const TINT_BOUNDS = [0.5, 0.2, 0.05].map(Math.log); // as in the legend
const LEAD_TOKENS = 4;
const FORMAT_NAMES = { json_schema: "schema", regex: "regex", grammar: "grammar" };

let nCards = 0;

export function makeCard(node) {
  const parts = {
    prompt: element("p", "prompt"),
    lead: element("span", "lead"),
    tokens: element("span", "tokens"),
    badge: element("span", "badge"),
    facts: element("span"),
    fold: element("span", "fold"),
    list: element("ul"),
    drawn: [], // the tokens that have a span
  };
  const text = element("p", "", parts.lead, parts.tokens);
  const footer = element("footer", "", parts.badge, parts.facts, parts.fold);
  parts.box = element("div", "card", ...(node.parent ? [] : [parts.prompt]), text, footer);
  parts.box.id = `card-${++nCards}`;
  parts.item = element("li", node.trial ? "trial" : "", parts.box, parts.list);
  parts.list.role = "group";
  parts.fold.ariaHidden = true; // the item has aria-expanded, and the arrow keys
  parts.item.role = "treeitem";
  parts.item.ariaSelected = false;
  parts.item.setAttribute("aria-labelledby", parts.box.id);
  if (node.trial) parts.item.ariaHidden = true;
  else parts.item.tabIndex = -1;
  return parts;
}

// A text node and a span. The spaces before a word stay out of its span, where they would be a
// stray spot of tint at the end of a line.
function makeToken({ text, control, logprob }) {
  const [spaces] = text.match(/^ +(?=\S)|^/);
  const word = control ?? text.slice(spaces.length);
  const span = element("span", word.startsWith("\n") ? "break" : "", word);
  if (logprob === null) span.dataset.tint = "typed";
  else if (logprob !== undefined) {
    span.dataset.tint = TINT_BOUNDS.filter((bound) => logprob < bound).length;
    span.title = percent(Math.exp(logprob));
  }
  return [spaces, span];
}

const isSameToken = (a, b) => a && b && a.text === b.text && a.logprob === b.logprob;

// Keeps the spans of the tokens that are as they were.
function paintTokens(card, node) {
  let nKept = 0;
  while (isSameToken(card.drawn[nKept], node.tokens[nKept])) nKept++;
  for (const stale of [...card.tokens.childNodes].slice(2 * nKept)) stale.remove();
  for (const token of node.tokens.slice(nKept)) card.tokens.append(...makeToken(token));
  card.drawn = [...node.tokens];

  const forks = new Set(node.children.map((child) => child.start - node.start));
  [...card.tokens.children].forEach((span, i) => span.classList.toggle("forked", forks.has(i)));
}

// A branch that leaves its parent before the end repeats the words that it follows.
function leadOf(node) {
  if (!node.parent || node.start >= endOf(node.parent) || node.start === 0) return "";
  const words = textOf(inherited(node, LEAD_TOKENS)).replace(/\s+/g, " ").trimStart();
  return node.start > LEAD_TOKENS ? `…${words}` : words;
}

function settingsFacts({ settings, parent }) {
  const before = parent?.settings ?? { temperature: settings.temperature, bias: [], format: null };
  const isNew = (name) => JSON.stringify(settings[name]) !== JSON.stringify(before[name]);
  return [
    isNew("temperature") && `temperature ${Number(settings.temperature.toFixed(2))}`,
    isNew("bias") && (settings.bias.length ? "bias" : "no bias"),
    isNew("format") && (FORMAT_NAMES[settings.format?.kind] ?? "free text"),
  ];
}

function factsOf(node) {
  const isSearching = node.children.some((child) => child.trial);
  return [
    node.parent ? counted(node.tokens.length, "token") : "prompt",
    ...settingsFacts(node),
    isSearching && "searching",
    hasEnded(node) && !node.busy && "ended",
  ].filter(Boolean);
}

export function paintCard(card, node) {
  paintTokens(card, node);
  const { classList } = card.item;
  classList.toggle("growing", node.busy);
  if (node.trial) {
    for (const state of ["pruned", "best"]) classList.toggle(state, node.trial === state);
    return;
  }
  const hasBranches = branchesOf(node).length > 0;
  const foldMark = node.folded ? `+ ${subtree(node).length - 1} folded` : "fold";
  if (!node.parent) setText(card.prompt, tree.title);
  setText(card.lead, leadOf(node));
  setText(card.badge, node.search ? oneLine(rankBadge(node)) : "");
  setText(card.facts, factsOf(node).join(" · "));
  setText(card.fold, hasBranches ? foldMark : "");
  setAttribute(card.item, "aria-expanded", hasBranches ? !node.folded : null);
}
