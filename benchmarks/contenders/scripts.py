"""The programs as scripts, for the two engines that run JavaScript, each with its provider."""

META = {"name": "benchmark", "description": "A benchmark"}

_CHAIN = "let v = 'x'; for (let i = 0; i < args; i++) v = await agent(v); return v"
_FAN_OUT = "return await parallel(Array.from({length: args}, (_, i) => () => agent(`p${i}`)))"
_STAMPS = "const t = []; while (t.length < args) t.push(Number(await agent('x'))); return t"

SCRIPTS = {
    "empty": ("return 1", "echo"),
    "chain": (_CHAIN, "echo"),
    "fan_out": (_FAN_OUT, "echo"),
    "sleepers": (_FAN_OUT, "sleeper"),
    "agents": ("return await parallel(args.map(task => () => agent(task)))", "model"),
    "stamps": (_STAMPS, "stamper"),
}
