// Editing a branch's text, and going on from the result.

import { grow, sprout } from "./actions.js";
import { $, onSubmit } from "./dom.js";
import { attempt } from "./notice.js";
import { call, refreshQuietly } from "./session.js";
import { recall, remember } from "./storage.js";
import { hasEnded, isTip, put } from "./tree.js";
import { focusSelected } from "./view.js";
import { textOf } from "./words.js";

let edited = null; // the node, and its tokens when the editor opened

export function edit(node) {
  edited = { node, tokens: [...node.tokens] };
  const draft = recall("edit");
  $("edit-text").value = draft?.id === node.id ? draft.text : textOf(node.tokens);
  $("editor-error").textContent = "";
  $("editor").showModal();
}

// How many tokens the text still starts with, and the rest of it. A token without text holds part
// of a character, so it is kept only with the one that completes it.
function compare(tokens, text) {
  let nKept = 0;
  let offset = 0;
  for (const [i, token] of tokens.entries()) {
    if (!text.startsWith(token.text, offset)) break;
    offset += token.text.length;
    if (token.text || token.control) nKept = i + 1;
  }
  return { nKept, rest: text.slice(offset) };
}

// Gives the branch that now ends in the text.
async function write({ node, tokens }, text) {
  const { nKept, rest } = compare(tokens, text);
  const onlyAdds = nKept === node.tokens.length && isTip(node) && !node.busy && !hasEnded(node);
  const [target] = onlyAdds ? [node] : await sprout(node, { at: node.start + nKept });
  try {
    if (rest) put(await call("POST", target, "append", { text: rest }));
  } catch (error) {
    if (!onlyAdds) call("DELETE", target).then(refreshQuietly, refreshQuietly);
    throw error;
  }
  return target;
}

async function submit() {
  const target = await write(edited, $("edit-text").value);
  remember("edit", null);
  $("editor").close();
  focusSelected();
  attempt(() => grow([target]));
}

onSubmit($("editor-form"), () => attempt(submit, $("editor-error")));

$("edit-text").addEventListener("input", () => {
  remember("edit", { id: edited.node.id, text: $("edit-text").value });
});
