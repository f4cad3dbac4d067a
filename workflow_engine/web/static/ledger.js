// What a run's events add up to.

export class Ledger {
  /** The `workflow/start` event. */
  start = null;
  /** By seq. Each has `attempts`: its stretches of time on one worker. */
  calls = new Map();
  /** By title: those that `meta` declares, and then the others as they are reached. */
  phases = new Map();
  currentPhase = null;
  logs = [];
  hasEnded = false;

  add(event) {
    switch (event.type) {
      case "workflow/start":
        // It comes again if Redis has lost events, and what was added before no longer holds.
        Object.assign(this, new Ledger(), { start: event });
        for (const { title } of event.meta.phases ?? []) this.#phase(title);
        break;
      case "workflow/phase":
        this.currentPhase = this.#phase(event.title);
        break;
      case "workflow/log":
        this.logs.push(event);
        break;
      case "workflow/agent-start":
        this.#startCall(event);
        break;
      case "workflow/agent-retry":
        this.#retryCall(event);
        break;
      case "workflow/agent-end":
        this.#endCall(event);
        break;
      case "workflow/end":
        this.hasEnded = true;
    }
  }

  #startCall({ seq, label, phase, childId, worker, time }) {
    const attempt = { seq, worker, startedAt: time, state: "running" };
    this.calls.set(seq, { ...attempt, label, phase, childId, attempts: [attempt] });
    this.#phase(phase).started += 1;
  }

  #retryCall({ seq, worker, reason, time }) {
    const call = this.calls.get(seq);
    Object.assign(call.attempts.at(-1), { endedAt: time, state: "retried", reason });
    call.attempts.push({ seq, worker, startedAt: time, state: "running" });
    call.worker = worker;
  }

  #endCall({ seq, outcome, reused, usage, model, error, branch, time }) {
    const call = this.calls.get(seq);
    const ending = { endedAt: time, state: reused ? "reused" : outcome };
    Object.assign(call, ending, { usage, model, error, branch });
    Object.assign(call.attempts.at(-1), ending);
    const phase = this.#phase(call.phase);
    phase.ended += 1;
    if (outcome === "completed") phase.completed += 1;
    if (outcome === "failed") phase.failed += 1;
  }

  #phase(title = "No phase") {
    if (!this.phases.has(title)) {
      this.phases.set(title, { title, started: 0, ended: 0, completed: 0, failed: 0 });
    }
    return this.phases.get(title);
  }
}
