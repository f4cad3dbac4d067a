// The buttons that pause, cancel and resume a run.

import { get, post } from "./api.js";
import { byId, say } from "./dom.js";
import { explain } from "./polling.js";
import { plain } from "./wording.js";

export class Controls {
  #path;
  #onChange;
  #status = null;
  #isBusy = false;
  /** Why the server would not resume the run, "" if it would, or null until it has said. */
  #obstacle = null;

  constructor(runId, onChange) {
    this.#path = `/runs/${runId}`;
    this.#onChange = onChange;
    byId("pause").addEventListener("click", () => this.#send("pause"));
    byId("cancel").addEventListener("click", () => byId("confirm").showModal());
    byId("confirm-cancel").addEventListener("click", () => {
      this.#send("cancel", { reason: "from its page" });
    });
    byId("resume").addEventListener("click", () => this.#resume({}));
    byId("rebudget").addEventListener("click", () => byId("budgets").showModal());
    byId("budgets").addEventListener("submit", ({ target, submitter }) => {
      if (submitter.value !== "resume") return;
      const given = [...new FormData(target)].filter(([, amount]) => amount);
      this.#resume(Object.fromEntries(given.map(([name, amount]) => [name, Number(amount)])));
    });
    byId("dismiss").addEventListener("click", () => this.#refuse(""));
  }

  async refresh(run) {
    if (this.#obstacle === null && needsResume(run)) {
      this.#obstacle = (await get(`${this.#path}/resume`)).refusal ?? "";
    }
  }

  draw(run) {
    if (run.status !== this.#status && !this.#isBusy) this.#refuse("");
    this.#status = run.status;
    const isPaused = run.status === "paused";
    const isGoing = !run.endedAt && run.status !== "stopping";
    byId("pause").hidden = !isGoing || isPaused;
    byId("cancel").hidden = Boolean(run.endedAt);
    for (const button of [byId("resume"), byId("rebudget")]) {
      button.hidden = !isPaused && !needsResume(run);
      button.disabled = this.#isBusy || (!isPaused && this.#obstacle !== "");
    }
    const obstacle = needsResume(run) && this.#obstacle;
    say(byId("obstacle"), obstacle && `It cannot be resumed from this page: ${plain(obstacle)}`);
    byId("successor").hidden = !run.successor;
    byId("successor").href = `/runs/${run.successor}`;
  }

  async #resume(budgets) {
    const resumed = await this.#send("resume", budgets);
    if (resumed && !this.#path.endsWith(resumed.runId)) location.assign(`/runs/${resumed.runId}`);
  }

  async #send(action, body = {}) {
    if (this.#isBusy) return null;
    this.#isBusy = true;
    this.#refuse("");
    const reply = await post(`${this.#path}/${action}`, body).catch((e) => this.#refuse(explain(e)));
    await this.#onChange();
    this.#isBusy = false;
    return reply;
  }

  #refuse(text) {
    say(byId("refusal-text"), text);
    byId("refusal").hidden = !text;
  }
}

function needsResume({ endedAt, status, problems, dryRun, successor }) {
  return Boolean(endedAt) && (status !== "completed" || problems.length > 0) && !dryRun && !successor;
}
