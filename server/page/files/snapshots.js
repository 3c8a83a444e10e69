// Download and upload of a tree.

import { settle } from "./actions.js";
import { request, requestBlob } from "./api.js";
import { $, element } from "./dom.js";
import { attempt, notify } from "./notice.js";
import { open, pathOf } from "./session.js";
import { tree } from "./tree.js";

const SAVE_MS = 60000; // the browser does not say when it has read the blob

async function download() {
  const { root } = tree;
  await settle(root);
  const url = URL.createObjectURL(await requestBlob("GET", pathOf(root, "snapshot")));
  Object.assign(element("a"), { href: url, download: "tree.bough" }).click();
  setTimeout(() => URL.revokeObjectURL(url), SAVE_MS);
}

async function upload() {
  const [file] = $("file").files;
  $("file").value = ""; // so that the same file can be chosen again
  if (!file) return;
  const { id, ids } = await request("POST", "snapshots", file);
  await open(id);
  if (ids.length > 1) notify(`The file has ${ids.length} trees, and this is the first.`);
}

// A snapshot has the KV cache in it, so either can take a while.
function whileBusy(button, work) {
  if (button.ariaDisabled) return;
  button.ariaDisabled = true;
  attempt(work).finally(() => (button.ariaDisabled = null));
}

$("download").addEventListener("click", () => whileBusy($("download"), download));
$("upload").addEventListener("click", () => $("file").click());
$("file").addEventListener("change", () => whileBusy($("upload"), upload));
