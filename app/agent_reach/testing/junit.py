"""Verdicts as JUnit XML, which CI systems show."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agent_reach.testing.runner import Verdict

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit(verdicts: list[Verdict]) -> bytes:
    root = Element("testsuites", _totals(verdicts))
    files: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        files.setdefault(verdict.place.document.file, []).append(verdict)
    for file, members in files.items():
        suite = SubElement(root, "testsuite", {"name": file} | _totals(members))
        for verdict in members:
            case = SubElement(
                suite,
                "testcase",
                classname=f"{verdict.capability.owner or 'operator'}.{verdict.capability.name}",
                name=verdict.name,
                file=file,
                line=str(verdict.place.mark.key_line),
                time=f"{verdict.seconds:.3f}",
            )
            if verdict.failures:
                SubElement(case, "failure", message=verdict.failures[0]).text = "\n".join(verdict.failures)
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode")).encode()


def _totals(verdicts: list[Verdict]) -> dict[str, str]:
    failed, seconds = sum(bool(each.failures) for each in verdicts), sum(each.seconds for each in verdicts)
    return {"tests": str(len(verdicts)), "failures": str(failed), "errors": "0", "time": f"{seconds:.3f}"}
