"""Every kernel under many threads, after fork, at Ctrl-C, and over many calls."""

import gc
import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kpca_nlm
import srcl


def calls(side):
    """A call of each kernel that takes ``n_jobs``, on input that grows with ``side``."""
    rng = np.random.default_rng(0)
    image, atoms, signals = rng.rayleigh(size=(3, side, side))
    groups = np.arange(side) % 3
    return {
        "lars": partial(srcl.sparse_encode, signals, atoms, alpha=0.1),
        "omp": partial(srcl.sparse_encode, signals, atoms, algorithm="omp", n_nonzero_coefs=4),
        "group": partial(
            srcl.sparse_group_encode, signals, atoms, groups, l1_penalty=0.1, group_penalty=0.1
        ),
        "nl_means": partial(kpca_nlm.denoise_nl_means, image, 5, 6, 0.5),
        "classic": partial(kpca_nlm.denoise_nl_means, image, 5, 6, 0.5, False),
        "obnlm": partial(kpca_nlm.denoise_obnlm, image, 5, 6, 0.5),
        "kpca": partial(kpca_nlm.denoise_kpca_nlm, image, 3, 2, 0.5, kernel="linear"),
        "window": partial(kpca_nlm.denoise_kpca_nlm, image[:4], 3, 2, 0.5, basis="window"),
        "despeckle": partial(kpca_nlm.despeckle, image),
    }


NAMES = list(calls(1))


def run_on_two_threads(name):
    return calls(150)[name](n_jobs=2)


@pytest.mark.parametrize("name", NAMES)
def test_calls_from_many_threads_give_the_same_bits(name):
    expected = calls(150)[name]()
    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(run_on_two_threads, [name] * 6):
            assert_array_equal(result, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe on Linux alone")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_calls_after_fork_give_the_same_bits():
    expected = [run_on_two_threads(name) for name in NAMES]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results = pool.map_async(run_on_two_threads, NAMES).get(timeout=300)
    for result, wanted in zip(results, expected, strict=True):
        assert_array_equal(result, wanted)


# Each would run for a minute or more.
LONG_CALLS = {
    "omp": "srcl.sparse_encode(noise(9, 2500) ** 2, noise(4000, 2500), algorithm='omp',"
    " n_nonzero_coefs=2400, n_jobs=n)",
    "window": "kpca_nlm.denoise_kpca_nlm(noise(40, 9000), 9, 18, 1, basis='window', n_jobs=n)",
    "srad": "kpca_nlm.classic.srad(noise(900, 900), 100_000)",
    "lars": "srcl.sparse_encode(noise(3000, 700), noise(900, 700), alpha=0.01, n_jobs=n)",
    "group": "srcl.sparse_group_encode(noise(3000, 700), noise(900, 700), np.arange(900) % 9,"
    " l1_penalty=0.01, group_penalty=0.01, n_jobs=n)",
    "nl_means": "kpca_nlm.denoise_nl_means(noise(2000, 2000), 7, 200, 1.0, n_jobs=n)",
    "obnlm": "kpca_nlm.denoise_obnlm(noise(3000, 3000), 15, 40, 1.0, n_jobs=n)",
    "kpca": "kpca_nlm.denoise_kpca_nlm(noise(2000, 2000), 9, 50, n_components=64, n_jobs=n)",
    "despeckle": "kpca_nlm.despeckle(np.broadcast_to(noise(500, 500), (2000, 500, 500)),"
    " frame_axis=0, out=np.empty((2000, 500, 500), np.uint8), n_jobs=n)",
}
# CPU time, unlike the clock, does not grow when the machine is busy with something else.
INTERRUPTED = """
import os, signal, threading, time
import numpy as np, kpca_nlm, srcl, sklearn.exceptions
noise = lambda *shape: np.random.default_rng(0).normal(size=shape)
n = {n_jobs}
signal.signal(signal.SIGINT, signal.default_int_handler)
print(flush=True)
def note_the_time():
    input()
    global pressed
    pressed = time.process_time()
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=note_the_time).start()
try:
    {call}
except KeyboardInterrupt:
    print((time.process_time() - pressed) / n)
"""


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_ends_a_long_call_within_a_second(name, n_jobs):
    command = [sys.executable, "-c", INTERRUPTED.format(call=LONG_CALLS[name], n_jobs=n_jobs)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        time.sleep(1.5)
        assert float(child.communicate(b"\n", timeout=600)[0]) < 1


def resident_kilobytes():
    gc.collect()
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", NAMES)
def test_memory_stays_flat_over_thousands_of_calls(name):
    call = calls(8)[name]
    if name == "despeckle":
        call = partial(kpca_nlm.Despeckler().fit(calls(64)[name].args[0]).transform, call.args[0])
    for _ in range(300):
        call()
    before = resident_kilobytes()
    for _ in range(2000):
        call()
    assert resident_kilobytes() - before < 1000  # a leak of 500 bytes a call
