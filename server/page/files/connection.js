// Notices when the server goes away, and when it is back.

import { $ } from "./dom.js";

const ONLINE_POLL_MS = 5000;
const OFFLINE_POLL_MS = 1000;
const PATIENCE_MS = 10000;

let timer;
let onReturn;

function schedule() {
  clearTimeout(timer);
  timer = setTimeout(check, $("offline").hidden ? ONLINE_POLL_MS : OFFLINE_POLL_MS);
}

// /health needs no key, is not logged, and keeps no tree alive.
async function check() {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const isUp = await fetch("health", { signal }).then((response) => response.ok, () => false);
  const wasDown = !$("offline").hidden;
  $("offline").hidden = isUp;
  schedule();
  if (isUp && wasDown) onReturn();
}

export function connectionLost() {
  $("offline").hidden = false;
  schedule();
}

export function watchConnection(handleReturn) {
  onReturn = handleReturn;
  schedule();
}
