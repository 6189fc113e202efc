import pytest

from tools.bench import rows
from tools.bench.measure import Plan


@pytest.mark.stack("cpu-driver")
def test_the_benchmark_of_two_threads_runs_and_its_peer_agrees_with_l0py():
    (result,) = rows.run("threads", None, Plan(quick=True)).results
    assert list(result.series) == ["l0py, two threads", "l0py, one thread", "C, two threads", "C, one thread"]
