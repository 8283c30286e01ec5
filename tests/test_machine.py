import psutil
import pytest

from jmllc import machine


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    return tmp_path


@pytest.mark.parametrize(("quota", "expected"), [("max 100000", 64), ("250000 100000", 2), ("50000 100000", 1)])
def test_processors_follow_the_containers_quota(cgroup, quota, expected):
    (cgroup / "cpu.max").write_text(quota)
    assert machine.processors() == expected


def test_spare_memory_follows_the_containers_limit(cgroup):
    (cgroup / "memory.max").write_text(str(psutil.Process().memory_info().rss + 10**8))
    assert machine.spare_memory() == pytest.approx(10**8, rel=0.2)
    assert machine.spare_memory(limit=1) == 0
