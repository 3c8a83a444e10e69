// Follows a stream of generation into the tree.

import { events } from "./api.js";
import { countTokens, settleRate, startRate } from "./meters.js";
import { announce } from "./notice.js";
import { pathOf, refreshQuietly, treeSignal } from "./session.js";
import { addToken, flush, put, touch, tree } from "./tree.js";
import { showTrials } from "./trials.js";
import { counted } from "./words.js";

// A browser opens six connections to a host, and a request to stop needs one of them.
const MAX_STREAMS = 4;

export function checkRoomToGrow() {
  if (tree.nStreams >= MAX_STREAMS) throw new Error("Much is growing already. Wait, or stop it.");
}

function hold(stream, node) {
  if (!node) return;
  node.live = node.busy = true;
  stream.held.add(node);
  touch(node);
}

function release(stream, node) {
  if (!stream.held.delete(node)) return;
  node.live = node.busy = false;
  touch(node);
}

const handlers = {
  search(stream, event) {
    hold(stream, stream.node);
    showTrials(stream.node, event.nodes);
    countTokens(event.completion_tokens - stream.nSearched);
    stream.nSearched = event.completion_tokens;
  },

  start(stream, event) {
    if (stream.isSearch) showTrials(stream.node, []);
    release(stream, stream.node);
    for (const data of event.branches) hold(stream, put(data));
    refreshQuietly(); // for the cells
  },

  token(stream, event) {
    const node = tree.nodes.get(event.id);
    if (!node) return;
    addToken(node, event.token);
    if (!stream.isSearch) countTokens(1);
    tree.cells.used++;
    tree.cells.unshared++;
  },

  finish(stream, event) {
    if (tree.nodes.has(event.id)) release(stream, put(event.branch));
  },

  done(stream, event) {
    settleRate(event.completion_tokens, event.seconds);
    announce(`Grew ${counted(event.completion_tokens, "token")}.`);
  },
};

export async function follow(node, verb, body) {
  checkRoomToGrow();
  const stream = { node, held: new Set(), isSearch: Boolean(body.search), nSearched: 0 };
  const signal = treeSignal();
  if (tree.nStreams++ === 0) startRate();
  flush();
  try {
    for await (const event of events(pathOf(node, verb), body, signal)) {
      handlers[event.type]?.(stream, event);
    }
  } finally {
    tree.nStreams--;
    if (stream.isSearch) showTrials(node, []);
    for (const each of stream.held) release(stream, each);
    touch();
    if (!signal.aborted) refreshQuietly();
  }
}
