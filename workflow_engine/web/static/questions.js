// A run's open questions, each with a form that suits its schema.

import { post } from "./api.js";
import { byId, element, say } from "./dom.js";
import { explain } from "./polling.js";
import { valueText } from "./wording.js";

/** By seq. A form is made once, so that no update touches what is being typed. */
const forms = new Map();

export function drawQuestions({ runId, questions = [] }, onAnswered) {
  for (const [seq, form] of forms) {
    if (questions.some((question) => question.seq === seq)) continue;
    if (form.classList.contains("refused")) close(form);
    else form.remove();
    forms.delete(seq);
  }
  for (const question of questions) {
    if (forms.has(question.seq)) continue;
    forms.set(question.seq, formOf(runId, question, onAnswered));
    byId("questions").append(forms.get(question.seq));
  }
}

function formOf(runId, { seq, question, schema }, onAnswered) {
  const [controls, read] = controlsOf(schema);
  const fields = element("fieldset", { class: "controls" }, ...controls);
  const refusal = element("p", { class: "problem", role: "alert", hidden: "" });
  const form = element(
    "form",
    { class: "card padded question", "aria-label": `Question ${seq}` },
    element("h2", {}, `Question ${seq}`),
    element("p", { class: "text" }, question),
    fields,
    refusal,
  );
  form.addEventListener("input", () => say(refusal, ""));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    let value;
    try {
      value = read(event.submitter);
    } catch (error) {
      return say(refusal, `That is not JSON: ${error.message}`);
    }
    fields.disabled = true;
    form.classList.add("refused"); // So it stays, should the question close before the reply.
    try {
      await post(`/runs/${runId}/questions/${seq}/answer`, { value });
      form.remove();
      onAnswered();
    } catch (error) {
      say(refusal, explain(error));
      fields.disabled = false;
      if (!/is closed/.test(error.message)) form.classList.remove("refused");
    }
  });
  return form;
}

/** Leaves only the refusal, for whoever answered second. */
function close(form) {
  form.querySelector("fieldset").replaceWith(element("button", { type: "button" }, "Dismiss"));
  form.querySelector("button").addEventListener("click", () => form.remove());
}

/** Returns the controls, and a function that reads the answer from them. */
function controlsOf(schema) {
  const choices = schema?.enum ?? (schema?.type === "boolean" ? [true, false] : null);
  if (choices) {
    const nameOf = (choice) => (choice === true ? "Yes" : choice === false ? "No" : valueText(choice));
    const buttons = choices.map((choice, value) => element("button", { value }, nameOf(choice)));
    return [buttons, (pressed) => choices[pressed.value]];
  }
  const isText = schema === undefined || schema.type === "string";
  const box = element("textarea", {
    "aria-label": "Answer",
    placeholder: isText ? "Your answer" : "JSON that fits the schema",
    class: isText ? "" : "code",
  });
  const hint = !isText && element("pre", { class: "quiet" }, `Schema: ${JSON.stringify(schema)}`);
  const send = element("button", { class: "primary" }, "Answer");
  return [[hint, box, send], () => (isText ? box.value : JSON.parse(box.value))];
}
