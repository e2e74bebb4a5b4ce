"""The ``race`` fixture: one of our calls against its peers, interleaved in one run."""

import time
import tracemalloc

import pytest
from threadpoolctl import threadpool_limits

import srcl

RESULTS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--no-peers", action="store_true", help="time our side alone")
    parser.addoption("--origa", help="a copy of ORIGA, for the cases that tune on it")
    parser.addoption("--large", action="store_true", help="add the cases that take minutes")
    parser.addoption("--rounds", type=int, default=7, help="timed rounds of each case")


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def peak_megabytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.fixture
def megabytes():
    """``megabytes(call)`` is the most memory that the call holds at once."""
    return peak_megabytes


@pytest.fixture
def race(benchmark, request):
    """``race(ours, peers={name: call}, check=check)``, all calls without arguments.

    ``check(result, peer_results)`` asserts that our result is right before anything is timed;
    ``peer_results`` is a dict by name, empty under ``--no-peers``. BLAS has one thread. Each round
    runs every peer and then ours, and a ratio compares the fastest rounds, since noise only adds.
    """
    config = request.config

    def run(ours, *, check, peers=None):
        peers = {} if config.getoption("--no-peers") else peers or {}
        check(ours(), {name: peer() for name, peer in peers.items()})
        if benchmark.disabled:
            benchmark(lambda: None)  # or pytest-benchmark warns of an unused fixture
            return
        peer_times = {name: [] for name in peers}

        def run_peers():
            for name, peer in peers.items():
                if sum(peer_times[name]) < 6:  # a peer that takes this long needs few rounds
                    peer_times[name].append(seconds(peer))

        benchmark.pedantic(ours, setup=run_peers, rounds=config.getoption("--rounds"))
        best = benchmark.stats.stats.min
        ratios = {name: min(times) / best for name, times in peer_times.items()}
        benchmark.extra_info.update(peak_mb=peak_megabytes(ours), ratios=ratios)
        config.stash.setdefault(RESULTS, []).append((request.node.name, best, benchmark.extra_info))

    with threadpool_limits(1):
        yield run


def pytest_terminal_summary(terminalreporter, config):
    if results := config.stash.get(RESULTS, None):
        terminalreporter.section(f"speed against peers ({srcl.kernel_info()['isa']})")
        for name, best, info in results:
            ratios = ", ".join(f"{ratio:.2f}x {peer}" for peer, ratio in info["ratios"].items())
            terminalreporter.line(
                f"{name:<52} {best * 1e3:10.2f} ms {info['peak_mb']:8.1f} MB  {ratios}"
            )
