// Starts the page. The modules that are imported for nothing attach themselves to their elements.

import "./view.js";
import "./navigation.js";
import "./panel.js";
import "./search.js";
import "./settings.js";
import "./snapshots.js";
import { request } from "./api.js";
import { watchConnection } from "./connection.js";
import { $ } from "./dom.js";
import { attempt } from "./notice.js";
import { open, openFromAddress, resume } from "./session.js";
import { showUnusualOptions } from "./start.js";
import { keepDrafts } from "./storage.js";

// It is also what finds out that the server needs a key.
async function showModel() {
  const { data } = await request("GET", "models");
  $("model").textContent = data[0].id;
}

for (const button of document.querySelectorAll("[data-closes]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
$("help").addEventListener("click", () => $("guide").showModal());
$("new").addEventListener("click", () => attempt(() => open("")));

keepDrafts();
showUnusualOptions();
watchConnection(() => attempt(showModel).then(resume));
attempt(showModel);
openFromAddress();
