"""The kernels of the solvers and the features. They trust their arguments, which those check."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.string cimport memcpy, memmove, memset

from srcl._runtime.simd cimport (
    VD_LANES, VF_LANES, flush_denormals, restore_denormals, vd, vd_abs, vd_add, vd_div, vd_fma,
    vd_fnma, vd_load, vd_mask_lt, vd_max, vd_mul, vd_select_lt, vd_set, vd_store, vd_sub, vd_sum,
    vf, vf_add, vf_div, vf_fma, vf_load, vf_max, vf_min, vf_mul, vf_set, vf_sqrt, vf_store, vf_sub,
    vf_sum,
)

from srcl._runtime.threads import checkpoint

include "_runtime/winograd.pxi"
include "_kernels/dense.pxi"
include "_kernels/strips.pxi"
include "_kernels/products.pxi"
include "_kernels/cholesky.pxi"
include "_kernels/lars.pxi"
include "_kernels/pursuit.pxi"
include "_kernels/prox.pxi"
include "_kernels/ldl.pxi"
include "_kernels/ridge.pxi"
include "_kernels/newton.pxi"
include "_kernels/lasso.pxi"
include "_kernels/group.pxi"
include "_kernels/admm.pxi"
include "_kernels/resampling.pxi"
include "_kernels/convolution.pxi"
include "_kernels/patch_filters.pxi"
include "_kernels/lighting.pxi"


def float_lanes():
    """How many float32 values one vector of this build holds."""
    return VF_LANES
