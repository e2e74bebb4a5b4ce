"""The choice of kernels, and the thread pool."""

import os
import platform
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import kpca_nlm._core
import srcl
import srcl._core
from srcl._runtime import (
    Stopped,
    checkpoint,
    effective_n_jobs,
    run_tasks,
    same_threads,
    stopped_by,
)


def isa_of_a_new_process(forced):
    code = "import srcl; print(srcl.kernel_info()['isa'])"
    environment = os.environ | {"SRCL_ISA": forced}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="cpuinfo")
def test_the_widest_instruction_set_of_the_cpu_is_chosen():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"baseline": set(), "avx2": {"avx2", "fma"}}
    needs["avx512"] = needs["avx2"] | {"avx512f", "avx512dq", "avx512bw", "avx512vl"}
    built = os.environ.get("SRCL_BUILD_ISAS", ",".join(needs)).split(",")
    expected = [name for name in built if needs[name] <= flags]
    assert srcl.kernel_info()["available"] == expected
    assert isa_of_a_new_process("").stdout.strip() == expected[-1]


def test_each_build_has_vectors_of_its_own_width(isa):
    lanes = {"baseline": 4, "avx2": 8, "avx512": 16}[isa]
    assert srcl._core.float_lanes() == kpca_nlm._core.float_lanes() == lanes


def test_an_instruction_set_can_be_forced_and_an_unknown_one_is_refused():
    assert isa_of_a_new_process("baseline").stdout.strip() == "baseline"
    assert "SRCL_ISA='mmx' cannot run" in isa_of_a_new_process("mmx").stderr


def test_tasks_run_side_by_side_and_keep_their_order():
    together = threading.Barrier(3, timeout=30)

    def square(number):
        together.wait()
        return number**2

    assert run_tasks(square, range(9), 3) == [number**2 for number in range(9)]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_an_error_reaches_the_caller_and_leaves_no_thread(n_jobs):
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        run_tasks(lambda number: 1 / number, range(-5, 100), n_jobs)
    assert threading.active_count() == before


def threads_of_a_round(n_jobs):
    together = threading.Barrier(n_jobs, timeout=30)

    def meet(_):
        together.wait()
        return threading.current_thread()

    return set(run_tasks(meet, range(n_jobs), n_jobs))


def test_rounds_share_threads_which_end_with_the_block():
    with same_threads():
        two, three, again = map(threads_of_a_round, (2, 3, 3))
    assert two < three == again
    assert [thread for thread in three if thread.is_alive()] == [threading.current_thread()]


def test_shared_threads_survive_nested_rounds_and_errors():
    before = threading.active_count()
    with same_threads():
        for _ in range(2):
            assert run_tasks(lambda _: len(threads_of_a_round(2)), range(4), 2) == [2] * 4
            with pytest.raises(ZeroDivisionError):
                run_tasks(lambda number: 1 / number, range(-5, 100), 2)
    assert threading.active_count() == before


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_a_wrong_thread_count_is_refused(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        effective_n_jobs(n_jobs)


def test_the_name_of_an_instruction_set_may_be_in_capitals():
    assert isa_of_a_new_process(" BaseLine").stdout.strip() == "baseline"


def test_only_builds_that_exist_are_chosen(tmp_path):
    others = shutil.ignore_patterns("_core_avx*", "__pycache__")
    shutil.copytree(Path(srcl.__file__).parent, tmp_path / "srcl", ignore=others)
    # An editable install would find the other builds in the checkout.
    code = (
        "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'editable' not in repr(f)];"
        "import srcl, srcl._core; print(srcl.kernel_info()['available'], srcl._core.float_lanes())"
    )
    environment = os.environ | {"SRCL_ISA": ""}
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert shown.strip() == b"['baseline'] 4"


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_stop_reaches_tasks_within_tasks(n_jobs):
    stop, finished = threading.Event(), []

    def inner(number):
        stop.set()
        checkpoint()
        finished.append(number)

    with pytest.raises(Stopped), stopped_by(stop):
        run_tasks(lambda _: run_tasks(inner, range(4), n_jobs), range(4), n_jobs)
    assert finished == []
    assert run_tasks(abs, [-1, -2], n_jobs) == [1, 2]
