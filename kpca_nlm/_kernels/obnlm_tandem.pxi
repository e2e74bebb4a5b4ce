# Two neighbouring lines of patches in a picture, in tandem. Their patches lie two pixels apart, so
# all but four of the columns that they cover belong to both, and need one multiply-add for both.
# The right line's scratch lies ``line_pitch`` vectors after the left's.

cdef enum:
    TANDEM_STEP = 2
    WIDEST_TANDEM = 9


cdef inlined tandem_correlate_group(
    vf *out, const vf *base, Py_ssize_t pitch, const vf *taps, Py_ssize_t size, Py_ssize_t group,
    const Band *band, const vf *inverses,
) noexcept nogil:
    cdef Py_ssize_t row, k, x, reached = 0
    cdef vf shared[LARGEST_GROUP]
    cdef vf left, right
    for row in range(band.n_rows):
        inverses += hop_to(band, row, &reached)
        for k in range(group):
            shared[k] = vf_mul(taps[TANDEM_STEP], inverses[TANDEM_STEP + k])
        for x in range(TANDEM_STEP + 1, size):
            for k in range(group):
                shared[k] = vf_fma(taps[x], inverses[x + k], shared[k])
        for k in range(group):
            left = right = shared[k]
            for x in range(TANDEM_STEP):
                left = vf_fma(taps[x], inverses[x + k], left)
                right = vf_fma(taps[size + x], inverses[size + x + k], right)
            out[k], (out + pitch)[k] = vf_add(left, base[k]), vf_add(right, (base + pitch)[k])
        out += band.window
        base += band.window


cdef inlined tandem_correlate(
    vf *out, const vf *base, Py_ssize_t size, const GridLine *grid, const Band *band, Py_ssize_t at
) noexcept nogil:
    """As ``obnlm_correlate``, for one row of both lines."""
    cdef Py_ssize_t x, group, dx = 0, pitch = grid.line_pitch
    cdef const vf *inverses = grid.inverses + at
    cdef vf taps[WIDEST_TANDEM]
    for x in range(size + TANDEM_STEP):
        taps[x] = grid.squares[at + x]
    while dx < band.window:
        group = next_group(band.window - dx)
        if group == 5:
            tandem_correlate_group(out + dx, base + dx, pitch, taps, size, 5, band, inverses + dx)
        elif group == 4:
            tandem_correlate_group(out + dx, base + dx, pitch, taps, size, 4, band, inverses + dx)
        else:
            tandem_correlate_group(out + dx, base + dx, pitch, taps, size, 3, band, inverses + dx)
        dx += group


cdef inlined tandem_restore(
    const GridLine *grid, const Band *band, Py_ssize_t size, const vf *weights, Py_ssize_t at
) noexcept nogil:
    """As ``obnlm_restore_piece``, for one row of both lines."""
    cdef Py_ssize_t row, dx, x, window = band.window, pitch = grid.line_pitch
    cdef const vf *values
    cdef vf totals[WIDEST_TANDEM]
    cdef vf left, right, both, weight
    for x in range(WIDEST_TANDEM):
        totals[x] = vf_set(0)
    for row in range(band.n_rows):
        values = grid.values + at + band.rows[row]
        for dx in range(window):
            left, right = weights[dx], (weights + pitch)[dx]
            both = vf_add(left, right)
            for x in range(size + TANDEM_STEP):
                weight = left if x < TANDEM_STEP else both if x < size else right
                totals[x] = vf_fma(weight, values[dx + x], totals[x])
        weights += window
    for x in range(size + TANDEM_STEP):
        grid.sums[at + x] = vf_add(grid.sums[at + x], totals[x])
