// The first screen: a prompt, or an example, becomes a tree.

import { amount, grow, search, sprout } from "./actions.js";
import { request } from "./api.js";
import { $, element, onSubmit } from "./dom.js";
import { attempt } from "./notice.js";
import { open } from "./session.js";
import { remember } from "./storage.js";
import { tree } from "./tree.js";

// The values of the form's fields, by their ids less "start-".
const PLAIN = { kind: "chat", method: "", count: 4, length: 24, answer: "", schema: "" };

const ANIMAL = {
  type: "object",
  properties: {
    name: { type: "string", maxLength: 20 },
    legs: { type: "integer", minimum: 0, maximum: 100 },
    can_fly: { type: "boolean" },
  },
  required: ["name", "legs", "can_fly"],
  additionalProperties: false,
};

const EXAMPLES = [
  {
    title: "Continue a story",
    prompt: "The lighthouse keeper opened the door and found",
    fields: { kind: "text" },
  },
  {
    title: "Take a vote",
    prompt: "What is the capital of Australia?",
    fields: { method: "vote", count: 12, length: 12, answer: "Australia is ([A-Z]\\w+)" },
  },
  {
    title: "Fill in a JSON Schema",
    prompt: "Describe an animal as JSON.",
    fields: { length: 48, schema: JSON.stringify(ANIMAL) },
  },
  {
    title: "Watch a beam search",
    prompt: "Write a slogan for a bakery.",
    fields: { method: "beam", count: 8, length: 16 },
  },
];

const value = (name) => $(`start-${name}`).value;

async function plant() {
  const prompt = $("prompt").value;
  const { id } = await request("POST", "branches", {
    ...(value("kind") === "chat" ? { messages: [{ role: "user", content: prompt }] } : { prompt }),
    ...(value("schema").trim() && { json_schema: value("schema") }),
    ...(value("seed") && { seed: Number(value("seed")) }),
    temperature: Number(value("temperature")),
  });
  remember(`title.${id}`, prompt);
  await open(id);
}

async function growFirst() {
  const [method, width, length] = [value("method"), amount("start-count"), amount("start-length")];
  if (method) await search(tree.root, { method, width, length, answer: value("answer") });
  else await grow(await sprout(tree.root, { n: width }), length);
}

async function submit() {
  $("grow").textContent = "Reading the prompt…";
  await plant().finally(() => ($("grow").textContent = "Grow the tree"));
  attempt(growFirst);
}

function fill(field, text) {
  field.value = text;
  remember(field.id, field.value);
}

// Options that an example has set must not stay in force unseen.
export function showUnusualOptions() {
  if (["kind", "answer", "schema"].some((name) => value(name) !== PLAIN[name])) $("more").open = true;
}

function makeExample({ title, prompt, fields }) {
  const button = element("button", "", title, element("span", "faint", prompt));
  button.addEventListener("click", () => {
    fill($("prompt"), prompt);
    for (const [name, text] of Object.entries({ ...PLAIN, ...fields })) fill($(`start-${name}`), text);
    showUnusualOptions();
    $("start-form").requestSubmit();
  });
  return element("li", "", button);
}

$("examples").append(...EXAMPLES.map(makeExample));
$("more").addEventListener("invalid", () => ($("more").open = true), { capture: true });
onSubmit($("start-form"), () => attempt(submit));
