"""Reads how a turn or a tool's call has ended. What it gives back has no word of either."""

import json
import re
import traceback
from dataclasses import dataclass
from typing import Any

from . import errors, stacks
from .agent import hermes

# The class of each of the reasons that Hermes gives to a provider's refusal.
REASONS = {
    "credentials": ("auth", "auth_permanent", "model_entitlement"),
    "quota": ("billing", "rate_limit", "upstream_rate_limit", "long_context_tier"),
    "network": ("timeout", "overloaded", "server_error", "ssl_cert_verification", "upstream_blocked"),
    "context": ("context_overflow", "payload_too_large"),
}
# Hermes ends such a turn with words of its own in place of an answer.
UNANSWERED_EXITS = ("empty_response", "all_retries_exhausted", "local_processing_error", "error_near_max_iterations")
# The provider works, and has declined what one user wrote.
DECLINED = "content_policy_blocked"
# A result that has one of these beside its error has done some of its work.
OUTPUT_KEYS = {"output", "stdout", "result", "results", "content", "text", "data", "success", "ok"}
# Under any other key than these, a list or a mapping is output too.
DETAIL_KEYS = {"error", "errors", "detail", "details"}
LONGEST_ERROR = 10_000


@dataclass
class Refusal:
    """Why a request to the model failed: Hermes's name for the reason, and the HTTP status."""

    reason: str | None = None
    status: int | None = None


@dataclass
class Failure:
    kind: str
    refusal: Refusal


def is_answer(result: Any) -> bool:
    has_failed = result.get("failed") or result.get("error")
    is_excuse = str(result.get("turn_exit_reason")).startswith(UNANSWERED_EXITS)
    return bool(result.get("final_response") or result.get("completed")) and not has_failed and not is_excuse


def says_nothing(result: Any, last: Refusal) -> bool:
    """Whether a turn without an answer ended for a reason that is not the agent's."""
    is_declined = DECLINED in (last.reason, result.get("failure_reason")) or DECLINED in str(result.get("error"))
    return bool(result.get("interrupted")) or is_declined


def of_result(result: Any, last: Refusal) -> Failure:
    """`last` is the last refusal in the turn."""
    if result.get("compression_exhausted"):
        return Failure("context", last)
    given = result.get("failure_reason")
    reason = last.reason or (given if isinstance(given, str) and re.fullmatch(r"[a-z_]{1,40}", given) else None)
    kind = next((kind for kind, reasons in REASONS.items() if reason in reasons), "unknown")
    return Failure(kind, Refusal(reason, last.status))


def of_message(message: str) -> Failure:
    """For a turn in another process, of which Hermes keeps only the error's text."""
    found = re.search(r"(?:HTTP|Error code:) (\d{3})", message)
    status = int(found[1]) if found else None
    error = (ConnectionError if "Connection error" in message else Exception)(message)
    vars(error)["status_code"] = status
    return of_result({}, Refusal(hermes("agent.error_classifier").classify_api_error(error).reason.name, status))


def of_error(error: BaseException) -> Failure:
    """For a turn that raised, or that could not be set up."""
    causes = errors.chain(error)
    names = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    if any("rate_limit" in str(getattr(cause, "code", "")) for cause in causes):
        kind = "quota"
    elif errors.is_unreachable(error):
        kind = "network"
    elif "AuthError" in names or re.search("api.key", str(error), re.IGNORECASE):
        kind = "credentials"
    elif any(stacks.is_of_plugin(file) for file in files):
        kind = "hook"
    else:
        kind = "unknown"
    return Failure(kind, Refusal(type(error).__name__))


def is_rejected(result: object) -> bool:
    """Hermes takes text from a tool, or its own envelope for pictures."""
    is_envelope = isinstance(result, dict) and result.get("_multimodal") is True
    return not isinstance(result, str) and not is_envelope


def is_only_an_error(result: object) -> bool:
    if not isinstance(result, str) or len(result) > LONGEST_ERROR:
        return False
    if not result.startswith("{"):
        return result.startswith(("Error:", "ERROR:", "error:"))
    try:
        fields = json.loads(result)
    except (ValueError, RecursionError):
        return False
    has_error = fields.get("error") or fields.get("errors") or fields.get("status") == "error"
    has_failed = fields.get("success") is False or fields.get("ok") is False
    filled = {key: value for key, value in fields.items() if value and key not in DETAIL_KEYS}
    has_output = any(key in OUTPUT_KEYS or isinstance(value, list | dict) for key, value in filled.items())
    return bool(has_error or has_failed) and not has_output
