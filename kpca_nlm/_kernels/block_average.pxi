# Blockwise non-local means over feature vectors, a vector of blocks and eight shifts at a time.
# The weights never leave the registers.

from libc.string cimport memset

cdef enum:
    SHIFT_RUN = 8


cdef struct Candidates:
    # A run of shifts, and where the pixels of a block lie from a centre that is so shifted.
    const Py_ssize_t *shifts
    const float *priors
    const Py_ssize_t *places
    Py_ssize_t n_places
    float precision


cdef inline void add_candidates(
    Candidates run, const float *features, const float *end, Py_ssize_t feature_stride,
    const float *values, const float *valid, float *sums,
) noexcept nogil:
    """The total of the weights follows the sums."""
    cdef Py_ssize_t[SHIFT_RUN] shifts
    cdef vf[SHIFT_RUN] weights
    cdef Py_ssize_t k, place
    cdef const float *at
    cdef vf own, even, odd
    for k in range(SHIFT_RUN):
        shifts[k], weights[k] = run.shifts[k], vf_set(0)
    while features != end:
        own = vf_load(features)
        for k in range(SHIFT_RUN):
            weights[k] = less_square(weights[k], own, features + shifts[k])
        features += feature_stride
    even = vf_load(sums + run.n_places * VF_LANES)
    for k in range(SHIFT_RUN):
        weights[k] = vf_fma(weights[k], vf_set(run.precision), vf_set(run.priors[k]))
        weights[k] = vf_mul(vf_exp2(weights[k]), vf_load(valid + shifts[k]))
        even = vf_add(even, weights[k])
    vf_store(sums + run.n_places * VF_LANES, even)
    for place in range(run.n_places):
        at, even, odd = values + run.places[place], vf_load(sums), vf_set(0)
        for k in range(SHIFT_RUN // 2):
            even = vf_fma(weights[2 * k], vf_load(at + shifts[2 * k]), even)
            odd = vf_fma(weights[2 * k + 1], vf_load(at + shifts[2 * k + 1]), odd)
        vf_store(sums, vf_add(even, odd))
        sums += VF_LANES


def average_blocks(
    tuple box,
    const float[:, ::1] features,
    const float[::1] values,
    const float[::1] valid,
    const Py_ssize_t[:, ::1] shifts,
    const float[:, ::1] priors,
    const Py_ssize_t[:, ::1] places,
    float precision,
    float[:, :, :, ::1] out,
):
    """Write each centre's mean of the blocks at its valid shifts, as (place, z, y, x).

    A block weighs ``2**(prior - precision * squared feature distance)``. The shifts are flat
    offsets in rows of eight. Each row has its own offsets from a centre to its block's places.
    """
    cdef Box tile = read_box(box)
    cdef Py_ssize_t n_runs = shifts.shape[0], n_places = places.shape[1], width = tile.size[2]
    cdef Py_ssize_t run, k, row, z, y, x, at, farthest = 0, widest = 0
    if not (
        shifts.shape[1] == priors.shape[1] == SHIFT_RUN
        and priors.shape[0] == places.shape[0] == n_runs
        and out.shape[0] == n_places
        and same_shape(out.shape + 1, tile.size)
    ):
        raise ValueError("The search does not fit the blocks.")
    for run in range(n_runs):
        for k in range(SHIFT_RUN):
            farthest = max(farthest, abs(shifts[run, k]))
        for k in range(n_places):
            widest = max(widest, abs(places[run, k]))
    check_reach(&tile, farthest + widest, min(features.shape[1], values.shape[0], valid.shape[0]))
    cdef Py_ssize_t size = (n_places + 1) * VF_LANES, feature_stride = features.shape[1]
    cdef Scratch scratch = Scratch(size)
    cdef const float *own
    cdef float *sums = scratch.floats
    cdef Candidates candidates
    cdef vf total
    cdef unsigned mode
    with nogil:
        mode = flush_denormals()
        for row in range(box_rows(&tile)):
            z, y = row // tile.size[1], row % tile.size[1]
            for x in range(width // VF_LANES):
                at = row_start(&tile, row) + x * VF_LANES
                own = &features[0, at]
                memset(sums, 0, size * sizeof(float))
                for run in range(n_runs):
                    candidates = Candidates(
                        &shifts[run, 0], &priors[run, 0], &places[run, 0], n_places, precision
                    )
                    add_candidates(
                        candidates, own, own + features.shape[0] * feature_stride, feature_stride,
                        &values[at], &valid[at], sums,
                    )
                total = vf_max(vf_load(sums + n_places * VF_LANES), vf_set(1e-30))
                for k in range(n_places):
                    vf_store(
                        &out[k, z, y, x * VF_LANES], vf_div(vf_load(sums + k * VF_LANES), total)
                    )
        restore_denormals(mode)
