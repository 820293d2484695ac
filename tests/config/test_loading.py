"""Promises that loading keeps while it saves time and memory."""

import gc

import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach.catalog.editor_schemas import editor_schema
from agent_reach.config.document import Document
from agent_reach.config.picks import compile_pick
from agent_reach.config.variables import read_variables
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


@pytest.mark.parametrize("wrong", ['B="open\nC=3\nD="4"', "B: 2"])
def test_a_line_of_dotenv_that_cannot_be_read_is_not_skipped(tmp_path, wrong):
    (tmp_path / ".env").write_text(f"A=1\n\n{wrong}\n")
    with pytest.raises(SetupError, match=r"\.env:3:1: write NAME=value"):
        read_variables(tmp_path, None)


def test_an_editor_is_told_what_each_key_means():
    assert editor_schema("tenants")["properties"]["weight"]["description"] == "Its share when a gate is contended."
