"""Tells which of this process's variables are secrets, and keeps them from programs and text."""

import os
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from urllib.parse import unquote

from workflow_engine.core.settings import Settings

MASK = "[masked secret]"

CREDENTIAL_FILES = (
    *(".env", ".env.*", ".env-*", ".env_*", ".envrc", "*.env", ".flaskenv", ".dev.vars"),
    *(".npmrc", ".pypirc", ".netrc", "_netrc", ".git-credentials", ".dockercfg", ".htpasswd"),
    *(".pgpass", ".my.cnf", ".mylogin.cnf", ".s3cfg", ".boto", ".vault-token", ".vault_pass*"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx"),
    *("credentials.json", ".credentials.json", "*_credentials.json", "*-credentials.json"),
    *("credentials.toml", "credentials.yml", "credentials.yaml", "credentials.csv"),
    *("secrets.json", "secrets.toml", "secrets.yml", "secrets.yaml", ".secrets"),
    *("client_secret*.json", "service-account*.json", "service_account*.json"),
    *("serviceAccountKey.json", "kubeconfig", "*.kubeconfig"),
    *("*.tfstate", "*.tfstate.*", "terraform.tfvars", "*.auto.tfvars"),
    *(".terraformrc", "credentials.tfrc.json"),
)
"""Glob patterns for the names of files that usually hold credentials."""

_SECRET_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|TOKENS?(_|$)"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|JWT|HEADERS|WEBHOOK)(_|$)|_PWD$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]*@|\b(redis|valkey)s?(\+\w+)?://|[?&](\w*(key|token|password)|sig)=", re.IGNORECASE
)
# These can carry credentials, and git refuses to run with only some of them.
_GIT_CONFIG = re.compile(r"GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+)")

_MIN_SECRET_LENGTH = 8
_NAME_OF_A_SETTING = re.compile(
    r"_(FILE|PATH|DIR|SOCK|NAME|TYPE|MODE|METHOD|USER|USERNAME|ENV|HOST|PROVIDER|REGION|MODEL)$"
    r"|^GIT_CONFIG_KEY_",
    re.IGNORECASE,
)
_STAND_IN = re.compile(
    r"password|postgres|changeme|placeholder|anything|(not?|un)[-_ ]?(needed|used|required|set)",
    re.IGNORECASE,
)
_NUMBER_OR_WORD = re.compile(r"[\d.,_]{,15}|[A-Za-z][a-z]{,11}|[A-Z]{,12}")
_RANDOM_LOOKING = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.+=-]*[A-Za-z0-9]{16}[\w.+=-]*")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_EMBEDDED_SECRET = re.compile(
    r"://([^/\s:@]{16,})@|[?&;](?:\w*(?:key|token|password)|sig)=([^&;\s]+)"
    r"|\b(?:Bearer|Basic) +([^\s,\"']{16,})",
    re.IGNORECASE,
)


def command_environment(settings: Settings, passed: Collection[str] = ()) -> dict[str, str]:
    """Returns this process's environment without settings and secrets, except those `passed`."""
    keys = _key_variables(settings) | _passed_variables(settings)
    return {
        name: value
        for name, value in os.environ.items()
        if name in passed or not (name in keys or _looks_secret(name, value))
    }


def mask_secrets(text: str, settings: Settings) -> str:
    """Returns the text with `MASK` in place of each secret that this worker knows."""
    for secret, masked in known_secrets(settings).items():
        text = text.replace(secret, masked)
    return text


def known_secrets(settings: Settings) -> dict[str, str]:
    """Returns each secret with its replacement, longest first, as one can contain another."""
    keys, passed = _key_variables(settings), _passed_variables(settings)
    sources = [(name, value, name in passed) for name, value in os.environ.items()]
    sources.append(("", settings.redis_url or "", False))
    for server in settings.mcp.values():
        sources += [(name, value, True) for name, value in server.env.items()]
        sources.append(("", server.url or "", False))
    found = dict(pair for source in sources for pair in _secrets_in(*source))
    for name in keys:
        if _can_be_masked(key := os.environ.get(name, "").strip()):
            found[key] = MASK
    return dict(sorted(found.items(), key=lambda pair: -len(pair[0])))


def _key_variables(settings: Settings) -> set[str]:
    tables = [*settings.models.values(), *settings.providers.values(), *settings.mcp.values()]
    keys = {str(name) for table in tables if (name := getattr(table, "api_key_env", None))}
    return keys | {forge.token_env for forge in settings.forges.values()}


def _passed_variables(settings: Settings) -> set[str]:
    tables = [*settings.providers.values(), *settings.mcp.values()]
    return {name for table in tables for name in getattr(table, "pass_env", ())}


def _looks_secret(name: str, value: str) -> bool:
    return name.upper().startswith("WFE_") or bool(
        _SECRET_NAME.search(name) or _SECRET_VALUE.search(value) or _GIT_CONFIG.fullmatch(name)
    )


@lru_cache(maxsize=4096)
def _secrets_in(name: str, value: str, is_configured: bool) -> tuple[tuple[str, str], ...]:
    """Returns the secrets in one variable, each with its replacement."""
    value = value.strip()
    passwords = _URL_PASSWORD.findall(value)
    secrets = [
        *passwords,
        *(match[match.lastindex or 0] for match in _EMBEDDED_SECRET.finditer(value)),
    ]
    secrets += [unquote(secret) for secret in secrets]
    if _is_secret_as_a_whole(name, value) or (is_configured and _RANDOM_LOOKING.fullmatch(value)):
        secrets += [value, *_secret_parts(name, value)]
    # A password that is too short to mask everywhere is still masked inside a URL.
    in_urls = [(f":{word}@", f":{MASK}@") for word in passwords if not _STAND_IN.fullmatch(word)]
    return (*in_urls, *((secret, MASK) for secret in secrets if _can_be_masked(secret)))


def _is_secret_as_a_whole(name: str, value: str) -> bool:
    if not _SECRET_NAME.search(name) or _NAME_OF_A_SETTING.search(name):
        return False
    if re.match(r"[\w+]+://", value):
        return "WEBHOOK" in name.upper()
    is_path = re.fullmatch(r"(~|\.{,2})(/[\w.@ -]+)+/?", value) and not re.search(
        r"[^\W_]{20}", value
    )
    return not (is_path or _NUMBER_OR_WORD.fullmatch(value))


def _secret_parts(name: str, value: str) -> Iterator[str]:
    """Yields what may be shown apart from the rest: a private key's lines, or a header's value."""
    if "\n" in value or name.upper().endswith(("HEADERS", "KEYS", "TOKENS")):
        yield from (part for part in re.findall(r"[\w+/.-]{16,}", value) if re.search(r"\d", part))


def _can_be_masked(secret: str) -> bool:
    """Masking a short value or a stand-in such as `not-needed` would only garble ordinary text."""
    return len(secret) >= _MIN_SECRET_LENGTH and not _STAND_IN.fullmatch(secret)


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise ValueError(f"it needs a key; set {variable} where the worker runs")
    # An HTTP client would refuse the header, with an error that quotes it.
    if not (key.isascii() and key.isprintable()):
        raise ValueError(f"{variable} holds a character that no key has; set it to the key alone")
    return key
