// The server, as the pages ask it.

const GIVE_UP_MS = 120_000;

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const get = (path) => request(path, { signal: AbortSignal.timeout(GIVE_UP_MS) });

export function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) });
}

async function request(path, { headers, ...options }) {
  headers = { ...headers, Authorization: `Bearer ${token()}` };
  const response = await fetch(`/api${path}`, { headers, ...options });
  if (response.ok) return response.json();
  if (response.status === 401) {
    throw new Refusal("This page needs its token. Open the link that wfe serve printed.", 401);
  }
  throw new Refusal((await response.json()).error, response.status);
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
