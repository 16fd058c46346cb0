from concurrent.futures import ThreadPoolExecutor

import pytest

from accelc.errors import AccelcError, InputError
from accelc.sim import tools
from accelc.sim.cache import cached

find_uncached = tools._find.__wrapped__


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def fake_verilator(prefix, version):
    path = prefix / "bin" / "verilator"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho Verilator {version} 2025-01-01\n")
    path.chmod(0o755)
    return path


def test_a_suitable_tool_on_path_is_used(tmp_path):
    path = fake_verilator(tmp_path, "5.036")
    assert find_uncached("verilator").path == path


def test_an_old_tool_is_passed_over_and_another_installed_once(tmp_path, monkeypatch):
    fake_verilator(tmp_path, "5.006")
    installed = []
    monkeypatch.setattr(
        tools, "_install", lambda name, prefix: installed.append(fake_verilator(prefix, "5.052"))
    )
    assert [find_uncached("verilator").path] == [find_uncached("verilator").path] == installed


def test_a_broken_installation_names_its_folder(monkeypatch):
    monkeypatch.setattr(tools, "_install", lambda name, prefix: prefix.mkdir())
    with pytest.raises(AccelcError, match="delete that folder"):
        find_uncached("yosys")


def test_tools_are_not_installed_where_they_cannot_run(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELC_CACHE", str(tmp_path / "my cache"))
    with pytest.raises(InputError, match="no spaces"):
        find_uncached("verilator")


def test_an_entry_is_made_once_under_concurrent_use():
    fills = []

    def fill(folder):
        fills.append(folder)
        (folder / "file").write_text("whole")

    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda _: (cached("kind", "key", fill) / "file").read_text(), range(8)))
    assert texts == ["whole"] * 8
    assert len(fills) == 1


def test_a_failure_leaves_no_entry():
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("kind", "key", fail)
    assert list(cached("kind", "key", lambda folder: None).iterdir()) == []


def test_an_unusable_cache_names_the_remedy(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="Set ACCELC_CACHE"):
        cached("kind", "key", lambda folder: None)
