"""The pytest plugin. Until a project uses it, it imports nothing that pytest has not."""

import os
import re
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from glfuse.base.errors import GlfuseError
from glfuse.base.files import is_bundle, is_model_file, write_folder
from glfuse.base.text import printable
from glfuse.testing.failure import CheckFailed
from glfuse.testing.selection import Selection, settings_folder

if TYPE_CHECKING:
    from glfuse.checking.report import Report
    from glfuse.testing.project import Project

_PROJECT = pytest.StashKey["Project"]()
_WARNING = "glfuse warning"
_SELECTION = pytest.StashKey[Selection]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("glfuse")
    group.addoption("--glfuse-update", action="store_true", help="write the models' baselines")
    group.addoption(
        "--glfuse-models",
        action="append",
        default=[],
        metavar="FOLDER",
        help="test each model in this folder",
    )
    group.addoption(
        "--glfuse-pages",
        default="glfuse-pages",
        metavar="FOLDER",
        help="for the pages of failed checks",
    )


def pytest_configure(config: pytest.Config) -> None:
    try:
        root = settings_folder(config)
        folders = [root / name for name in _project(config).table.models] if root else []
        config.stash[_SELECTION] = Selection.of(config, folders)
    except GlfuseError as error:
        raise pytest.UsageError(f"glfuse: {error}") from None


def pytest_terminal_summary(
    terminalreporter: "pytest.TerminalReporter", config: pytest.Config
) -> None:
    for pattern in _project(config).idle_patterns() if _PROJECT in config.stash else ():
        line = f"glfuse: the pattern {pattern!r} in [tool.glfuse.model] matches no file"
        terminalreporter.write_line(line, yellow=True)
    for folder in config.stash[_SELECTION].left_out:
        line = f"glfuse: the models in {folder} were not tested: the paths given leave them out"
        terminalreporter.write_line(line, yellow=True)
    for path in config.stash[_SELECTION].wanted:
        if _is_ignored(path, config):
            line = printable(f"glfuse: {path} was not tested: pytest was told to ignore it")
            terminalreporter.write_line(line, yellow=True)
    for report in terminalreporter.stats.get("passed", ()):
        for name, value in report.user_properties:
            if name == _WARNING:
                line = printable(f"glfuse: {report.nodeid}: {value}")
                terminalreporter.write_line(line, yellow=True)


def _project(config: pytest.Config) -> "Project":
    from glfuse.testing.project import Project

    if _PROJECT not in config.stash:
        try:
            config.stash[_PROJECT] = Project.read(settings_folder(config) or config.rootpath)
        except GlfuseError as error:
            raise pytest.UsageError(f"glfuse: {error}") from None
    return config.stash[_PROJECT]


def _guard(item: pytest.Item, *arguments: Any, **keywords: Any) -> "Report":
    """A pass that proves little says so, through a property that reaches xdist's controller."""
    from glfuse.views.verdict import caveats

    __tracebackhide__ = True
    keywords.setdefault("update", item.config.getoption("glfuse_update"))
    report = _project(item.config).guard(*arguments, **keywords)
    item.user_properties += ((_WARNING, caveat) for caveat in caveats(report))
    return report


@pytest.fixture
def glfuse_guard(request: pytest.FixtureRequest) -> Callable[..., "Report"]:
    """Call it with a model: asserts that fusion keeps its numbers, and that its baseline holds."""
    return partial(_guard, request.node)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_model = is_model_file(file_path) or is_bundle(file_path)
    if is_model and file_path.resolve() in parent.config.stash[_SELECTION].known:
        return ModelTests.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    """Adds what pytest's own walk has missed: it enters no `build`, `dist` or hidden folder."""
    config = session.config
    found = {item.path for item in items if isinstance(item, ModelTest)}
    for path in config.stash[_SELECTION].wanted:
        if path not in found and not _is_ignored(path, config):
            name = os.path.relpath(path, config.rootpath)
            items += session.genitems(ModelTests.from_parent(session, path=path, nodeid=name))


def _is_ignored(path: Path, config: pytest.Config) -> bool:
    return bool(config.hook.pytest_ignore_collect(collection_path=path, config=config))


class ModelTests(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from glfuse.importers import members_of

        members = members_of(self.path) if is_bundle(self.path) else []
        for member in members:
            yield ModelTest.from_parent(self, name=f"glfuse[{printable(member)}]", member=member)
        if not members:
            yield ModelTest.from_parent(self, name="glfuse")


class ModelTest(pytest.Item):
    def __init__(self, *, member: str | None = None, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._member = member

    def runtest(self) -> None:
        if self._member is None:
            _guard(self, self.path)
        else:
            name = _project(self.config).name_of_member(self.path, self._member)
            _guard(self, f"{self.path}:{self._member}", name=name)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CheckFailed | GlfuseError):
            return printable(str(excinfo.value))
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, printable(":".join(filter(None, (self.path.name, self._member))))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    failure = call.excinfo and call.excinfo.value
    if isinstance(failure, CheckFailed) and failure.page:
        name = re.sub(r"[^\w.-]+", "-", item.nodeid)[-200:] + ".html"
        path = item.config.rootpath / item.config.getoption("glfuse_pages") / name
        try:
            write_folder(path.parent, {name: failure.page().encode()})
        except GlfuseError as error:
            report.sections.append(("glfuse page", str(error)))
        else:
            report.sections.append(("glfuse page", str(path)))
            item.user_properties.append(("attachment", str(path)))
    return report
