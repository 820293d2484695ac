"""The docs' links, the messages that they quote and the generated reference are true."""

import re
import subprocess
import sys

import pytest

from tests.support.shared import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]


def test_troubleshooting_quotes_real_messages():
    source = "".join(path.read_text() for path in (REPO / "app").rglob("*.py"))
    quoted = re.findall(r"^\| \w+ \| `(.+?)` \|", (REPO / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    assert quoted
    assert [message for message in quoted if message not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text)):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_reference_is_what_the_models_say():
    written = subprocess.run([sys.executable, REPO / "docs/build_reference.py"], capture_output=True, check=True).stdout
    assert written == (REPO / "docs/reference.md").read_bytes(), "run `make reference`"
