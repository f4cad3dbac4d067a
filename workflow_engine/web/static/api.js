// The server, as the pages ask it.

export class Refusal extends Error {}

export const get = async (path) => (await request(path)).json();

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** A run's messages after `lastId`, in batches, until the stream ends or the tab is hidden. */
export async function* follow(runId, lastId) {
  const options = { headers: { "Last-Event-ID": lastId }, signal: await whileVisible() };
  try {
    const response = await request(`/runs/${runId}/events`, options);
    if (response.status !== 204) yield* messagesOf(response);
  } catch (error) {
    if (!options.signal.aborted) throw error;
  }
}

/** EventSource cannot send the token in a header, so the stream is read here. */
async function* messagesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const blocks = (unfinished + chunk.value).split("\n\n");
    unfinished = blocks.pop();
    const messages = blocks.flatMap(
      (block) => /^id: (?<id>\S+)\ndata: (?<data>.*)$/s.exec(block)?.groups ?? [],
    );
    if (messages.length) yield messages;
  }
}

/** A browser has six connections to a server for all its tabs, so hidden ones give theirs up. */
async function whileVisible() {
  const changed = () =>
    new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
  if (document.hidden) await changed();
  const controller = new AbortController();
  changed().then(() => controller.abort());
  return controller.signal;
}

async function request(path, { headers, ...options } = {}) {
  headers = { ...headers, Authorization: `Bearer ${token()}` };
  const response = await fetch(`/api${path}`, { headers, ...options });
  if (response.ok) return response;
  if (response.status === 401) {
    throw new Refusal("This page needs its token. Open the link that wfe serve printed.");
  }
  throw new Refusal((await response.json()).error);
}

/** Moves the token from the link to this origin's storage, out of sight of a shared screen. */
function token() {
  const [, given] = location.hash.split("#token=");
  if (given) {
    localStorage.setItem("token", given);
    history.replaceState(null, "", location.pathname + location.search);
  }
  return localStorage.getItem("token") ?? "";
}
