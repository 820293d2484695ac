import sys

import pytest

from tests.kinds import handlers
from tests.kinds.parts import error_of, service

MODULE = {"module": "tests.kinds.handlers", "settings": {"rate": "1.10"}}


def ship(**connection):
    return {
        "capabilities/ship.yaml": service(
            "python",
            MODULE | connection,
            quote={"request": {"handler": "quote"}},
            peek={"request": {"handler": "fail"}},
            send={"level": "write", "request": {"handler": "tests.kinds.handlers:fail"}},
        )
    }


async def test_a_handlers_models_give_its_schema_and_it_is_given_the_caller(platform):
    server = await platform(ship())
    tools = (await server.get("/v1/capabilities?format=mcp")).json()["data"]
    schema = next(tool for tool in tools if tool["name"] == "ship__quote")["inputSchema"]
    assert schema["required"] == ["kilos", "day"]
    assert schema["properties"]["kilos"] == {"type": "number", "exclusiveMinimum": 0, "description": "Its weight"}
    parcel = {"kilos": "3", "day": "2027-01-04", "route": {"by": "air"}}
    result = await server.result("ship__quote", parcel, context={"store": "s1"})
    assert result == {"price": "3.30", "to": "acme/ana/s1/2027/air"}
    refused = await error_of(server, "ship__quote", parcel | {"day": "2027-01-02"})
    assert refused["type"] == "invalid_arguments" and "weekends" in refused["message"]


@pytest.mark.parametrize(
    ("tool", "sort", "idempotent", "outcome", "tries"),
    [
        ("send", "no", False, "business_error", 1),
        ("peek", "busy", False, "backend_unavailable", 4),
        ("send", "busy", False, "outcome_unknown", 1),
        ("send", "busy", True, "outcome_unknown", 4),
        ("peek", "bug", False, "backend_error", 1),
        ("peek", "shape", False, "backend_error", 1),
    ],
)
async def test_what_a_handler_raises_decides_the_retries(platform, tool, sort, idempotent, outcome, tries):
    handlers.tries.clear()
    error = await error_of(await platform(ship(idempotent=idempotent)), f"ship__{tool}", {"sort": sort})
    assert error["type"] == outcome and "private" not in error["message"]
    assert len(handlers.tries) == tries and len(set(handlers.tries)) == 1


@pytest.mark.parametrize(
    ("handler", "said"),
    [
        ("blocking", "async def"),
        ("untyped", "Pydantic model"),
        ("absent", "cannot import"),
        ("no.such:f", "config folder"),
    ],
)
def test_a_handler_that_cannot_be_called_is_a_load_error(problems, handler, said):
    (found,) = problems({"capabilities/ship.yaml": service("python", MODULE, quote={"request": {"handler": handler}})})
    assert said in found


async def test_a_handler_may_be_kept_at_the_top_of_the_config_folder(platform, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    file = service("python", {}, ping={"request": {"handler": "handlers_beside:ping"}})
    server = await platform({"capabilities/own.yaml": file, "handlers_beside.py": "async def ping(): return 'pong'"})
    assert await server.result("own__ping") == "pong"


async def test_only_a_handlers_own_types_must_be_there_when_it_runs(platform, problems, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    code = (
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from elsewhere import Caller, Parcel\n"
        "async def who(caller: Caller) -> str: return caller.user_id\n"
        "async def takes(parcel: Parcel) -> str: ...\nasync def gives() -> Parcel: ...\n"
    )

    def files(name):
        file = service("python", {}, it={"request": {"handler": f"typed_handlers:{name}"}})
        return {"capabilities/own.yaml": file, "typed_handlers.py": code}

    assert await (await platform(files("who"))).result("own__it") == "ana"
    for name in ("takes", "gives"):
        (found,) = problems(files(name))
        assert "needs the type Parcel when it runs" in found


def test_a_tenants_file_imports_nothing(problems, tmp_path, monkeypatch):
    (tmp_path / "tenant_code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    file = service("python", {}, run={"request": {"handler": "tenant_code:run"}})
    (found,) = problems({"capabilities/acme/own.yaml": file})
    assert "cannot import Python" in found and not (tmp_path / "ran").exists()


async def test_the_log_says_where_a_handler_failed_and_never_quotes_its_exception(platform, caplog):
    file = service("python", {}, it={"request": {"handler": "leaky_handler:it"}})
    code = "async def it(context): raise KeyError(context['iban'])"
    server = await platform({"capabilities/leaky.yaml": file, "leaky_handler.py": code})
    await error_of(server, "leaky__it", context={"iban": "NO9386011117947"})
    assert "KeyError" in caplog.text and "leaky_handler.py" in caplog.text and "NO9386011117947" not in caplog.text
