// Attempts over time, with a lane for each worker. It is a canvas, since there may be thousands.

import { duration } from "./wording.js";

const LANE_TITLE = 22;
const LANE_GAP = 10;
const AXIS = 18;
const TALLEST_ROW = 14;
const TALLEST_ROWS = 240;
const THINNEST_BAR = 2;
const NARROW = 500;

export class Timeline {
  #canvas;
  #bars = [];

  constructor(canvas, { labelOf, onChoose }) {
    this.#canvas = canvas;
    canvas.addEventListener("click", (event) => {
      const bar = this.#barAt(event);
      if (bar) onChoose(bar.seq);
    });
    canvas.addEventListener("mousemove", (event) => {
      const bar = this.#barAt(event);
      canvas.title = bar ? labelOf(bar.seq) : "";
      canvas.style.cursor = bar ? "pointer" : "";
    });
  }

  draw(attempts, from, until) {
    const lanes = lanesOf(attempts);
    const rows = lanes.reduce((sum, lane) => sum + lane.rows.length, 0);
    const rowHeight = Math.min(TALLEST_ROW, TALLEST_ROWS / rows);
    const height = rows * rowHeight + lanes.length * (LANE_TITLE + LANE_GAP) + AXIS;
    const pen = new Pen(this.#canvas, height);
    const span = Math.max(until - from, 1);
    const xOf = (time) => ((time - from) / span) * (pen.width - THINNEST_BAR);

    const ticks = pen.width < NARROW ? 2 : 4;
    for (let tick = 0; tick <= ticks; tick++) {
      const x = ((pen.width - 1) * tick) / ticks;
      const align = tick === 0 ? "left" : tick === ticks ? "right" : "center";
      pen.box("line", { x, y: 0, width: 1, height: height - AXIS });
      pen.text(tick ? duration((span * tick) / ticks) : "0", x, height - 2, align);
    }
    this.#bars = [];
    let y = 0;
    for (const lane of lanes) {
      pen.box("card", { x: 0, y, width: pen.width, height: LANE_TITLE - 2 });
      pen.text(lane.worker, 0, y + LANE_TITLE - 8, "left");
      y += LANE_TITLE;
      for (const row of lane.rows) {
        for (const { seq, state, startedAt, endedAt = until } of row) {
          const x = xOf(startedAt);
          const width = Math.max(xOf(endedAt) - x - 1, THINNEST_BAR);
          this.#bars.push({ seq, state, x, y, width, height: Math.max(rowHeight * 0.75, 1) });
        }
        y += rowHeight;
      }
      y += LANE_GAP;
    }
    // Where bars overlap, the few that went wrong must not be lost under the many that did not.
    for (const bar of this.#bars) if (bar.state === "completed") pen.box(bar.state, bar);
    for (const bar of this.#bars) if (bar.state !== "completed") pen.box(bar.state, bar);
  }

  #barAt({ offsetX, offsetY }) {
    return this.#bars.findLast(
      ({ x, y, width, height }) =>
        offsetX >= x - 1 && offsetX <= x + width + 1 && offsetY >= y && offsetY <= y + height,
    );
  }
}

/** Each attempt takes its worker's first row that is free by the time it starts. */
function lanesOf(attempts) {
  const lanes = new Map();
  for (const attempt of attempts.toSorted((a, b) => a.startedAt - b.startedAt)) {
    const worker = attempt.state === "reused" ? "Reused from an earlier run" : attempt.worker;
    if (!lanes.has(worker)) lanes.set(worker, { worker, rows: [] });
    const { rows } = lanes.get(worker);
    const free = rows.find((row) => row.at(-1).endedAt <= attempt.startedAt);
    if (free) free.push(attempt);
    else rows.push([attempt]);
  }
  return [...lanes.values()].sort((a, b) => a.worker.localeCompare(b.worker));
}

/** Clears a canvas, and draws on it in CSS pixels and in the colours that base.css names. */
class Pen {
  #context;
  #style;
  #colours = {};

  constructor(canvas, height) {
    canvas.style.height = `${height}px`;
    this.width = canvas.clientWidth;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    this.#style = getComputedStyle(canvas);
    this.#context = canvas.getContext("2d");
    this.#context.scale(devicePixelRatio, devicePixelRatio);
    this.#context.font = `12px ${this.#style.fontFamily}`;
  }

  box(colour, { x, y, width, height }) {
    this.#use(colour);
    this.#context.fillRect(x, y, width, height);
  }

  text(text, x, y, align) {
    this.#use("quiet");
    this.#context.textAlign = align;
    this.#context.fillText(text, x, y);
  }

  #use(colour) {
    this.#colours[colour] ??= this.#style.getPropertyValue(`--${colour}`);
    this.#context.fillStyle = this.#colours[colour];
  }
}
