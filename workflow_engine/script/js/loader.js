// Takes Python's two callbacks out of the global scope and gives them to the modules alone.
(({ load, python: callPython }, { parse, stringify }) => {
  delete globalThis.load;
  delete globalThis.python;

  /** Calls a Python function with primitives. It answers with JSON or a compiled function. */
  function python(name, ...values) {
    let list = "";
    for (let i = 0; i < values.length; i++) list += (i ? "," : "") + stringify(values[i]);
    const answer = callPython(name, `[${list}]`);
    return typeof answer === "string" ? parse(answer) : answer;
  }

  const modules = { __proto__: null };
  function require(name) {
    if (!modules[name]) load(name)(require, (modules[name] = {}), python);
    return modules[name];
  }

  return (module, name) => require(module)[name];
})(globalThis, JSON);
