"""The files that the docs show compile, and the messages that they quote are real."""

import re
import subprocess
import sys

import pytest

from agent_reach.catalog.compiler import Compiler
from agent_reach.config.folder import Folder
from agent_reach.config.settings import Settings
from agent_reach.outbound.resources import Resources
from tests.support.docs import FILE, examples
from tests.support.shared import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
GENEROUS = b'{hosts: ["*"], env: ["*"], models: ["*"], capabilities: ["*"]}'
ELSEWHERE = re.compile(r"there is no (capability|model|file|role)|matches no|the tenant has no model|cannot import")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_whole_file_that_is_shown_is_valid(page):
    for block in [each.text for each in examples(page) if each.language == "yaml"]:
        for text in block.split("\n---\n"):
            if named := FILE.match(text):
                owner = named[1].split("/")[1] if named[1].count("/") == 2 else "acme"
                folder = Folder({f"tenants/{owner}.yaml": GENEROUS, named[1]: text.encode()})
                problems = Compiler(Resources(Settings.load()), secrets=False).compile(folder, {}).problems
                assert [str(each) for each in problems if not ELSEWHERE.search(each.message)] == []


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
