"""How many tokens a request may write: the model's own maximum, or less if the server says so."""

import re
from dataclasses import dataclass

from pydantic_ai import ModelHTTPError
from pydantic_ai.models import Model

from workflow_engine.core.model_settings import ModelAlias

TOO_FEW_TOKENS = 1024  # Vendors refuse a request with little room, some below 16 and some here.
_UNKNOWN_MAXIMUM = 128_000
# Anthropic requires a limit, and without one DeepSeek uses far less than its models can write.
_NEED_A_LIMIT = {"anthropic": 64_000, "deepseek": 128_000}
_ABOUT_OUTPUT = re.compile(
    r"max_?(completion_|output_?|new_)?tokens|output tokens|in the completion", re.IGNORECASE
)


@dataclass
class OutputLimit:
    tokens: int
    is_sent: bool
    """Whether a request for all of `tokens` says so. If not, the server uses its own maximum."""

    @classmethod
    def of(cls, alias: ModelAlias, model: Model) -> OutputLimit:
        listed = dict(model.profile).get("anthropic_max_output_tokens")
        known = listed if isinstance(listed, int) else _NEED_A_LIMIT.get(model.system)
        tokens = alias.max_output_tokens or known
        return cls(tokens or _UNKNOWN_MAXIMUM, is_sent=bool(tokens))

    def lowered(self, error: Exception, asked: int) -> int | None:
        """Returns a smaller limit to try, if the server refused a request for its limit.

        vLLM refuses a limit that does not fit in the context beside the prompt, and OpenRouter one
        that the credit does not cover. A refusal costs nothing, and each server words its numbers
        differently, so the limit is halved.
        """
        if not isinstance(error, ModelHTTPError) or asked <= TOO_FEW_TOKENS:
            return None
        said = str(error.body)
        if error.status_code not in (400, 402, 422) or not _ABOUT_OUTPUT.search(said):
            return None
        was_sent = self.is_sent or asked < self.tokens
        if not was_sent and error.status_code != 402:
            return None
        fewer = max(asked // 2, TOO_FEW_TOKENS)
        if error.status_code != 402 and _is_over_the_maximum(said, asked):
            self.tokens, self.is_sent = min(self.tokens, fewer), True
        return fewer


def _is_over_the_maximum(said: str, asked: int) -> bool:
    """Returns whether the refusal holds whatever the prompt is, so that it is worth remembering."""
    found = re.search(r"valid range of max_tokens is \[\d+, (\d+)\]|max_tokens: \d+ > (\d+)", said)
    return bool(found and int(found[1] or found[2]) < asked)
