"""Sets up a vendor's SDK, so that keys go only where they are meant to, and requests only once."""

import inspect
import os
from typing import Any

from pydantic_ai import ModelSettings
from pydantic_ai.models import Model
from pydantic_ai.providers import Provider, infer_provider_class

from workflow_engine.core.model_settings import ModelAlias
from workflow_engine.machine.secrets import read_key
from workflow_engine.providers.model.http import PATIENCE_SECONDS, HttpClient

_NO_KEY = "no-key"
_WITH_THEIR_OWN_HTTP = {"cohere", "groq", "huggingface"}  # Their SDKs take no httpx2 client.
_SDKS_WITH_CUSTOM_HEADERS = {"anthropic", "groq", "openai"}


def key_for(alias: ModelAlias) -> str | None:
    """Returns the alias's key, or None to let the SDK log in by its own means."""
    if alias.api_key_env:
        return read_key(alias.api_key_env)
    if alias.base_url:
        return _NO_KEY  # Given None, the SDK would send the vendor's own key to this other address.
    variables = infer_provider_class(_vendor(alias)).credential_env_vars
    return next((read_key(name) for name in variables if os.environ.get(name)), None)


def sdk_for(alias: ModelAlias, key: str | None, http: HttpClient) -> Provider[Any]:
    vendor = _vendor(alias)
    make = infer_provider_class(vendor)
    accepted = inspect.signature(make).parameters
    given = {"base_url": alias.base_url, "api_key": key}
    options: dict[str, Any] = {name: value for name, value in given.items() if value}
    if refused := options.keys() - accepted.keys():
        raise ValueError(f"{vendor} takes no {min(refused)}; use an id that starts openai-chat:")
    if "http_client" in accepted and vendor not in _WITH_THEIR_OWN_HTTP:
        options["http_client"] = http
    if "aws_read_timeout" in accepted:
        options["aws_read_timeout"] = PATIENCE_SECONDS
    sdk = make(**options)
    _keep_keys_at_home(alias, sdk)
    return sdk


def stop_retries(sdk: Provider[Any], model: Model) -> ModelSettings:
    """Turns off an SDK's own retries, which no budget would see. Returns any settings for that."""
    if sdk.name == "bedrock":
        # The first handler that answers decides whether a request is sent again.
        sdk.client.meta.events.register_first("needs-retry.bedrock-runtime", lambda **_: False)
    elif sdk.name == "xai":  # Reading its `client` here, off the event loop, would fail.
        options = _required(_required(sdk, "_lazy_client"), "_kwargs")
        options["channel_options"] = [("grpc.enable_retries", 0)]
    elif _has_custom_headers(sdk) or hasattr(sdk.client, "max_retries"):
        _required(sdk.client, "max_retries")
        sdk.client.max_retries = 0  # The setting would cost a copy of the client for each request.
    elif "max_retries" not in model.unsupported_settings:
        return ModelSettings(max_retries=0)
    return ModelSettings()


def _vendor(alias: ModelAlias) -> str:
    vendor = alias.id.partition(":")[0]
    if vendor.startswith("gateway/"):  # Its class is the vendor's, which would get the wrong key.
        raise ValueError("reach a gateway through an alias, with the vendor's id and a base_url")
    return vendor


def _keep_keys_at_home(alias: ModelAlias, sdk: Provider[Any]) -> None:
    """Stops the SDK sending a key or header from the environment to the wrong endpoint."""
    if alias.base_url:
        if _has_custom_headers(sdk):
            _required(sdk.client, "_custom_headers")
            sdk.client._custom_headers = {}  # From OPENAI_CUSTOM_HEADERS and its like.
    elif alias.api_key_env and alias.api_key_env not in sdk.credential_env_vars:
        for name, value in os.environ.items():
            if name.endswith("_BASE_URL") and value.rstrip("/") == sdk.base_url.rstrip("/"):
                raise ValueError(f"{name} would get {alias.api_key_env}; give the alias a base_url")


def _has_custom_headers(sdk: Provider[Any]) -> bool:
    """Goes by the client's package, so that a renamed attribute is an error and not a "no"."""
    packages = {kind.__module__.partition(".")[0] for kind in type(sdk.client).__mro__}
    return bool(packages & _SDKS_WITH_CUSTOM_HEADERS)


def _required(owner: object, attribute: str) -> Any:
    """Returns an attribute that an SDK may rename. Setting it unchecked would then do nothing."""
    if not hasattr(owner, attribute):
        package = type(owner).__module__.partition(".")[0]
        raise ValueError(
            f"this version of {package} has no {type(owner).__name__}.{attribute}, which is needed "
            "to control its requests; install a version that workflow-engine's requirements allow"
        )
    return getattr(owner, attribute)
