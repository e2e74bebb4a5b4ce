# Blockwise non-local means, one line of the grid of patches at a time: find the line's weights at
# every shift, and add the restored patches to the sums. Both steps take a band of shifts down the
# whole line, so that what they reuse stays in the first cache.


cdef inline Py_ssize_t shifts_per_band(Py_ssize_t n_lines) noexcept nogil:
    """About as many as fit in that cache. Two lines need twice the room."""
    return 80 if n_lines == 1 else 45 if VF_LANES == 16 else 60


cdef inlined obnlm_add_weights(
    const GridLine *grid, const Band *band, bint is_first, Py_ssize_t first, Py_ssize_t n_patches,
    Py_ssize_t extra,
) noexcept nogil:
    cdef Py_ssize_t line, t, i, count = band.n_shifts
    cdef const vf *weights
    cdef const vf *extra_weights
    cdef vf *shared
    cdef vf *with_extra
    cdef vf shares[3]
    cdef vf total, extra_share
    for line in range(grid.n_lines):
        weights, extra_weights = band.weights + first * count, band.weights + extra * count
        shared = grid.heads + line * grid.line_pitch
        with_extra = grid.cells + line * grid.line_pitch
        extra_share = grid.totals[extra]
        for i in range(n_patches):
            shares[i] = grid.totals[first + i]
        for t in range(count):
            total = vf_set(0) if is_first else shared[t]
            for i in range(n_patches):
                total = vf_fma(shares[i], weights[i * count + t], total)
            shared[t], with_extra[t] = total, vf_fma(extra_share, extra_weights[t], total)
        first, extra = first + grid.n_patches, extra + grid.n_patches


cdef void obnlm_spread(
    const GridLine *grid, const Band *band, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t extra
) noexcept nogil:
    """Sum some patches' normalised weights in ``grid.heads``, and one more in ``grid.cells``."""
    cdef Py_ssize_t count = (stop - first) % 3 or min(stop - first, 3)
    if count == 3:
        obnlm_add_weights(grid, band, True, first, 3, extra)
    elif count == 2:
        obnlm_add_weights(grid, band, True, first, 2, extra)
    elif count == 1:
        obnlm_add_weights(grid, band, True, first, 1, extra)
    else:
        obnlm_add_weights(grid, band, True, first, 0, extra)
    for first in range(first + count, stop, 3):
        obnlm_add_weights(grid, band, False, first, 3, extra)


cdef inlined obnlm_gather_group(
    vf *totals, Piece piece, Py_ssize_t n_sets, Py_ssize_t group, const Band *band,
    const vf *weights, const vf *values,
) noexcept nogil:
    cdef Py_ssize_t row, k, y, x, at, reached = 0
    for row in range(band.n_rows):
        values += hop_to(band, row, &reached)
        for y in range(piece.height):
            for k in range(group):
                for x in range(piece.width):
                    at = (y + k % n_sets) * piece.width + x
                    totals[at] = vf_fma(weights[k], (values + y * piece.pitch)[x + k], totals[at])
        weights += band.window


