"""Whole requests and replies, masked and capped, as they are kept for a trace."""

import base64
import codecs
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

import lz4.block  # type: ignore[import-untyped]
import msgspec

from agent_reach.config.secrets import MASK, Masker, looks_secret
from agent_reach.jsonio import loads
from agent_reach.outbound.messages import Attempt
from agent_reach.store.values import to_json

MAX_BODY = 512 * 1024
MAX_SNAPSHOT = 4 * MAX_BODY

_QUERY_PAIR = re.compile(r"(?<=[?&])([^=&?]*)=[^&]*")
_PASSWORD = re.compile(r"^([^/]*//[^/:?]*:)[^/?]*@")

# A snapshot is MessagePack, so that bodies are copied in as they are: the attempts' heads as JSON, their figures,
# and the parts, each with its size before the cut. The parts are the payload, then each attempt's request and reply.
# A large one is compressed, behind a byte that MessagePack never uses.
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[bytes, list[Any], list[tuple[bytes, int]]]).decode
_LZ4 = b"\xc1"
_LARGE = 8192


def capture(attempts: Sequence[Attempt], payload: dict[str, Any] | None, maskers: Sequence[Masker]) -> bytes:
    heads = _mask_json(to_json([_head(attempt) for attempt in attempts]), maskers)
    figures = [(attempt.started, attempt.seconds, attempt.status) for attempt in attempts]
    parts = [_mask_json(to_json(payload), maskers)]
    for attempt in attempts:
        for body in (attempt.request.body or b"", attempt.reply):
            for masker in maskers:
                body = masker.raw(body)
            parts.append(body)
    # Masked first: a cut through a secret would leave a part of it that no masker knows.
    # The last attempt decided the outcome, so it has the first claim on the room, after the payload.
    room = MAX_SNAPSHOT - min(len(parts[0]), MAX_BODY)
    kept = []
    for part in parts[:0:-1]:
        cut = part[: min(room, MAX_BODY)]
        room -= len(cut)
        kept.append((cut, len(part)))
    kept.append((parts[0][:MAX_BODY], len(parts[0])))
    return _pack((heads, figures, kept[::-1]))


def remask(snapshot: bytes, masker: Masker) -> bytes:
    heads, figures, parts = _unpack(snapshot)
    kept = []
    for index, (part, size) in enumerate(parts):
        whole = len(part) == size
        masked = _mask_json(part, [masker]) if index == 0 and whole else masker.raw(part)
        kept.append((masked, size - len(part) + len(masked)))
    return _pack((_mask_json(heads, [masker]), figures, kept))


def decode(snapshot: bytes) -> dict[str, Any]:
    """As JSON data: `payload`, and `attempts` with a `request` and a `reply` each.

    A body is text, or base64 where it has `encoding`. One that was cut has `cut_from`, its full size in bytes.
    A payload that was cut is no longer JSON, and is given as such a body under `payload_cut`.
    """
    heads, figures, ((payload, size), *bodies) = _unpack(snapshot)
    attempts = [
        {
            "started": started,
            "duration_ms": round(seconds * 1000, 3),
            "request": {"method": method, "url": url, "headers": headers} | _body(*request),
            "reply": {"status": status, "content_type": content_type} | _body(*reply),
            "error": error,
        }
        for (method, url, headers, content_type, error), (started, seconds, status), request, reply in zip(
            loads(heads), figures, bodies[::2], bodies[1::2], strict=True
        )
    ]
    if len(payload) < size:
        return {"payload": None, "payload_cut": _body(payload, size), "attempts": attempts}
    return {"payload": loads(payload), "attempts": attempts}


def unpacked_size(snapshot: bytes) -> int:
    return int.from_bytes(snapshot[1:5], "little") if snapshot.startswith(_LZ4) else len(snapshot)


def _pack(fields: tuple[Any, ...]) -> bytes:
    """LZ4 halves prose in about the time that writing the other half would take. Zstandard takes longer."""
    packed = _encode(fields)
    return packed if len(packed) < _LARGE else _LZ4 + bytes(lz4.block.compress(packed))


def _unpack(snapshot: bytes) -> tuple[bytes, list[Any], list[tuple[bytes, int]]]:
    return _decode(lz4.block.decompress(snapshot[1:]) if snapshot.startswith(_LZ4) else snapshot)


def _head(attempt: Attempt) -> tuple[Any, ...]:
    request = attempt.request
    url = request.url
    if "?" in url:
        url = _QUERY_PAIR.sub(lambda pair: f"{pair[1]}={MASK}" if looks_secret(unquote(pair[1])) else pair[0], url)
    if "@" in url:
        url = _PASSWORD.sub(rf"\1{MASK}@", url)
    headers = {name: MASK if looks_secret(name) else value for name, value in request.headers.items()}
    return request.method, url, headers, attempt.content_type, attempt.error


def _mask_json(encoded: bytes, maskers: Sequence[Masker]) -> bytes:
    """Masking the bytes could break the JSON, so it only serves to find out whether there is anything to mask."""
    for masker in maskers:
        if masker.raw(encoded) != encoded:
            encoded = to_json(masker.data(loads(encoded)))
    return encoded


def _body(content: bytes, size: int) -> dict[str, Any]:
    cut = {"cut_from": size} if len(content) < size else {}
    try:
        # An incremental decoder holds back a character that the cut went through.
        return {"body": codecs.getincrementaldecoder("utf-8")().decode(content, final=not cut)} | cut
    except UnicodeDecodeError:
        return {"body": base64.b64encode(content).decode(), "encoding": "base64"} | cut
