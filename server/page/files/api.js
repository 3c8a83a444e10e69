// Requests to the server. Paths are relative, so that a proxy may put the page under a prefix.

import { connectionLost } from "./connection.js";
import { askForKey, keyHeaders } from "./key.js";

const failure = (message, code) => Object.assign(new Error(message), { code });

function lost(cause) {
  if (cause?.name === "AbortError") return cause;
  connectionLost();
  return failure("The server is not answering. Try again when it is back.", "offline");
}

function rethrowLost(cause) {
  throw lost(cause);
}

// Without an error object, the answer is that of a proxy.
function refusal(error, status) {
  if (error ? error.code === "shutting_down" : status >= 502) return lost();
  return failure(error?.message ?? `The server answered with status ${status}.`, error?.code);
}

// `body` is a Blob, or a value for JSON.
async function send(method, path, body, signal) {
  const isBlob = body instanceof Blob;
  const type = isBlob ? "application/octet-stream" : "application/json";
  const headers = { ...keyHeaders(), ...(body && { "Content-Type": type }) };
  const options = { method, headers, signal, body: isBlob ? body : JSON.stringify(body) };
  const response = await fetch(`v1/${path}`, options).catch(rethrowLost);
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  if (response.status !== 401) throw refusal(answer?.error, response.status);
  if (await askForKey()) return send(method, path, body, signal);
  throw failure("This server needs its API key.", "invalid_api_key");
}

export const request = async (...what) => (await send(...what)).json().catch(rethrowLost);

export const requestBlob = async (...what) => (await send(...what)).blob().catch(rethrowLost);

// Yields the server-sent events of a POST.
export async function* events(path, body, signal) {
  const response = await send("POST", path, { ...body, stream: true }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  let isWhole = false;
  for (;;) {
    const { done, value } = await reader.read().catch(rethrowLost);
    if (done) break;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      isWhole = line === "data: [DONE]";
      if (isWhole) break;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw refusal(event.error);
      yield event;
    }
  }
  if (!isWhole) throw lost();
}
