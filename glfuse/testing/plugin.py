"""The pytest plugin. Until a project uses it, it imports nothing that pytest has not."""

import re
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from glfuse.base.errors import GlfuseError
from glfuse.base.files import is_bundle, is_model_file, write_folder
from glfuse.testing.failure import CheckFailed

if TYPE_CHECKING:
    from glfuse.checking.report import Report
    from glfuse.testing.project import Project

_PROJECT = pytest.StashKey["Project"]()
_WARNING = "glfuse warning"
_FOLDERS = pytest.StashKey[list[Path]]()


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
    folders = [config.invocation_params.dir / name for name in config.getoption("glfuse_models")]
    settings = config.rootpath / "pyproject.toml"
    if settings.is_file() and b"tool.glfuse" in settings.read_bytes():
        folders += (config.rootpath / name for name in _project(config).table.models)
    for folder in folders:
        if not any(map(is_model_file, folder.rglob("*"))):
            raise pytest.UsageError(f"glfuse: there is no model in {folder}")
    config.stash[_FOLDERS] = [folder.resolve() for folder in folders]
    if config.args_source is not pytest.Config.ArgsSource.ARGS:
        visited = [Path(argument).resolve() for argument in config.args]
        config.args += (
            str(f) for f in config.stash[_FOLDERS] if not any(map(f.is_relative_to, visited))
        )


def pytest_terminal_summary(
    terminalreporter: "pytest.TerminalReporter", config: pytest.Config
) -> None:
    for pattern in _project(config).idle_patterns() if _PROJECT in config.stash else ():
        line = f"glfuse: the pattern {pattern!r} in [tool.glfuse.model] matches no file"
        terminalreporter.write_line(line, yellow=True)
    for report in terminalreporter.stats.get("passed", ()):
        for name, value in report.user_properties:
            if name == _WARNING:
                terminalreporter.write_line(f"glfuse: {report.nodeid}: {value}", yellow=True)


def _project(config: pytest.Config) -> "Project":
    from glfuse.testing.project import Project

    if _PROJECT not in config.stash:
        try:
            config.stash[_PROJECT] = Project.read(config.rootpath)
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
    folders = parent.config.stash[_FOLDERS]
    if (
        folders
        and (is_model_file(file_path) or is_bundle(file_path))
        and any(map(file_path.parent.resolve().is_relative_to, folders))
    ):
        return ModelTests.from_parent(parent, path=file_path)
    return None


class ModelTests(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        test = ModelTest.from_parent(self, name="glfuse")
        if is_bundle(self.path):
            reason = f'guard the models of a bundle with glfuse_guard("{self.path.name}:NAME")'
            test.add_marker(pytest.mark.skip(reason=reason))
        yield test


class ModelTest(pytest.Item):
    def runtest(self) -> None:
        _guard(self, self.path)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CheckFailed | GlfuseError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name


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
