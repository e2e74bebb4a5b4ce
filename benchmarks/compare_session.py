"""One session of a comparison: a pytest process for each tree, timed in turns."""

import contextlib
import math
import multiprocessing
import os
import random
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pytest

SECONDS_PER_TIMING = 0.02
SECONDS_PER_SIDE = 0.5
FEWEST_PAIRS = 3


class ComparisonError(Exception):
    """The two trees could not be compared."""


class TimeOnRequest:
    """A pytest plugin whose ``race`` checks the result and then times the call when asked."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.failure = ""
        self.broken_files: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.broken_files.append(f"{report.nodeid}\n{report.longreprtext}")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        races = {item.nodeid: item for item in items if "race" in item.fixturenames}
        self.connection.send((list(races), self.broken_files))
        items[:] = [races[case] for case in self.connection.recv()]

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> None:
        pyfuncitem.funcargs["race"] = self.race

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failure += report.longreprtext

    def pytest_runtest_logfinish(self) -> None:
        self.connection.send(self.failure)
        self.failure = ""

    def race(self, ours: Callable[[], Any], *, check: Callable[..., None], **_: Any) -> None:
        check(ours(), {})
        self.connection.send((0.0, 0.0))
        while calls := self.connection.recv():
            wall, cpu = time.perf_counter(), time.process_time()
            for _call in range(calls):
                ours()
            self.connection.send((time.perf_counter() - wall, time.process_time() - cpu))


def serve(tree: Path, selection: list[str], connection: Connection) -> None:
    sys.path.insert(0, str(tree))
    os.environ["PYTHONPATH"] = str(tree)
    os.chdir(tree)
    options = ["--benchmark-disable", "--continue-on-collection-errors", "-pno:cacheprovider"]
    with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink):
        pytest.main([*selection, *options], plugins=[TimeOnRequest(connection)])


class Side:
    """The far end of a `TimeOnRequest`. It sends a timing, or text when a case has ended."""

    def __init__(self, tree: Path, selection: list[str]) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(tree, selection, far_end))
        self.process.start()
        far_end.close()
        self.name = tree.name
        self.reply: Any = None

    def receive(self) -> Any:
        try:
            self.reply = self.connection.recv()
        except (EOFError, ConnectionError):
            raise ComparisonError(f"The benchmarks of the {self.name} ended early.") from None
        return self.reply

    def time(self, calls: int) -> tuple[float, float]:
        self.connection.send(calls)
        if isinstance(self.receive(), str):
            raise ComparisonError(f"A timed call failed in the {self.name}:\n{self.reply}")
        return self.reply

    def finish_case(self) -> str:
        """Let the case end, and return the text of its failure, if any."""
        while not isinstance(self.reply, str):
            self.connection.send(0)
            self.receive()
        return self.reply

    def close(self) -> None:
        self.process.join(timeout=5)
        self.process.kill()
        self.process.join()


def time_in_turns(sides: list[Side]) -> list[list[tuple[float, float]]]:
    """Pairs of timings. Who goes first is random, so that periodic noise favours neither."""
    one_call = max(min(side.time(1)[0] for side in sides), 1e-7)
    calls = math.ceil(SECONDS_PER_TIMING / one_call)
    pairs = []
    for _ in range(max(FEWEST_PAIRS, round(SECONDS_PER_SIDE / (calls * one_call)))):
        timings = {side: side.time(calls) for side in random.sample(sides, 2)}
        pairs.append([timings[side] for side in sides])
    return pairs


def run_session(trees: list[Path], selection: list[str], only: list[str] | None) -> dict[str, list]:
    """Timings by case, for the old tree and the new. What the old cannot run is left out."""
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(contextlib.closing(Side(tree, selection))) for tree in trees]
        (old_cases, _), (new_cases, broken_files) = (side.receive() for side in sides)
        if broken_files:
            raise ComparisonError(f"The {sides[1].name} cannot load {broken_files[0]}")
        wanted = only or new_cases
        cases = [case for case in wanted if case in old_cases]
        for side in sides:
            side.connection.send(cases)
        timings = {}
        for case in cases:
            replies = [side.receive() for side in sides]
            if not any(isinstance(reply, str) for reply in replies):
                timings[case] = time_in_turns(sides)
            _, failure = (side.finish_case() for side in sides)
            if failure:
                raise ComparisonError(f"{case} fails in the {sides[1].name}:\n{failure}")
    for case in wanted:
        if case not in timings:
            print(f"  not compared, as it is skipped or the commit cannot run it: {case}")
    return timings
