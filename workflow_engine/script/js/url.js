// URL and URLSearchParams. The parsing is Ada's, as it is in Node.js: see child/urls.py.

const { callPython } = require("bridge");

const PARTS = "href protocol username password host hostname port pathname search hash".split(" ");

const text = (value) => `${value}`.toWellFormed();
const percent = (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`;
const encode = (part) =>
  encodeURIComponent(part)
    .replace(/[!'()~]/g, percent)
    .replaceAll("%20", "+");

/** How a URL keeps its own searchParams in step, out of scripts' sight. */
let link;

class URLSearchParams {
  #pairs = [];
  #onChange;

  static {
    link = (params, search, onChange) => {
      params.#pairs = callPython("parse_query", search);
      params.#onChange = onChange;
    };
  }

  constructor(init = "") {
    if (typeof init !== "object" || init === null) {
      this.#pairs = callPython("parse_query", text(init));
      return;
    }
    for (const [...pair] of Symbol.iterator in init ? init : Object.entries(init)) {
      if (pair.length !== 2) throw new TypeError("each query pair must be [name, value]");
      this.append(...pair);
    }
  }

  get size() {
    return this.#pairs.length;
  }

  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  getAll(name) {
    return this.#pairs.filter(matching(name)).map(([, value]) => value);
  }

  has(name, value) {
    return this.#pairs.some(matching(name, value));
  }

  append(name, value) {
    this.#pairs.push([text(name), text(value)]);
    this.#onChange?.();
  }

  set(name, value) {
    const first = this.#pairs.findIndex(matching(name));
    if (first < 0) return this.append(name, value);
    this.#pairs = this.#pairs.filter((pair, index) => index === first || pair[0] !== text(name));
    this.#pairs[first][1] = text(value);
    this.#onChange?.();
  }

  delete(name, value) {
    const matches = matching(name, value);
    this.#pairs = this.#pairs.filter((pair) => !matches(pair));
    this.#onChange?.();
  }

  sort() {
    this.#pairs.sort(([left], [right]) => (left > right) - (left < right));
    this.#onChange?.();
  }

  *entries() {
    for (let index = 0; index < this.#pairs.length; index++) yield [...this.#pairs[index]];
  }

  keys() {
    return this.entries().map(([name]) => name);
  }

  values() {
    return this.entries().map(([, value]) => value);
  }

  forEach(callback, receiver) {
    for (const [name, value] of this) callback.call(receiver, value, name, this);
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  toString() {
    return this.#pairs.map((pair) => pair.map(encode).join("=")).join("&");
  }
}

function matching(name, value) {
  return (pair) => pair[0] === text(name) && (value === undefined || pair[1] === text(value));
}

const parseUrl = (url, base) =>
  callPython("parse_url", text(url), base === undefined ? null : text(base));

class URL {
  #parts;
  #params = new URLSearchParams();

  static {
    for (const part of PARTS) {
      Object.defineProperty(this.prototype, part, {
        get() {
          return this.#parts[part];
        },
        set(value) {
          if (part === "href") this.#adopt(new URL(value).#parts);
          else this.#adopt(this.#edited(part, value));
        },
      });
    }
  }

  static canParse(url, base) {
    return parseUrl(url, base) !== null;
  }

  static parse(url, base) {
    return URL.canParse(url, base) ? new URL(url, base) : null;
  }

  constructor(url, base) {
    const parts = parseUrl(url, base);
    if (!parts) throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL" });
    this.#adopt(parts);
  }

  get origin() {
    return this.#parts.origin;
  }

  get searchParams() {
    return this.#params;
  }

  toString() {
    return this.href;
  }

  toJSON() {
    return this.href;
  }

  #edited(part, value) {
    return callPython("edit_url", this.href, part, text(value));
  }

  #adopt(parts) {
    this.#parts = parts;
    link(this.#params, parts.search, () => (this.#parts = this.#edited("search", this.#params)));
  }
}

Object.assign(exports, { URL, URLSearchParams });
