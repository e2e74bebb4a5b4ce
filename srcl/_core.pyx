"""The solvers' kernels. They trust their arguments, which `srcl.solvers` checks."""

cimport cython
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.string cimport memcpy, memmove

from srcl._runtime.simd cimport (
    VD_LANES, VF_LANES, vd, vd_add, vd_fma, vd_fnma, vd_load, vd_mask_lt, vd_max, vd_mul, vd_set,
    vd_store, vd_sum,
)

import numpy as np

from srcl._runtime.threads import checkpoint

include "_kernels/dense.pxi"
include "_kernels/cholesky.pxi"
include "_kernels/lars.pxi"
include "_kernels/prox.pxi"
include "_kernels/newton.pxi"
include "_kernels/group.pxi"


def float_lanes():
    """How many float32 values one vector of this build holds."""
    return VF_LANES
