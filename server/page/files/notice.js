// Tells the user what went wrong, and a screen reader what went well.

import { $ } from "./dom.js";

export function notify(text) {
  $("notice-text").textContent = text;
  $("notice").hidden = !text;
}

export function announce(text) {
  $("spoken").textContent = text;
}

// Runs something that the user asked for, and shows its failure: in `place`, or in the banner.
export async function attempt(work, place) {
  const show = place ? (text) => (place.textContent = text) : notify;
  show("");
  try {
    await work();
  } catch (error) {
    const isShown = error.code === "offline" && !place;
    if (error.name !== "AbortError" && !isShown) show(error.message);
  }
}

$("dismiss").addEventListener("click", () => notify(""));
