"""The set-up scripts' decisions, with recording stand-ins for apt, sudo and uv."""

import importlib
import os
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module


@pytest.fixture
def only_commands(tmp_path, monkeypatch):
    """Replace PATH with commands that print how they were called."""

    def provide(*names, status=0):
        for name in names:
            (tmp_path / name).write_text(f'#!/bin/sh\necho "ran {name} $*"\nexit {status}\n')
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(os, "geteuid", lambda: 1000)

    return provide


def test_an_install_is_announced_first_and_keeps_off_standard_output(script, only_commands, capfd):
    packages = script("system_packages")
    only_commands("apt-get", "sudo")

    packages.install([packages.MESA])

    printed = capfd.readouterr()
    assert printed.out == ""
    assert printed.err.index("installing with: sudo apt-get") < printed.err.index("ran ")
    assert re.search(r"ran sudo .*apt-get .* install .* libgl1-mesa-dri\n", printed.err)


@pytest.mark.parametrize("commands", [["apt-get"], ["apt-get", "sudo"]])
def test_without_privileges_the_command_is_spelled_out(script, only_commands, capfd, commands):
    packages = script("system_packages")
    only_commands(*commands, status=1)

    packages.install([packages.XVFB])

    assert "As root, run: apt-get update && apt-get install xvfb xauth" in capfd.readouterr().err


def test_without_apt_the_packages_are_named(script, only_commands, capfd):
    packages = script("system_packages")
    only_commands("sudo")

    packages.install([packages.MESA])

    printed = capfd.readouterr().err
    assert "dnf install mesa-libEGL" in printed
    assert "ran " not in printed


@pytest.mark.parametrize(("is_ubuntu", "uses_apt"), [(False, True), (True, False)])
def test_browsers_come_from_apt_unless_that_gives_snaps(
    script, only_commands, tmp_path, monkeypatch, is_ubuntu, uses_apt
):
    browser, bootstrap = script("browser"), script("bootstrap")
    only_commands()
    monkeypatch.setattr(browser, "DOWNLOADS", tmp_path)
    monkeypatch.setattr(browser, "is_packaged_as_snap", lambda: is_ubuntu)
    monkeypatch.setattr(bootstrap, "is_current", lambda: True)
    packages = script("system_packages")

    for need in (packages.CHROMIUM, packages.FIREFOX):
        assert (need in bootstrap.missing_from_system(for_tests=True)) == uses_apt
        assert need not in bootstrap.missing_from_system(for_tests=False)


def test_a_snap_stub_is_no_browser(script, only_commands, tmp_path, monkeypatch):
    browser = script("browser")
    only_commands("chromium-browser")
    monkeypatch.setattr(browser, "DOWNLOADS", tmp_path)
    assert browser.find() == str(tmp_path / "chromium-browser")

    (tmp_path / "chromium-browser").write_text('#!/bin/sh\nexec /snap/bin/chromium "$@"\n')
    assert browser.find() is None

    download = tmp_path / "chromium_headless_shell-1" / "linux" / "chrome-headless-shell"
    download.parent.mkdir(parents=True)
    download.touch()
    assert browser.find() is None
    (download.parent.parent / "INSTALLATION_COMPLETE").touch()
    assert browser.find() == str(download)
    assert browser.missing() == ["firefox"]


def test_a_browser_download_is_announced_first(script, only_commands, tmp_path, capfd):
    only_commands("python", status=1)

    script("browser").download(tmp_path / "python")

    printed = capfd.readouterr().err
    assert printed.index("Playwright will fetch") < printed.index("ran python -m playwright")
    assert "could not fetch it" in printed


def test_uv_follows_pip_unless_told_otherwise(script, tmp_path, monkeypatch):
    for variable in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(variable)
    config = tmp_path / "pip.conf"
    config.write_text(f"[install]\nindex-url = file:///pip\nfind-links = {tmp_path} /no/such\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
    uv_environment = script("uv_tool").uv_environment

    environment = uv_environment()
    assert environment["UV_INDEX_URL"] == "file:///pip"
    assert environment["UV_FIND_LINKS"] == str(tmp_path)

    monkeypatch.setenv("UV_INDEX_URL", "file:///uv")
    assert uv_environment()["UV_INDEX_URL"] == "file:///uv"


def test_a_python_without_wheels_gives_way_to_an_installed_one(script, tmp_path, monkeypatch):
    bootstrap = script("bootstrap")
    uv = tmp_path / "uv"
    uv.write_text('#!/bin/sh\ncase "$*" in *9.2) echo /bin/python9.2;; *) exit 2;; esac\n')
    uv.chmod(0o755)

    monkeypatch.setattr(bootstrap, "PYTHON_VERSIONS", ("{}.{}".format(*sys.version_info),))
    assert bootstrap.choose_python(str(uv)) == sys.executable
    monkeypatch.setattr(bootstrap, "PYTHON_VERSIONS", ("9.1", "9.2"))
    assert bootstrap.choose_python(str(uv)) == "/bin/python9.2"


@pytest.mark.parametrize("name", ["requirements.lock", "scripts/uv-requirement.txt"])
def test_a_lock_has_hashes_and_names_no_host(name):
    text = (ROOT / name).read_text()
    entries = [line for line in text.replace("\\\n", "").splitlines() if not line.startswith("#")]

    assert entries
    assert all("==" in entry and "--hash=sha256:" in entry for entry in entries)
    assert "://" not in text
