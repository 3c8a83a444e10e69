// The page's copy of the tree. It notes which nodes change, and tells its watchers once a frame.
//
// A node is the API's Node, except that `parent` and `children` are nodes and `settings` is always
// there. It may also be `live` (a stream of this page feeds it), `folded`, or a search's `trial`.

export const tree = {
  nodes: new Map(),
  root: null,
  selected: null,
  title: "", // the prompt as it was typed
  prompt: "", // and as the model read it
  nPromptTokens: 0,
  cells: null,
  nStreams: 0,
  version: 0, // counts changes, so that an answer that was overtaken by a stream can be told
};

const watchers = [];
let changed = new Set();
let isScheduled = false;

// `watcher` gets the set of nodes that changed, among them those that are gone.
export const watch = (watcher) => watchers.push(watcher);

export function flush() {
  const nodes = changed;
  changed = new Set();
  isScheduled = false;
  for (const watcher of watchers) watcher(nodes);
}

export function touch(...nodes) {
  for (const node of nodes) if (node) changed.add(node);
  if (!isScheduled) requestAnimationFrame(flush);
  isScheduled = true;
}

// ---- Reading ----

export const has = (node) => tree.nodes.get(node.id) === node;
export const endOf = (node) => node.start + node.tokens.length;
export const branchesOf = (node) => node.children.filter((child) => !child.trial);
export const hasEnded = (node) => node.finish_reason === "stop";

// Whether no child goes on from its last token.
export const isTip = (node) => branchesOf(node).every((child) => child.start < endOf(node));

// From the root to it.
export function pathTo(node) {
  const path = [];
  for (let step = node; step; step = step.parent) path.push(step);
  return path.reverse();
}

// It and the branches below it, parents first.
export function subtree(node) {
  const found = [node];
  for (const each of found) found.push(...branchesOf(each));
  return found;
}

// The last `count` tokens that it has from its ancestors.
export function inherited(node, count = Infinity) {
  const parts = [];
  const first = node.start - count;
  for (let step = node; step.parent && step.start > first; step = step.parent) {
    const { start, tokens } = step.parent;
    parts.push(tokens.slice(Math.max(0, first - start), step.start - start));
  }
  return parts.reverse().flat();
}

// ---- Changing ----

const differs = (a, b) => JSON.stringify(a) !== JSON.stringify(b);
const FIELDS = ["start", "tokens", "finish_reason", "busy", "settings", "search", "trial"];

// Adds or updates a node, whose parent has to be there.
export function put(data) {
  const parent = tree.nodes.get(data.parent) ?? null;
  if (data.parent && !parent) return null;
  let node = tree.nodes.get(data.id);
  if (!node) {
    node = { id: data.id, parent, children: [] };
    tree.nodes.set(node.id, node);
    if (parent) parent.children.push(node);
    else tree.root = tree.selected = node;
    touch(parent);
  }
  const fresh = { ...data, settings: data.settings ?? parent?.settings };
  for (const field of FIELDS.filter((name) => differs(node[name], fresh[name]))) {
    node[field] = fresh[field];
    touch(node, ...(field === "tokens" ? node.children : []), field === "start" && parent);
  }
  node.version = ++tree.version;
  return node;
}

export function addToken(node, token) {
  node.tokens.push(token);
  touch(node, ...node.children);
}

export function remove(node) {
  const { parent } = node;
  if (pathTo(tree.selected).includes(node)) tree.selected = parent;
  if (parent) parent.children = parent.children.filter((child) => child !== node);
  else tree.root = null;
  const gone = [node];
  for (const each of gone) {
    gone.push(...each.children);
    tree.nodes.delete(each.id);
    touch(each);
  }
  touch(parent);
}

// Takes over the server's whole tree, which was asked for at `version`.
export function sync(whole, version) {
  const isNewer = (node) => node && (node.live || node.trial || node.version > version);
  const listed = new Set(whole.branches.map((data) => data.id));
  for (const node of tree.nodes.values()) {
    if (!listed.has(node.id) && !isNewer(node)) remove(node);
  }
  for (const data of whole.branches) {
    if (!isNewer(tree.nodes.get(data.id))) put(data);
  }
  tree.prompt = whole.prompt;
  tree.nPromptTokens = whole.prompt_tokens;
  tree.cells = whole.cells;
  touch();
}

export function fold(node, folded) {
  node.folded = folded;
  touch(node);
}

export function select(node) {
  tree.selected = node;
  for (const step of pathTo(node.parent)) if (step.folded) fold(step, false);
  touch();
}
