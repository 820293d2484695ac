"""Promises that loading keeps while it saves time and memory."""

import gc

import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach.catalog.editor_schemas import editor_schema
from agent_reach.config.document import Document
from agent_reach.config.picks import compile_pick
from agent_reach.config.settings import Settings
from agent_reach.config.variables import expand, read_variables
from agent_reach.config.yaml import read_yaml
from agent_reach.errors import SetupError
from tests.config.test_cascades import found

KEYS = st.sampled_from("ab")
REPLIES = st.recursive(st.none() | st.integers() | KEYS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(KEYS, st.lists(st.sampled_from([".a", ".b", "[0]", "[-1]", "[*]", "[:1]", ".*"]), max_size=3), REPLIES)
def test_a_pick_finds_what_jmespath_does(first, rest, reply):
    source = first + "".join(rest)
    assert compile_pick(source, Document("a.yaml").root)({first: reply}) == jmespath.search(source, {first: reply})


def test_a_catalog_that_is_dropped_is_freed_without_the_collector():
    found({})
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Document for each in gc.get_objects())
        assert found({}) == []
        assert sum(type(each) is Document for each in gc.get_objects()) == before
    finally:
        gc.enable()


def test_nesting_is_counted_through_anchors_and_aliases():
    def problems(text):
        return str(read_yaml("a.yaml", text.encode()).problems)

    assert "nesting is over" in problems("&a [" * 2000 + "]" * 2000)
    anchors = f"- {'[' * 90}{']' * 90}\n- &a {'[' * 40}&b []{']' * 40}\n- &c [*a]\n"
    assert problems(anchors + f"- {'[' * 58}*c{']' * 58}") == "[]"
    assert "nesting is over" in problems(anchors + f"- {'[' * 59}*c{']' * 59}")


@pytest.mark.parametrize("wrong", ['B="open\nREACH_CONCURRENCY=3\nD="4"', "B: 2\nexport REACH_CONCURRENCY='3'x"])
def test_a_line_of_dotenv_that_cannot_be_read_fails_what_needs_it(tmp_path, monkeypatch, wrong):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(f"A=1\n\n{wrong}\n")
    usage = expand(read_yaml("a.yaml", b"a: ${A}\nb: ${B:-default}"), read_variables(None, None), None, ())
    assert [str(each).partition(" cannot be read")[0] for each in usage.unset] == [
        "a.yaml:2:4: variable B has no value, since .env:3:1"
    ]
    with pytest.raises(SetupError, match=r"REACH_CONCURRENCY: \.env:\d:1 cannot be read; write NAME=value"):
        Settings.load()
    monkeypatch.setenv("REACH_CONCURRENCY", "5")
    assert Settings.load().concurrency == 5


def test_a_dotenv_can_be_shared_with_a_shell_and_compose(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(
        "#!/bin/sh\nset -a\n[ -f local.env ] && . ./local.env\nTHEIRS: 80\nQUOTED='it'\\''s'\n# A=0\n"
        'export A=1 # one\nPEM="two\nlines"\nexport A PEM\nREACH_CONCURRENCY=${A}0\nREACH_REDIS_URL=\nset +a\n'
    )
    variables, settings = read_variables(None, None), Settings.load()
    assert (variables["A"], variables["PEM"], settings.concurrency, settings.redis_url) == ("1", "two\nlines", 10, None)
    assert not caplog.records


@pytest.mark.parametrize("name", [".env", "secrets/ACME_URL"])
def test_a_source_of_variables_that_cannot_be_looked_at_is_not_taken_for_absent(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (secrets := tmp_path / "secrets").mkdir()
    (link := tmp_path / name).symlink_to(tmp_path / "gone")
    assert "ACME_URL" not in read_variables(None, secrets)
    (tmp_path / "gone").symlink_to(link)  # a loop, since no permission stops root
    with pytest.raises(SetupError, match=f"cannot read variables from .*{name}"):
        read_variables(None, secrets)


def test_an_editor_is_told_what_each_key_means():
    assert editor_schema("tenants")["properties"]["weight"]["description"] == "Its share when a gate is contended."
