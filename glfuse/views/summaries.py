"""The results of many checks, for a CI system: JUnit XML and Markdown."""

from collections.abc import Sequence
from xml.etree import ElementTree

from glfuse.base.text import counted, elided, markdown_text, printable
from glfuse.checking.blockers import blockers_of
from glfuse.checking.report import Finding, Report
from glfuse.regression.suite import Result
from glfuse.views.blocker_text import line_of, of_signature
from glfuse.views.finding_text import at_operator, describe, is_plain_blocker
from glfuse.views.report_text import details
from glfuse.views.verdict import is_unrun


def headline(result: Result) -> str:
    if result.report is None:
        return f"error: {result.error}"
    report = result.report
    accepted, warnings = report.warnings[: report.accepted], report.warnings[report.accepted :]
    if report.findings:
        return _codes(report.findings)
    verdict = f"accepted {_codes(accepted)}" if accepted else "ok"
    verdict = "not run" if is_unrun(report) else verdict
    return f"{verdict}, with warnings: {_codes(warnings)}" if warnings else verdict


def _codes(findings: Sequence[Finding]) -> str:
    return ", ".join(dict.fromkeys(finding.code for finding in findings))


def explanation(report: Report) -> str:
    blockers = blockers_of(filter(is_plain_blocker, report.findings))
    described = (line for finding in _in_full(report) for line in describe(finding))
    return "\n".join([*described, *map(line_of, blockers), *details(report)])


def _in_full(report: Report) -> list[Finding]:
    """The findings to print in full: of the plain blockers, only the worst."""
    plain = filter(is_plain_blocker, report.findings)
    first = min(plain, key=lambda finding: finding.blocks != "stops", default=None)
    return [
        finding for finding in report.findings if finding is first or not is_plain_blocker(finding)
    ]


def _place_of(finding: Finding) -> str:
    engine = f" on {finding.engine}" if finding.engine else ""
    place = f"{at_operator(finding.operator)} ({elided(finding.tensor)})"
    return engine + place + of_signature(finding.signature)


def junit_xml(results: Sequence[Result]) -> bytes:
    counts = {
        "tests": len(results),
        "failures": sum(bool(result.report and result.status) for result in results),
        "errors": sum(result.report is None for result in results),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {k: str(n) for k, n in counts.items()}, name="glfuse"
    )
    for result in results:
        name, seconds = printable(result.model), f"{result.seconds:.3f}"
        case = ElementTree.SubElement(
            suite, "testcase", classname="glfuse", name=name, time=seconds
        )
        if result.status:
            kind, message = "failure" if result.report else "error", printable(headline(result))
            problem = ElementTree.SubElement(case, kind, message=message)
            problem.text = printable(explanation(result.report)) if result.report else message
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def markdown(results: Sequence[Result]) -> bytes:
    passed = sum(not result.status for result in results)
    lines = [f"## glfuse: {passed} of {counted(len(results), 'model')} passed", ""]
    lines += ["| model | result | dispatches | largest error |", "|---|---|--:|--:|"]
    for result in results:
        report, figures = result.report, ["-", "-"]
        if report:
            errors = [row.fused for row in report.outputs if row.status != "not run"]
            is_whole = len(errors) == len(report.outputs)
            figures = [
                str(report.dispatches or "-"),
                f"{max(errors):.1e}" if is_whole else "not run",
            ]
        cells = markdown_text(result.model), markdown_text(headline(result)), *figures
        lines.append(f"| {' | '.join(cells)} |")
    for result in results:
        if result.report and result.report.findings:
            lines += ["", f"### {markdown_text(result.model)}", ""]
            lines += (
                f"- **{f.code}** {markdown_text(_place_of(f))}: "
                f"{markdown_text(f.message)}. {f.remedy}"
                for f in _in_full(result.report)
            )
            blockers = blockers_of(filter(is_plain_blocker, result.report.findings))
            lines += (f"- {markdown_text(line_of(blocker))}" for blocker in blockers)
    return "\n".join([*lines, ""]).encode()