cdef inlined obnlm_restore_piece(
    const GridLine *grid, const Band *band, Piece piece, const vf *weights, Py_ssize_t at
) noexcept nogil:
    """Add to each pixel of a piece its candidates, times the weights."""
    # A small piece keeps several sets of totals, so that each multiply-add need not await the last.
    cdef Py_ssize_t y, x, k, group, dx = 0, n_sets = min(10 // (piece.height * piece.width), 3)
    cdef const vf *values = grid.values + at
    cdef vf *sums
    cdef vf totals[10]
    for x in range(10):
        totals[x] = vf_set(0)
    while dx < band.window:
        group = next_group(band.window - dx)
        if group == 5:
            obnlm_gather_group(totals, piece, n_sets, 5, band, weights + dx, values + dx)
        elif group == 4:
            obnlm_gather_group(totals, piece, n_sets, 4, band, weights + dx, values + dx)
        else:
            obnlm_gather_group(totals, piece, n_sets, 3, band, weights + dx, values + dx)
        dx += group
    for y in range(piece.height):
        sums = grid.sums + at + y * piece.pitch
        for x in range(piece.width):
            for k in range(1, n_sets):
                totals[x] = vf_add(totals[x], totals[k * piece.width + x])
            sums[x] = vf_add(sums[x], totals[y * piece.width + x])


cdef void obnlm_restore_slice(
    const GridLine *grid, const Band *band, const vf *weights, Py_ssize_t first
) noexcept nogil:
    cdef Py_ssize_t at, row = 0, x = 0
    cdef Piece piece
    prefetch_next_slice(grid, band, grid.sums + first, grid.values + first)
    if grid.n_lines == 2:
        if grid.size == 7:
            tandem_restore(grid, band, 7, weights, first)
        else:
            tandem_restore(grid, band, 5, weights, first)
        return
    while row < grid.n_rows:
        at, piece = first + grid.rows[row] + x, next_piece(grid, x)
        if piece.height == 3:
            obnlm_restore_piece(grid, band, Piece(3, 3, piece.pitch), weights, at)
        elif piece.width == 7:
            obnlm_restore_piece(grid, band, Piece(1, 7, 0), weights, at)
        elif piece.width == 5:
            obnlm_restore_piece(grid, band, Piece(1, 5, 0), weights, at)
        elif piece.width == 4:
            obnlm_restore_piece(grid, band, Piece(1, 4, 0), weights, at)
        elif piece.width == 3:
            obnlm_restore_piece(grid, band, Piece(1, 3, 0), weights, at)
        else:
            obnlm_restore_piece(grid, band, Piece(1, 1, 0), weights, at)
        x += piece.width
        if x == grid.size:
            row, x = row + piece.height, 0


cdef void obnlm_restore_band(const GridLine *grid, const Band *band, Py_ssize_t at) noexcept nogil:
    """Restore each slice at once for all the patches that hold it, whose weights add up.

    Two neighbouring slices lie in the same patches, but for one that may end or start between them.
    """
    cdef Py_ssize_t y, first = 0, stop = 0  # the patches that hold both
    cdef bint ends, starts
    for y in range(grid.overhang, grid.overhang + grid.length - 1, 2):
        while first * grid.step + grid.depth <= y + 1:
            first += 1
        while stop * grid.step <= y:
            stop += 1
        ends, starts = (first - 1) * grid.step + grid.depth == y + 1, stop * grid.step == y + 1
        obnlm_spread(grid, band, first, stop, first - 1 if ends else stop - 1 + starts)
        obnlm_restore_slice(grid, band, grid.cells if ends else grid.heads, at + y * grid.stride)
        if ends and starts:
            obnlm_add_weights(grid, band, False, first, 0, stop)
        obnlm_restore_slice(
            grid, band, grid.cells if starts else grid.heads, at + (y + 1) * grid.stride
        )


def obnlm_prepare(
    float[:, ::1] planes, const Py_ssize_t[::1] strides, const float[::1] taps, float offset
):
    """From the values in plane 0, fill in the squares, the inverses and the patch means."""
    cdef Py_ssize_t i, count = planes.shape[1] // VF_LANES
    cdef const vf *values = as_vectors(planes[0])
    cdef vf *squares = as_vectors(planes[1])
    cdef vf *inverses = as_vectors(planes[2])
    cdef vf *means = as_vectors(planes[3])
    with nogil:
        for i in range(count):
            means[i] = vf_add(values[i], vf_set(offset))
            squares[i] = vf_mul(means[i], means[i])
            inverses[i] = vf_div(vf_set(1), means[i])
        for i in range(strides.shape[0]):
            count -= (taps.shape[0] - 1) * strides[i]
            lanes_correlate(means, means, count, strides[i], taps)


def obnlm_grid_lines(
    const float[:, ::1] planes,
    float[::1] sums,
    Workspace workspace not None,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] window_rows,
    Py_ssize_t window,
    Py_ssize_t size,
    Py_ssize_t depth,
    Py_ssize_t step,
    Py_ssize_t stride,
    Py_ssize_t overhang,
    Py_ssize_t length,
    Py_ssize_t n_lines,
    int form,
    float offset,
    float mean_ratio,
    float gain,
):
    """Add to ``sums`` the restored patches of the grid line at each of ``starts``.

    A patch has ``depth`` slices, ``stride`` apart. ``rows`` are the offsets of a slice's rows of
    ``size`` pixels, and ``window_rows`` those of the first shift in each row of the window. A line
    begins ``overhang`` slices before the ``length`` that are restored, which is even. With
    ``n_lines`` of 2, the next line to the right of each is restored in tandem with it.
    """
    cdef GridLine grid
    cdef Band band
    cdef Py_ssize_t i, k, band_size, cell_size, n_patches, last
    cdef unsigned mode
    grid.values, grid.squares = as_vectors(planes[0]), as_vectors(planes[1])
    grid.inverses, grid.means = as_vectors(planes[2]), as_vectors(planes[3])
    grid.sums = as_vectors(sums)
    grid.rows, grid.n_rows = &rows[0], rows.shape[0]
    grid.window_rows, grid.n_window_rows = &window_rows[0], window_rows.shape[0]
    grid.window = window
    grid.n_bands = (grid.n_window_rows * window - 1) // shifts_per_band(n_lines) + 1
    grid.n_bands = min(grid.n_bands, grid.n_window_rows)
    grid.size, grid.depth, grid.step, grid.stride = size, depth, step, stride
    grid.overhang, grid.length = overhang, length
    grid.n_patches, grid.whole_cells = (overhang + length - 1) // step + 1, (depth - 1) // step
    grid.form, grid.offset, grid.mean_ratio, grid.gain = form, offset, mean_ratio, gain
    band_size = ((grid.n_window_rows - 1) // grid.n_bands + 1) * window
    grid.n_lines, grid.line_pitch = n_lines, band_size
    cell_size, n_patches = n_lines * band_size, n_lines * grid.n_patches
    grid.zeros, grid.heads = workspace.part(0, cell_size), workspace.part(1, cell_size)
    grid.cells = workspace.part(2, (grid.whole_cells + 1) * cell_size)
    grid.weights = workspace.part(3, n_patches * grid.n_window_rows * window)
    grid.totals, grid.largest = workspace.part(4, n_patches), workspace.part(5, n_patches)
    last = ((grid.n_patches - 1) * step + depth - 1) * stride + rows[grid.n_rows - 1] + size - 1
    last += (n_lines - 1) * step
    for i in range(starts.shape[0]):
        check_vectors(
            starts[i] + window_rows[0],
            starts[i] + last + window_rows[grid.n_window_rows - 1] + window - 1,
            planes.shape[1],
        )
        check_vectors(starts[i], starts[i] + last, sums.shape[0])
    with nogil:
        mode = flush_denormals()
        for i in range(starts.shape[0]):
            obnlm_find_weights(&grid, starts[i])
            for k in range(grid.n_bands):
                band = obnlm_band(&grid, k)
                obnlm_restore_band(&grid, &band, starts[i])
        restore_denormals(mode)
