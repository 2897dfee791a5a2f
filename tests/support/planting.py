"""Plants a wrong rule in the place of a right one."""

from contextlib import contextmanager
from dataclasses import replace

from glfuse.rewriting import rules, stages


@contextmanager
def spoilt(monkeypatch, rule, rewrite):
    """`rewrite` gets the site, the operation, and the right rule's function."""

    def planted(listed):
        def wrong(site, op):
            return rewrite(site, op, rule.rewrite)

        return tuple(
            replace(each, rewrite=wrong) if each.rewrite is rule.rewrite else each
            for each in listed
        )

    with monkeypatch.context() as patch:
        patch.setattr(rules, "_REPAIRING", planted(rules._REPAIRING))
        for name in ("KEEPING", "LEGALIZING", "SIMPLIFYING"):
            patch.setattr(stages, name, planted(getattr(stages, name)))
        yield
