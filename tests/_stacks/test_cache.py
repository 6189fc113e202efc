"""The cache, and the two ways of filling it, against mirrors and installers made here."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import MACHINE_LACKS

from l0py._stacks import UnavailableError, cache, conda, debian

FILL = """
import os, sys
from pathlib import Path
from l0py._stacks import cache

def fill(target):
    target.mkdir()
    (target / str(os.getpid())).touch()
    print("filling", flush=True)
    sys.stdin.read()

print(*cache.once(Path(sys.argv[1]), fill).glob("[0-9]*"))
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("L0PY_STACK_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("first_is_killed", [False, True])
def test_a_second_process_waits_and_then_shares_the_set_up_or_starts_it_again(tmp_path, first_is_killed):
    command = [sys.executable, "-c", FILL, tmp_path / "stack"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, stdin=subprocess.PIPE, **pipes) as first:
        assert first.stdout.readline() == "filling\n"
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, **pipes) as second:
            waiting = second.stderr.readline()
            first.kill() if first_is_killed else first.stdin.close()
            found = second.stdout.read().splitlines()[-1]
    assert waiting.startswith("Waiting for another process")
    assert found == str(tmp_path / "stack" / str((second if first_is_killed else first).pid))


def test_an_installer_that_outlives_its_killed_parent_keeps_the_next_set_up_waiting(tmp_path):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    code = (
        "import pathlib; from l0py._stacks import cache; "
        "cache.once(pathlib.Path('stack'), lambda _: cache.run('cat', 'gate'))"
    )
    parent = subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path)
    # Opening the gate waits for the installer to start, and closing it ends the installer.
    with gate.open("w"), (tmp_path / "stack.lock").open() as lock:
        parent.kill()
        parent.wait()
        with pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert cache.is_complete(cache.once(tmp_path / "stack", Path.mkdir))


@pytest.mark.skipif(not debian.has_apt(), reason=f"{MACHINE_LACKS} apt")
def test_a_mirror_without_debians_signature_is_refused(tmp_path, monkeypatch):
    suite = tmp_path / "mirror/dists/forky"
    suite.mkdir(parents=True)
    (suite / "Release").write_text("Suite: forky\nComponents: main\n")
    (tmp_path / "keyring.gpg").touch()
    monkeypatch.setenv("L0PY_DEBIAN_KEYRING", str(tmp_path / "keyring.gpg"))
    monkeypatch.setenv("L0PY_DEBIAN_MIRROR", (tmp_path / "mirror").as_uri())
    monkeypatch.setenv("LC_ALL", "C")
    packages = debian.Packages("forky", ("libze1",))
    with pytest.raises(UnavailableError, match=r"(?s)L0PY_DEBIAN_MIRROR.*by hand.*is not signed"):
        packages.unpacked()
    assert not packages.check()


def test_a_host_without_apt_is_told_how_to_supply_the_packages_and_that_works(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    packages = debian.Packages("forky", ("libze1", "libze-dev"))
    with pytest.raises(UnavailableError, match=r"needs apt-get.*forky's libze1, libze-dev") as refusal:
        packages.check()
    folder = Path(str(refusal.value).partition(" into ")[2].partition(", and then")[0])
    folder.mkdir(parents=True)
    (folder / ".complete").touch()
    assert packages.check()
    assert packages.unpacked() == folder


def test_an_installers_progress_is_shown_and_a_failure_is_not_kept(tmp_path, monkeypatch, capsys):
    installer = tmp_path / "conda"
    installer.write_text('#!/bin/sh\n/bin/mkdir "$4"; echo "fetching $8"; exit "$STATUS"\n')
    installer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    environment = conda.Environment("loader", "level-zero")
    monkeypatch.setenv("STATUS", "1")
    with pytest.raises(UnavailableError, match=r"could not install conda-forge's level-zero.*by hand"):
        environment.installed()
    assert not environment.check()
    monkeypatch.setenv("STATUS", "0")
    assert cache.is_complete(environment.installed())
    assert "fetching level-zero" in capsys.readouterr().err
    installer.unlink()
    assert environment.check()


@pytest.mark.skipif(not debian.has_apt(), reason=f"{MACHINE_LACKS} apt")
def test_debians_mirror_is_found_among_other_sources_and_a_malformed_list_has_none(tmp_path, monkeypatch):
    sources, settings = tmp_path / "sources.list", tmp_path / "apt.conf"
    settings.write_text(f'Dir::Etc::SourceList "{sources}"; Dir::Etc::SourceParts "/dev/null";')
    monkeypatch.setenv("APT_CONFIG", str(settings))
    sources.write_text("deb file:/flat /\ndeb file:/mirror trixie main\n")
    assert debian._system_mirror() == "file:/mirror/"
    sources.write_text("nonsense\n")
    assert debian._system_mirror() is None
