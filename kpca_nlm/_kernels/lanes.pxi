# Shared by the kernels that hold a different block of the image in each vector lane (see
# filters/_lanes.py). Their arrays are aligned, and every offset and stride counts vectors.

from libc.string cimport memset

from srcl._runtime.simd cimport (
    VF_LANES, flush_denormals, restore_denormals, vf, vf_add, vf_add_bits, vf_bits_as_int, vf_div,
    vf_exp2, vf_fma, vf_fnma, vf_int_as_bits, vf_keep_lt, vf_max, vf_min, vf_mul, vf_set,
    vf_set_bits, vf_sub, vf_sub_bits,
)


# Compilers keep a struct's members in registers more reliably than an array's elements.
cdef struct Trio:
    vf a
    vf b
    vf c


cdef inline Trio make_trio(vf a, vf b, vf c) noexcept nogil:
    cdef Trio trio
    trio.a, trio.b, trio.c = a, b, c
    return trio


cdef inline Trio trio_of(vf value) noexcept nogil:
    return make_trio(value, value, value)


cdef inline Trio trio_load(const vf *source) noexcept nogil:
    return make_trio(source[0], source[1], source[2])


cdef inline void trio_store(vf *target, Trio trio) noexcept nogil:
    target[0] = trio.a
    target[1] = trio.b
    target[2] = trio.c


cdef inline Trio trio_add(Trio x, Trio y) noexcept nogil:
    return make_trio(vf_add(x.a, y.a), vf_add(x.b, y.b), vf_add(x.c, y.c))


cdef inline Trio trio_add_bits(Trio x, Trio y) noexcept nogil:
    return make_trio(vf_add_bits(x.a, y.a), vf_add_bits(x.b, y.b), vf_add_bits(x.c, y.c))


cdef inline Trio trio_sub_bits(Trio x, Trio y) noexcept nogil:
    return make_trio(vf_sub_bits(x.a, y.a), vf_sub_bits(x.b, y.b), vf_sub_bits(x.c, y.c))


cdef inline Trio trio_fma(vf factor, Trio x, Trio total) noexcept nogil:
    return make_trio(
        vf_fma(factor, x.a, total.a), vf_fma(factor, x.b, total.b), vf_fma(factor, x.c, total.c)
    )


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
