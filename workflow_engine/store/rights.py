"""What the engine and Celery do in Redis, as samples that hello.lua checks the user's ACL with."""

import re
from functools import cache
from importlib.resources import files

# Sent directly by the store or by kombu, or with a subcommand. The rest are read from the scripts.
_COMMANDS = (
    *("EVAL", "EVALSHA", "PING", "SUBSCRIBE", "UNSUBSCRIBE", "PUNSUBSCRIBE", "PUBSUB NUMSUB"),
    *("BRPOP", "RPOP", "LPUSH", "LLEN", "SADD", "SREM", "SMEMBERS", "DEL", "EXISTS", "PEXPIRE"),
    *("MULTI", "EXEC", "PUBLISH"),
)
_KEYS = {
    "wfe:*": ("wfe:format", "wfe:{0}:run"),
    "wfe.*": ("wfe.agents.default", "wfe.runs.default"),
    "_kombu.*": ("_kombu.binding.celery.pidbox", "_kombu.binding_deadlines"),
    "*.celery.pidbox": ("0.reply.celery.pidbox", "all@host.celery.pidbox"),
    "celeryev.*": ("celeryev.0",),
}


def needed_rights(db: int) -> dict[str, object]:
    """Returns the commands, each rule with two commands that need it, and Celery's channels."""
    control, events = f"/{db}.celery.pidbox", f"/{db}.celeryev/*"
    channels = {
        "wfe:*": ("wfe:worker:0", "wfe:{0}:ledger"),
        control: (control,),
        events: (f"/{db}.celeryev/task.multi",),
    }
    patterns = [
        [f"~{rule}", ["LPOP", key], ["RPOP", key]] for rule, keys in _KEYS.items() for key in keys
    ] + [
        [f"&{rule}", ["SUBSCRIBE", name], ["PUBLISH", name, ""]]
        for rule, names in channels.items()
        for name in names
    ]
    return {"commands": _commands(), "patterns": patterns, "subscriptions": [control, events]}


@cache
def _commands() -> list[list[str]]:
    folder = files(__package__) / "lua"
    scripts = [file for file in (*folder.iterdir(), *(folder / "lib").iterdir()) if file.is_file()]
    source = "".join(script.read_text(encoding="utf-8") for script in scripts)
    names = set(re.findall(r"redis\.call\('([A-Z]+)'", source)) - {"PUBSUB"}
    return [name.split() for name in sorted(names.union(_COMMANDS))]
