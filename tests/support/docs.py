"""The examples on the docs pages, so that tests run what the reader sees."""

import re
from typing import NamedTuple

from tests.support.shared import REPO

PART = re.compile(r"^#+ (?P<heading>[^\n]*)|^```(?P<language>\w*)\n(?P<text>.*?)^```", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"# ((?:tenants|capabilities|providers|agents)/[\w/.-]+)")


class Example(NamedTuple):
    heading: str
    language: str
    text: str


def examples(page):
    """Every fenced block of a page in docs/, in order, with the heading nearest above it."""
    found, heading = [], ""
    for part in PART.finditer((REPO / "docs" / page).read_text("utf-8")):
        if part["heading"]:
            heading = part["heading"]
        else:
            found.append(Example(heading, part["language"], part["text"]))
    return found


def blocks(page, language, heading=None):
    """The text of a page's blocks in one language. Finding none is a failure, so a renamed heading is noticed."""
    found = [each.text for each in examples(page) if each.language == language and heading in (None, each.heading)]
    assert found, f"{page} has no {language} block under {heading or 'any heading'}"
    return found


def config_files(page, heading=None):
    """The page's YAML documents that begin with a comment naming their file, as {path: text}."""
    documents = [text for block in blocks(page, "yaml", heading) for text in re.split(r"(?m)^---\n", block)]
    return {named[1]: text for text in documents if (named := FILE.match(text))}
