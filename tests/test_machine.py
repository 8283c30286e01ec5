import psutil
import pytest

from jmllc import resources


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "CGROUP", tmp_path)
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    return tmp_path


@pytest.mark.parametrize(("quota", "expected"), [("max 100000", 64), ("250000 100000", 2), ("50000 100000", 1)])
def test_processors_follow_the_containers_quota(cgroup, quota, expected):
    (cgroup / "cpu.max").write_text(quota)
    assert resources.processors() == expected


def test_spare_memory_follows_the_containers_limit(cgroup):
    (cgroup / "memory.max").write_text(str(psutil.Process().memory_info().rss + 10**8))
    assert resources.spare_memory() == pytest.approx(10**8, rel=0.2)
    assert resources.spare_memory(limit=1) == 0


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/system.slice/jmllc.service",
            {
                "system.slice/cpu.max": "300000 100000",
                "system.slice/jmllc.service/cpu.max": "800000 100000",
                "system.slice/memory.max": "max",
                "system.slice/jmllc.service/memory.max": "{memory}",
                "user.slice/cpu.max": "100000 100000",
            },
        ),
        (
            "5:memory:/unit\n4:cpu,cpuacct:/unit\n3:cpuset:/other\n0::/",
            {
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
                "cpu/unit/cpu.cfs_quota_us": "300000",
                "cpu/unit/cpu.cfs_period_us": "100000",
                "memory/unit/memory.limit_in_bytes": "{memory}",
            },
        ),
    ],
)
def test_the_tightest_limit_of_a_unit_and_its_slices_holds(cgroup, own, files):
    for name, text in (files | {"own": own}).items():
        (cgroup / name).parent.mkdir(parents=True, exist_ok=True)
        (cgroup / name).write_text(text.format(memory=psutil.Process().memory_info().rss + 10**8))
    assert resources.processors() == 3
    assert resources.spare_memory() == pytest.approx(10**8, rel=0.2)
