// The API key. It travels in a header, and never in a URL.

import { $, ask } from "./dom.js";
import { recall, remember } from "./storage.js";

let key = recall("key");
let question = null;

export const keyHeaders = () => (key ? { Authorization: `Bearer ${key}` } : {});

async function askOnce() {
  $("login-error").textContent = key ? "The server refused that key." : "";
  const given = await ask($("login"));
  if (given) {
    key = $("key").value.trim();
    remember("key", key);
  }
  $("key").value = "";
  question = null;
  return given;
}

// Says whether the user gave one. Requests that are refused together share the question.
export const askForKey = () => (question ??= askOnce());
