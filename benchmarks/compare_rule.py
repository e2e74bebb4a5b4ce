"""When a difference in time is real.

A process keeps its luck with memory layout for life, so timings from one pair of processes are not
independent, however many. Each such session therefore gives one number, the median log ratio of
its back-to-back timings, and the bounds come from Student's t over the sessions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

# Session counts at which a case is judged. Each look is one more chance of a false alarm.
LOOKS = (4, 7, 11, 16)
FALSE_ALARMS_PER_RUN = 0.01


class Change(NamedTuple):
    """New time over old, as a logarithm."""

    mean: float
    standard_error: float
    n_sessions: int

    def margin(self, risk: float = 0.01) -> float:
        return float(stats.t.isf(risk, self.n_sessions - 1) * self.standard_error)

    def __str__(self) -> str:
        ratio, low, high = np.exp(self.mean + self.margin() * np.array([0, -1, 1]))
        return f"{ratio:.2f}x ({low:.2f}-{high:.2f})"


class Verdict(NamedTuple):
    outcome: str
    wall: Change
    cpu: Change


def judge(sessions: Sequence[ArrayLike], threshold: float, n_cases: int) -> Verdict:
    """Call a case "slower", "faster", "ok" or "unclear".

    Each session holds seconds, indexed by pair, side (old, new) and clock (wall, CPU). CPU time
    stays sharp on a loaded machine, while only wall time shows waiting and lost parallelism.
    """
    logs = [np.log(np.maximum(session, 1e-9)) for session in sessions]
    medians = np.array([np.median(each[:, 1] - each[:, 0], axis=0) for each in logs])
    wall, cpu = (Change(clock.mean(), stats.sem(clock), len(clock)) for clock in medians.T)
    limit = np.log1p(threshold)
    risk = FALSE_ALARMS_PER_RUN / (n_cases * len(LOOKS) * 2)

    def rose(change: Change) -> bool:
        return change.mean > max(limit, change.margin(risk))

    def fell(change: Change) -> bool:
        return -change.mean > max(limit, change.margin())

    def held(change: Change) -> bool:
        return change.mean + change.margin() < limit

    # More CPU time is a fair price for less wall time, so it counts only if wall time rose too.
    if rose(wall) or (rose(cpu) and wall.mean > 0):
        outcome = "slower"
    elif fell(wall) or (fell(cpu) and wall.mean < 0):
        outcome = "faster"
    elif (held(cpu) and wall.mean < limit) or (held(wall) and cpu.mean < limit):
        outcome = "ok"
    else:
        outcome = "unclear"
    return Verdict(outcome, wall, cpu)
