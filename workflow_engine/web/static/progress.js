// A run as the server has summed it up. Each reply brings only the calls and lines that are new.

import { get } from "./api.js";

const LOG_LINES = 500;

export class Progress {
  run = null;
  /** By seq. */
  calls = new Map();
  log = [];
  logCount = 0;
  #path;
  #cursor = "";

  constructor(runId) {
    this.#path = `/runs/${runId}/progress`;
  }

  async refresh() {
    const after = this.#cursor;
    const reply = await get(`${this.#path}?after=${after}`);
    if (after !== this.#cursor) return; // Another request has overtaken this one.
    if (reply.isWhole) Object.assign(this, { calls: new Map(), log: [] });
    for (const call of reply.calls) this.calls.set(call.seq, call);
    this.log = [...this.log, ...reply.log].slice(-LOG_LINES);
    Object.assign(this, { run: reply.run, logCount: reply.logCount });
    this.#cursor = reply.cursor;
  }
}

/** A call's state, but a command that exited with an error is not shown as plainly completed. */
export const toneOf = (call) => (call.exitCode ? "exited" : call.state);

/** A call's stretches of time on one worker. */
export function attemptsOf(call) {
  if (!call.worker || call.isQuestion) return [];
  const { seq, worker, endedAt, lostAttempts = [] } = call;
  const startedAt = lostAttempts.at(-1)?.endedAt ?? call.startedAt;
  return [
    ...lostAttempts.map((lost) => ({ ...lost, seq, state: "retried" })),
    { seq, worker, startedAt, endedAt, state: toneOf(call) },
  ];
}
