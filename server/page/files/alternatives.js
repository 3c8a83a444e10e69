// The box at a token that lists what else could have stood there.

import { amount, fork, takeAlternative } from "./actions.js";
import { $, barRow } from "./dom.js";
import { attempt } from "./notice.js";
import { call } from "./session.js";
import { flush, has, watch } from "./tree.js";
import { focusSelected, tokenElement } from "./view.js";
import { counted, percent, spelt } from "./words.js";

const N_ALTERNATIVES = 8;
const MARGIN_PX = 8;

const box = $("alternatives");
let place = null; // {node, index, span} while it is open

function close() {
  place?.span.classList.remove("cursor");
  place = null;
  box.close();
}

// Below the token if there is room, and else above it or as low as it fits.
function position() {
  if (!place) return;
  const token = place.span.getBoundingClientRect();
  const { width, height } = box.getBoundingClientRect();
  const within = (value, most) => Math.max(MARGIN_PX, Math.min(value, most - MARGIN_PX));
  const below = token.bottom + MARGIN_PX;
  const above = token.top - MARGIN_PX - height;
  const top = below + height > innerHeight && above > 0 ? above : below;
  box.style.left = `${within(token.left - 2 * MARGIN_PX, $("canvas").clientWidth - width)}px`;
  box.style.top = `${within(top, innerHeight - height)}px`;
}

function act(action) {
  const { node, index } = place;
  close();
  focusSelected();
  attempt(() => action(node, node.start + index));
}

function makeRow(alternative, token) {
  const share = alternative.probability ?? Math.exp(alternative.logprob);
  return barRow({
    label: alternative.end ? "(end of reply)" : spelt(alternative.text),
    figure: percent(share),
    share,
    current: alternative.id === token.id,
    onClick: () => act((node, at) => takeAlternative(node, at, alternative)),
  });
}

async function load(asked, token) {
  const { node, index } = asked;
  const body = { at: node.start + index, n: N_ALTERNATIVES };
  const { tokens } = await call("POST", node, "next", body);
  if (place !== asked) return;
  const isSteered = node.settings.format || node.settings.bias.length;
  const isUnlisted = token.logprob !== null && !tokens.some(({ id }) => id === token.id);
  $("alternatives-note").textContent = [
    isUnlisted && `It had ${percent(Math.exp(token.logprob))}.`,
    "Pick one to branch from.",
    isSteered && "Format and bias are counted in.",
  ].filter(Boolean).join(" ");
  $("choices").replaceChildren(...tokens.map((alternative) => makeRow(alternative, token)));
  $("choices").inert = false;
  if (document.activeElement === $("alternatives-title")) $("choices").querySelector("button")?.focus();
}

export async function showAlternatives(node, index) {
  flush();
  const span = tokenElement(node, index);
  if (!span) return;
  if (!place) $("choices").replaceChildren();
  place?.span.classList.remove("cursor");
  place = { node, index, span };
  span.classList.add("cursor");
  span.scrollIntoView({ block: "nearest", inline: "nearest" });

  const token = node.tokens[index];
  const name = token.control ?? (token.text.trim() || spelt(token.text));
  $("alternatives-title").textContent = `Instead of ${name ? `“${name}”` : "this"}`;
  $("alternatives-note").textContent = "Asking the model…";
  $("fork-here").textContent = `Sample ${counted(amount("count"), "branch", "branches")} here`;
  box.show();
  $("alternatives-title").focus();
  $("choices").inert = true; // those of the last token hold the box's size meanwhile
  position();
  const asked = place;
  await load(asked, token).catch((error) => {
    if (place === asked) $("alternatives-note").textContent = error.message;
  });
  position();
}

const step = (offset) => showAlternatives(place.node, place.index + offset);

function moveFocus(offset) {
  const buttons = [...$("choices").querySelectorAll("button"), $("fork-here")];
  buttons.at((buttons.indexOf(document.activeElement) + offset) % buttons.length).focus();
}

const KEYS = {
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  ArrowUp: () => moveFocus(-1),
  ArrowDown: () => moveFocus(1),
  Escape() {
    close();
    focusSelected();
  },
};

box.addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
});

for (const type of ["pointerdown", "focusin"]) {
  addEventListener(type, ({ target }) => {
    if (place && !box.contains(target)) close();
  });
}

$("earlier").addEventListener("click", () => step(-1));
$("later").addEventListener("click", () => step(1));
$("fork-here").addEventListener("click", () => act(fork));
$("canvas").addEventListener("scroll", position);
addEventListener("resize", position);

watch(() => {
  if (place && !(has(place.node) && place.span.isConnected)) close();
  position();
});
