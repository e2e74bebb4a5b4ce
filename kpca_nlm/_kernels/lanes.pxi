# Shared by the kernels that hold a different block of the image in each vector lane (see
# filters/_lanes.py). Their arrays are aligned, and every offset and stride counts vectors.

from libc.string cimport memset

from srcl._runtime.simd cimport (
    VF_LANES, flush_denormals, prefetch, restore_denormals, vf, vf_add, vf_add_bits, vf_bits_as_int,
    vf_div, vf_exp2, vf_exp2_fixed, vf_fma, vf_fnma, vf_int_as_bits, vf_keep_lt, vf_keep_lt_bits,
    vf_max, vf_min, vf_mul, vf_set, vf_set_bits, vf_shift_bits, vf_sub, vf_sub_bits,
)

# A function that returns `inlined` is void, and is copied into each caller whatever its size. Its
# constant arguments then fix its loops, so that its small arrays stay in registers.
cdef extern from *:
    """
    #ifdef _MSC_VER
    #define LANES_INLINED __forceinline void
    #else
    #define LANES_INLINED inline __attribute__((always_inline)) void
    #endif
    """
    ctypedef void inlined "LANES_INLINED"


cdef enum:
    LARGEST_GROUP = 5  # the most shifts that a loop can take together in 16 registers
    CACHE_LINE_FLOATS = 16


cdef inline Py_ssize_t next_group(Py_ssize_t left) noexcept nogil:
    """How many of the shifts that are left to take together: 5, 4 or 3, or 1 if they are fewer."""
    if left < 3:
        return 1
    cdef Py_ssize_t n_groups = (left - 1) // LARGEST_GROUP + 1
    return LARGEST_GROUP if left > 4 * n_groups else 4 if left > 3 * n_groups else 3


# GCC drops a call that only prefetches, so every function of that kind must be `inlined`.
cdef inlined prefetch_vectors(const vf *first, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((count * VF_LANES + CACHE_LINE_FLOATS - 1) // CACHE_LINE_FLOATS):
        prefetch(<const float *> first + CACHE_LINE_FLOATS * line)


cdef inline vf *as_vectors(const float[::1] array) noexcept nogil:
    return <vf *> &array[0]


cdef void lanes_correlate(
    vf *out, const vf *source, Py_ssize_t count, Py_ssize_t stride, const float[::1] taps
) noexcept nogil:
    """out[i] = sum of taps[k] source[i + k stride]. ``out`` may be ``source``."""
    cdef Py_ssize_t i, j, k, whole = count - count % 8
    cdef vf tap
    cdef vf total[8]
    for i in range(0, whole, 8):
        for j in range(8):
            total[j] = vf_set(0)
        for k in range(taps.shape[0]):
            tap = vf_set(taps[k])
            for j in range(8):
                total[j] = vf_fma(tap, source[i + j + k * stride], total[j])
        for j in range(8):
            out[i + j] = total[j]
    for i in range(whole, count):
        tap = vf_set(0)
        for k in range(taps.shape[0]):
            tap = vf_fma(vf_set(taps[k]), source[i + k * stride], tap)
        out[i] = tap
