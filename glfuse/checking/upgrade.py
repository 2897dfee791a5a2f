"""Which findings on an older release of an engine are gone in the newest."""

from dataclasses import replace

from glfuse.checking.report import Finding, Report


def with_upgrades(old: Report, new: Report, engine: str, release: str) -> Report:
    """`new` is of that one engine, in the newer release."""
    known = {_key(found) for found in old.findings if found.engine in (None, engine)}
    left = set(map(_key, new.findings))
    # Behind a new failure an old one could hide, or it could be the same one placed otherwise.
    hides = any(_key(found) not in known and found.blocks != "on_cpu" for found in new.findings)
    if hides or not new.partition.starts:
        return old
    on_cpu = {(found.signature, found.operator) for found in new.findings if found.blocks}

    def told(finding: Finding) -> Finding:
        is_left = _key(finding) in left or (finding.signature, finding.operator) in on_cpu
        if is_left or finding.engine not in (None, engine):
            return finding
        remedy = f"It is gone in {release}, so an upgrade is the simplest repair. Otherwise: "
        return replace(finding, gone_in=release, remedy=remedy + finding.remedy)

    return replace(old, findings=tuple(map(told, old.findings)))


def _key(finding: Finding) -> tuple[object, ...]:
    return finding.code, finding.signature, finding.operator
