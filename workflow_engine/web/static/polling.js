// Keeps a page up to date, and says so whenever it is not.

import { Refusal } from "./api.js";
import { say } from "./dom.js";
import { moment } from "./wording.js";

const SILENCE_MS = 4000;
const HIDDEN_MS = 10_000;

export const explain = (error) =>
  error instanceof Refusal ? error.message : "The server is not answering.";

/** Calls `refresh` for as long as the page is open, and less often while it is hidden. */
export async function keepFresh(refresh, everyMs) {
  let freshAt;
  const warn = (cause) =>
    setNotice(freshAt ? `${cause.replace(/\.?$/, ".")} This is as of ${moment(freshAt)}.` : cause);
  for (;;) {
    // A frozen server accepts the request, and never replies.
    const silence = setTimeout(() => warn(explain()), SILENCE_MS);
    try {
      await refresh();
      freshAt = Date.now();
      setNotice("");
    } catch (error) {
      warn(explain(error));
    }
    clearTimeout(silence);
    await pause(document.hidden ? HIDDEN_MS : everyMs());
  }
}

/** An open dialog covers the page, and so has a notice of its own. */
function setNotice(text) {
  for (const notice of document.querySelectorAll(".outage")) say(notice, text);
  document.body.classList.toggle("stale", Boolean(text));
}

function pause(ms) {
  return new Promise((resolve) => {
    const end = () => {
      removeEventListener("visibilitychange", end);
      resolve();
    };
    addEventListener("visibilitychange", end);
    setTimeout(end, ms);
  });
}
