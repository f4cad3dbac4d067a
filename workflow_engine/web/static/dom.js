// Building and updating elements. A string only ever becomes a text node, and never markup.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const isDrawn = tag === "svg" || tag === "rect";
  const node = isDrawn ? document.createElementNS(SVG, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

export const link = (href, text) => element("a", { href }, text);

export const quiet = (text) => element("span", { class: "quiet" }, text);

export const badge = (tone, text = tone) => element("span", { class: `badge ${tone}` }, text);

export const empty = (title, ...hint) =>
  element("p", { class: "empty" }, element("strong", {}, title), ...hint);

/** A list of the facts that have a value. */
export function facts(values) {
  const rows = Object.entries(values).flatMap(([name, value]) =>
    value ? [element("dt", {}, name), element("dd", {}, value)] : [],
  );
  return element("dl", { class: "pairs" }, ...rows);
}

/** A column is `[heading, cellOf, className]`. */
export function table(columns, items) {
  const row = (cell) => element("tr", {}, ...columns.map(cell));
  const head = row(([heading, , kind = ""]) => element("th", { class: kind }, heading));
  const rows = items.map((item) =>
    row(([, cellOf, kind = ""]) => element("td", { class: kind }, ...[cellOf(item)].flat())),
  );
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows));
}

/** Changes only what differs, so that focus, selections and clicks survive a live update. */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, element("div", {}, ...children));
  if (!focused.isConnected) byId(focused.id)?.focus({ preventScroll: true });
}

/** As `fill`, and hides the element while it has nothing to say. */
export function say(parent, text) {
  fill(parent, text);
  parent.hidden = !text;
}

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patchChildren(old, node);
    else old.replaceWith(node);
  });
}
