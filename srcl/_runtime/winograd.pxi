# Winograd's method along one axis: four outputs of three taps, in six products (Lavin and Gray).
# winograd.py has the transform of the taps.

from srcl._runtime.simd cimport (
    vf, vf_add, vf_fma, vf_fnma, vf_load, vf_max, vf_set, vf_store, vf_sub,
)

cdef enum:
    WINOGRAD_SIDE = 4

cdef enum Outcome:
    REPLACE
    RECTIFY
    ADD


cdef inline void to_points(
    const float *line, Py_ssize_t step, float *points, Py_ssize_t point_step
) noexcept nogil:
    """Winograd's input transform of six vectors, for the points 0, 1, -1, 2, -2 and infinity."""
    cdef vf two = vf_set(2), four = vf_set(4)
    cdef vf b = vf_load(line + step), c = vf_load(line + 2 * step)
    cdef vf d = vf_load(line + 3 * step), e = vf_load(line + 4 * step)
    cdef vf even = vf_fnma(four, c, e), odd = vf_fnma(four, b, d)
    vf_store(points + point_step, vf_add(even, odd))
    vf_store(points + 2 * point_step, vf_sub(even, odd))
    even, odd = vf_sub(e, c), vf_sub(d, b)
    vf_store(points + 3 * point_step, vf_fma(two, odd, even))
    vf_store(points + 4 * point_step, vf_fnma(two, odd, even))
    vf_store(points, vf_fma(four, vf_sub(vf_load(line), c), even))
    vf_store(points + 5 * point_step, vf_fnma(four, odd, vf_sub(vf_load(line + 5 * step), d)))


cdef inline void put(float *cell, vf value, Outcome outcome) noexcept nogil:
    if outcome == ADD:
        value = vf_add(value, vf_load(cell))
    elif outcome == RECTIFY:
        value = vf_max(value, vf_set(0))
    vf_store(cell, value)


cdef inline void from_points(
    const float *points, Py_ssize_t point_step, float *line, Py_ssize_t step, Outcome outcome
) noexcept nogil:
    """Winograd's output transform of six vectors into four."""
    cdef vf b = vf_load(points + point_step), c = vf_load(points + 2 * point_step)
    cdef vf d = vf_load(points + 3 * point_step), e = vf_load(points + 4 * point_step)
    cdef vf near_even = vf_add(b, c), near_odd = vf_sub(b, c)
    cdef vf far_even = vf_add(d, e), far_odd = vf_sub(d, e)
    put(line, vf_add(vf_add(near_even, far_even), vf_load(points)), outcome)
    put(line + step, vf_fma(vf_set(2), far_odd, near_odd), outcome)
    put(line + 2 * step, vf_fma(vf_set(4), far_even, near_even), outcome)
    near_odd = vf_add(near_odd, vf_load(points + 5 * point_step))
    put(line + 3 * step, vf_fma(vf_set(8), far_odd, near_odd), outcome)
