// Takes Python's functions out of the global scope and gives them to the modules alone.
(...names) => {
  const python = { __proto__: null };
  for (const name of names) {
    python[name] = globalThis[name];
    delete globalThis[name];
  }

  const modules = { __proto__: null };
  function require(name) {
    if (!modules[name]) python.load(name)(require, (modules[name] = {}), python);
    return modules[name];
  }

  return (module, name) => require(module)[name];
};
