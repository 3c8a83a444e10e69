// The form for the selected branch's temperature, bias and format.

import { settle } from "./actions.js";
import { request } from "./api.js";
import { $, element, onSubmit } from "./dom.js";
import { announce, attempt } from "./notice.js";
import { call, refresh } from "./session.js";
import { recall, remember } from "./storage.js";
import { tree, watch } from "./tree.js";
import { spelt } from "./words.js";

const EXAMPLES = {
  json_schema: '{"type": "object"}',
  regex: "(yes|no)",
  grammar: 'root ::= "yes" | "no"',
};

let shown = {}; // the node and the settings that the form was filled from

const formatOf = ({ format }) => ({ kind: format?.kind ?? "", source: format?.source ?? "" });
const typedFormat = () => ({ kind: $("format-kind").value, source: $("format-source").value });
const biasOf = ({ bias }) => Object.fromEntries(bias.map(({ id, value }) => [id, value]));

async function change(node, fields) {
  if (node.busy) await settle(node);
  await call("POST", node, "settings", fields);
  await refresh();
  announce("The branch has its new settings.");
}

// A word is another token after a space than at a line's start. Of a long one, the first counts.
async function tokensOf(word) {
  const tokenize = (text) => request("POST", "tokenize", { text });
  const spellings = await Promise.all([word, ` ${word}`].map(tokenize));
  return spellings.map(({ tokens }) => tokens.find((token) => token.text !== " ").id);
}

async function apply() {
  const { node, settings } = shown;
  const fields = { temperature: $("temperature").valueAsNumber };
  const word = $("bias-word").value.trim();
  if (word) {
    fields.logit_bias = biasOf(settings);
    for (const id of await tokensOf(word)) fields.logit_bias[id] = JSON.parse($("bias-amount").value);
  }
  // A format that is sent again would start again.
  const { kind, source } = typedFormat();
  const old = formatOf(settings);
  if (!kind && old.kind) fields[old.kind] = null;
  if (kind && (kind !== old.kind || source !== old.source)) {
    if (!source.trim()) throw new Error("The format needs its source.");
    fields[kind] = source;
  }
  await change(node, fields);
  remember("format", null);
  remember("bias-word", "");
  $("bias-word").value = "";
}

function makeChip({ id, text, value }) {
  const label = `${spelt(text)} ${value === false ? "banned" : `${value > 0 ? "+" : ""}${value}`}`;
  const button = element("button", "chip", `${label} ×`);
  button.type = "button";
  button.ariaLabel = `Remove the bias: ${label}`;
  button.addEventListener("click", () => {
    const { [id]: removed, ...rest } = biasOf(shown.settings);
    const fields = { logit_bias: Object.keys(rest).length ? rest : null };
    $("bias-word").focus();
    attempt(() => change(shown.node, fields), $("settings-error"));
  });
  return element("li", "", button);
}

function showDependents() {
  const { kind } = typedFormat();
  $("temperature-value").textContent = $("temperature").value;
  $("format-field").hidden = !kind;
  $("format-source").placeholder = EXAMPLES[kind] ?? "";
}

watch(() => {
  const node = tree.selected;
  if (!node || (node === shown.node && node.settings === shown.settings)) return;
  shown = { node, settings: node.settings };
  const draft = recall("format");
  const { kind, source } = draft?.id === node.id ? draft : formatOf(node.settings);
  $("temperature").value = node.settings.temperature;
  $("format-kind").value = kind;
  $("format-source").value = source;
  $("biases").replaceChildren(...node.settings.bias.map(makeChip));
  $("settings-error").textContent = "";
  showDependents();
});

$("settings").addEventListener("input", ({ target }) => {
  if (target.id.startsWith("format")) remember("format", { id: shown.node.id, ...typedFormat() });
  showDependents();
});

onSubmit($("settings"), () => attempt(apply, $("settings-error")));
