"""Runs and their steps as clients see them."""

from typing import Any

from agent_reach.agents.codec import decode
from agent_reach.agents.transcript import texts
from agent_reach.calls.call import timestamp
from agent_reach.catalog.agents import AGENT
from agent_reach.config.secrets import Masker
from agent_reach.errors import ReachError
from agent_reach.providers.types import ChatResult, Text, Usage
from agent_reach.store.runs import ACTIVE, RunRow, Step

_NAMED = ("calls", "pending", "verification", "stopped")
_OURS = frozenset({"seq", "type", "position", "status", "run_id", "call_id", "created_at", "updated_at", "usage"})
"""A `redact` value may be as short as "3", and must not blank these."""


def event_of(step: Step) -> dict[str, Any]:
    """The model's text is in none of these but `end`, because an answer is held back until it is checked."""
    event = {"seq": step["seq"], "type": step["type"]}
    match step["type"]:
        case "input":
            return event | {"text": "\n".join(texts(decode(step["request"]["messages"][-1]).parts))}
        case "turn":
            reply: ChatResult = decode(step["reply"])
            calls = [{"name": call.name, "arguments": call.arguments} for call in reply.calls]
            return event | {"model": reply.model, "calls": calls}
        case "tool_result":
            return event | {key: step[key] for key in ("position", "status", "call_id")} | dict(step["shown"])
        case "parked":
            return event | {"position": step["position"]} | dict(step["call"])
    return event | {key: step[key] for key in ("of", "status", "answer") if key in step}


def masked(shown: dict[str, Any], redacted: Masker | None) -> dict[str, Any]:
    if not redacted:
        return shown
    return {key: value if key in _OURS else redacted.data(value) for key, value in shown.items()}


def describe(row: RunRow) -> dict[str, Any]:
    outcome = row.outcome or {}
    body: dict[str, Any] = {name: getattr(row, name) for name in ("run_id", "agent", "status", "user_id", "trace_id")}
    body |= {"created_at": timestamp(row.created_at), "updated_at": timestamp(row.updated_at)}
    if row.cancelling and row.status in ACTIVE:
        body["cancelling"] = True
    return body | {
        key: outcome[key] for key in ("answer", "error", *_NAMED, "usage", "cost", "times") if key in outcome
    }


def waiting_words(pending: list[dict[str, Any]], user_id: str) -> str:
    lines = []
    for call in pending:
        groups = [
            " or ".join(user_id if by == "self" else f"the role {by}" for by in each) for each in call["approvers"]
        ]
        lines.append(
            f"{call['capability']} has not been carried out: it is waiting for approval by {' and '.join(groups)} "
            f"({'; '.join(call['reasons'])}). Approve or deny it by {call['expires_at']} at {call['approval_url']}"
        )
    return "\n".join(lines)


def chat_result(row: RunRow) -> ChatResult:
    """For a run that is parked or has ended. Its error is raised."""
    outcome = row.outcome or {}
    if "error" in outcome:
        raise ReachError.from_json(outcome["error"], outcome["http_status"])
    notes = {"run_id": row.run_id, "status": row.status} | {key: outcome[key] for key in _NAMED if key in outcome}
    return ChatResult(
        [Text(outcome["answer"])],
        outcome.get("finish", "stop"),
        Usage(**outcome["usage"]),
        AGENT + row.agent,
        refusal=outcome.get("refusal"),
        cost=outcome.get("cost"),
        notes=notes,
    )
