# The weights of blockwise non-local means, for a line of patches along the first axis.
#
# A slice is the part of a patch at one place along that axis: a row, or in a volume a square.
# The line's slices are cut into cells of `step`. A patch is some whole cells and the head of the
# next, so each slice is compared once and serves every patch that holds it. No sum is a running
# one, so none drifts. A patch is addressed by its first pixel.

cdef enum:
    # How a patch distance is summed. EXPANDED is Pearson's as a^2 / b - 2 a + b, in which only the
    # first term joins the two patches: one multiply-add a pixel, but less precise for a small h.
    OBNLM_EXPANDED = 0
    OBNLM_PEARSON = 1
    OBNLM_SYMMETRIC = 2

cdef struct GridLine:
    const vf *values
    const vf *squares  # these three planes are of the values plus the offset
    const vf *inverses
    const vf *means
    vf *sums
    const vf *zeros  # these two and each cell are [line][shift in the band]
    vf *heads
    vf *cells  # the last few, in a ring
    vf *weights  # [band][line][patch][shift in the band]
    vf *totals  # [line][patch]: the sum of its weights, and in the end one over that
    vf *largest  # [line][patch]
    const Py_ssize_t *rows
    const Py_ssize_t *window_rows
    Py_ssize_t n_rows
    Py_ssize_t n_window_rows
    Py_ssize_t window
    Py_ssize_t n_bands
    Py_ssize_t size
    Py_ssize_t depth
    Py_ssize_t step
    Py_ssize_t stride
    Py_ssize_t overhang
    Py_ssize_t length
    Py_ssize_t n_patches  # in a line
    Py_ssize_t n_lines  # 1, or 2 in tandem
    Py_ssize_t line_pitch  # the length of a line's part of a cell
    Py_ssize_t whole_cells  # in a patch
    int form
    float offset
    float mean_ratio
    float gain  # -log2(weight) for a mean distance of one

# Some rows of the window.
cdef struct Band:
    const Py_ssize_t *rows
    Py_ssize_t n_rows
    Py_ssize_t window
    Py_ssize_t n_shifts
    Py_ssize_t own  # the number of the zero shift, or -1 if another band has it
    vf *weights

# The pixels of a patch that a loop keeps in registers.
cdef struct Piece:
    Py_ssize_t height
    Py_ssize_t width
    Py_ssize_t pitch


cdef inline Band obnlm_band(const GridLine *grid, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t first = index * grid.n_window_rows // grid.n_bands, window = grid.window
    cdef Py_ssize_t n_rows = (index + 1) * grid.n_window_rows // grid.n_bands - first
    cdef Py_ssize_t own = grid.n_window_rows * window // 2 - first * window
    return Band(
        grid.window_rows + first, n_rows, window, n_rows * window,
        own if 0 <= own < n_rows * window else -1,
        grid.weights + first * window * grid.n_lines * grid.n_patches,
    )


cdef inline Py_ssize_t hop_to(const Band *band, Py_ssize_t row, Py_ssize_t *reached) noexcept nogil:
    """How far a pointer moves to a row. Given the row's offset, GCC works out each address anew."""
    cdef Py_ssize_t hop = band.rows[row] - reached[0]
    reached[0] = band.rows[row]
    return hop


cdef inlined prefetch_next_slice(
    const GridLine *grid, const Band *band, const vf *own, const vf *candidates
) noexcept nogil:
    """Ask for the rows that the next slice is first to read, too far apart for a CPU to foresee."""
    cdef Py_ssize_t width = grid.size + (grid.n_lines - 1) * grid.step
    prefetch_vectors(own + grid.stride, width)
    prefetch_vectors(candidates + grid.stride + band.rows[band.n_rows - 1], band.window + width)


cdef inlined prefetch_means(const Band *band, const vf *own) noexcept nogil:
    cdef Py_ssize_t row
    prefetch(own)
    for row in range(max(band.n_rows - 2, 0), band.n_rows):
        prefetch_vectors(own + band.rows[row], band.window)


cdef inline Piece next_piece(const GridLine *grid, Py_ssize_t x) noexcept nogil:
    """The piece of a patch's slice that starts at column x."""
    cdef Py_ssize_t left = grid.size - x
    if grid.size == grid.n_rows == 3:
        return Piece(3, 3, grid.rows[1])
    return Piece(1, 7 if left == 7 or left >= 10 else next_group(left), 0)


cdef inlined obnlm_correlate_group(
    vf *out, const vf *base, const vf *taps, Piece piece, Py_ssize_t group, const Band *band,
    const vf *inverses,
) noexcept nogil:
    cdef Py_ssize_t row, k, y, x, reached = 0
    cdef vf totals[LARGEST_GROUP]
    for row in range(band.n_rows):
        inverses += hop_to(band, row, &reached)
        for k in range(group):
            totals[k] = base[k]
        for y in range(piece.height):
            for x in range(piece.width):
                for k in range(group):
                    totals[k] = vf_fma(
                        taps[y * piece.width + x], (inverses + y * piece.pitch)[x + k], totals[k]
                    )
        for k in range(group):
            out[k] = totals[k]
        out += band.window
        base += band.window


cdef inlined obnlm_correlate(
    vf *out, const vf *base, Piece piece, const GridLine *grid, const Band *band, Py_ssize_t at
) noexcept nogil:
    """Add a^2 / b for each pixel a of a piece. Neighbours share their candidates' loads."""
    cdef Py_ssize_t y, x, group, dx = 0
    cdef const vf *inverses = grid.inverses + at
    cdef vf taps[9]
    for y in range(piece.height):
        for x in range(piece.width):
            taps[y * piece.width + x] = (grid.squares + at + y * piece.pitch)[x]
    while dx < band.window:
        group = next_group(band.window - dx)
        if group == 5:
            obnlm_correlate_group(out + dx, base + dx, taps, piece, 5, band, inverses + dx)
        elif group == 4:
            obnlm_correlate_group(out + dx, base + dx, taps, piece, 4, band, inverses + dx)
        else:
            obnlm_correlate_group(out + dx, base + dx, taps, piece, 3, band, inverses + dx)
        dx += group


cdef inlined obnlm_add_quotients(
    vf *out, const vf *base, Py_ssize_t width, const GridLine *grid, const Band *band, Py_ssize_t at
) noexcept nogil:
    """Add (a - b)^2 over b, or over the mean of a and b, for one pixel a or two.

    Two are put over a common denominator, as division is slow.
    """
    cdef float own_share = 0.5 if grid.form == OBNLM_SYMMETRIC else 0
    cdef vf share = vf_set(1 - own_share), above, below, difference, level
    cdef vf own[2]
    cdef vf own_part[2]
    cdef Py_ssize_t x, row, dx, window = band.window
    cdef const vf *candidates
    for x in range(width):
        own[x] = grid.values[at + x]
        own_part[x] = vf_fma(own[x], vf_set(own_share), vf_set(grid.offset))
    for row in range(band.n_rows):
        candidates = grid.values + at + band.rows[row]
        for dx in range(window):
            difference = vf_sub(own[0], candidates[dx])
            above = vf_mul(difference, difference)
            below = vf_fma(candidates[dx], share, own_part[0])
            if width == 2:
                difference = vf_sub(own[1], candidates[dx + 1])
                level = vf_fma(candidates[dx + 1], share, own_part[1])
                above = vf_fma(vf_mul(difference, difference), below, vf_mul(above, level))
                below = vf_mul(below, level)
            out[dx] = vf_add(base[dx], vf_div(above, below))
        out += window
        base += window


cdef void obnlm_compare(
    vf *out, const vf *base, const GridLine *grid, const Band *band, Py_ssize_t first,
    Py_ssize_t n_slices,
) noexcept nogil:
    """Put in ``out`` the terms of some slices at each shift, added to ``base``."""
    cdef Py_ssize_t y, row, x, at
    cdef Piece piece
    for y in range(n_slices):
        at = first + y * grid.stride
        prefetch_next_slice(grid, band, grid.squares + at, grid.inverses + at)
        row = x = 0
        while row < grid.n_rows:
            at = first + y * grid.stride + grid.rows[row] + x
            piece = next_piece(grid, x)
            if grid.form != OBNLM_EXPANDED:
                piece = Piece(1, min(grid.size - x, 2), 0)
                if piece.width == 2:
                    obnlm_add_quotients(out, base, 2, grid, band, at)
                else:
                    obnlm_add_quotients(out, base, 1, grid, band, at)
            elif piece.height == 3:
                obnlm_correlate(out, base, Piece(3, 3, piece.pitch), grid, band, at)
            elif piece.width == 7:
                obnlm_correlate(out, base, Piece(1, 7, 0), grid, band, at)
            elif piece.width == 5:
                obnlm_correlate(out, base, Piece(1, 5, 0), grid, band, at)
            elif piece.width == 4:
                obnlm_correlate(out, base, Piece(1, 4, 0), grid, band, at)
            elif piece.width == 3:
                obnlm_correlate(out, base, Piece(1, 3, 0), grid, band, at)
            else:
                obnlm_correlate(out, base, Piece(1, 1, 0), grid, band, at)
            base = out
            x += piece.width
            if x == grid.size:
                row, x = row + piece.height, 0


cdef void obnlm_compare_lines(
    vf *out, const vf *base, const GridLine *grid, const Band *band, Py_ssize_t first,
    Py_ssize_t n_slices,
) noexcept nogil:
    cdef Py_ssize_t line, y, at
    if grid.n_lines == 1 or grid.form != OBNLM_EXPANDED:
        for line in range(grid.n_lines):
            at = line * grid.line_pitch
            obnlm_compare(out + at, base + at, grid, band, first + line * grid.step, n_slices)
        return
    for y in range(n_slices):
        at = first + y * grid.stride
        prefetch_next_slice(grid, band, grid.squares + at, grid.inverses + at)
        if grid.size == 7:
            tandem_correlate(out, base, 7, grid, band, at)
        else:
            tandem_correlate(out, base, 5, grid, band, at)
        base = out


cdef inline Py_ssize_t next_slot(const GridLine *grid, Py_ssize_t slot) noexcept nogil:
    return slot + 1 if slot < grid.whole_cells else 0


cdef void obnlm_exponents(
    const GridLine *grid, const Band *band, Py_ssize_t line, const vf *head, Py_ssize_t slot,
    Py_ssize_t at,
) noexcept nogil:
    """Put a patch's weights in ``grid.heads``, as ``vf_exp2_fixed`` takes them."""
    cdef Py_ssize_t k, t, row, dx, window = band.window, done = 0
    cdef float unit = 1 << 23, gain = grid.gain * unit
    cdef vf scale = vf_set(-gain / (grid.depth * grid.n_rows * grid.size))
    cdef vf mean_gain = vf_set(-gain if grid.form == OBNLM_EXPANDED else 0)
    cdef vf mean = grid.means[at], ratio = vf_set(grid.mean_ratio), total
    cdef vf bias = vf_fma(vf_mul(mean, vf_set(-2)), mean_gain, vf_set(127 * unit))
    # Positive floats are ordered as their bits are. Moving the first allowed mean to the least
    # integer wraps the lower ones round to the top, so one comparison tests both bounds.
    cdef vf first = vf_add_bits(vf_mul(mean, ratio), vf_set_bits(1))
    cdef vf move = vf_sub_bits(vf_set(-0.0), first)
    cdef vf stop = vf_add_bits(vf_max(vf_mul(mean, vf_div(vf_set(1), ratio)), first), move)
    cdef vf *out = grid.heads
    cdef const vf *cells[3]
    cdef const vf *means
    while True:
        for k in range(3):
            cells[k] = grid.zeros
            if done < grid.whole_cells:
                slot = next_slot(grid, slot)
                cells[k] = grid.cells + (slot * grid.n_lines + line) * grid.line_pitch
            done += 1
        if done >= grid.whole_cells:
            break
        for t in range(band.n_shifts):
            out[t] = vf_add(vf_add(head[t], cells[0][t]), vf_add(cells[1][t], cells[2][t]))
        head = out
    t = 0
    for row in range(band.n_rows):
        means = grid.means + at + band.rows[row]
        for dx in range(window):
            mean = means[dx]
            total = vf_add(vf_add(head[t], cells[0][t]), vf_add(cells[1][t], cells[2][t]))
            total = vf_max(vf_fma(scale, total, vf_fma(mean_gain, mean, bias)), vf_set(0))
            out[t] = vf_keep_lt_bits(vf_add_bits(mean, move), stop, vf_int_as_bits(total))
            t += 1
    if band.own >= 0:
        out[band.own] = vf_set(0)


cdef void obnlm_weigh(const GridLine *grid, const Band *band, Py_ssize_t patch) noexcept nogil:
    cdef Py_ssize_t t
    cdef const vf *exponents = grid.heads
    cdef vf *weights = band.weights + patch * band.n_shifts
    cdef vf one, two, total = vf_set(0), largest = grid.largest[patch]
    if band.n_shifts % 2:
        weights[0] = total = vf_exp2_fixed(exponents[0])
        largest = vf_max(largest, total)
    # Two at a time, as a running maximum takes longer than a weight does.
    for t in range(band.n_shifts % 2, band.n_shifts, 2):
        one, two = vf_exp2_fixed(exponents[t]), vf_exp2_fixed(exponents[t + 1])
        weights[t], weights[t + 1] = one, two
        total, largest = vf_add(total, vf_add(one, two)), vf_max(largest, vf_max(one, two))
    grid.totals[patch], grid.largest[patch] = vf_add(grid.totals[patch], total), largest


cdef void obnlm_weigh_band(const GridLine *grid, const Band *band, Py_ssize_t at) noexcept nogil:
    cdef Py_ssize_t cell, patch, line, first, slot = 0
    cdef Py_ssize_t n_head = grid.depth - grid.whole_cells * grid.step
    cdef vf *whole
    cdef vf *head
    for cell in range(grid.n_patches + grid.whole_cells):
        first, patch = at + cell * grid.step * grid.stride, cell - grid.whole_cells
        slot = next_slot(grid, slot)
        whole = grid.cells + slot * grid.n_lines * grid.line_pitch
        head = grid.heads if n_head < grid.step else whole
        obnlm_compare_lines(head, grid.zeros, grid, band, first, n_head)
        if patch + 1 < grid.n_patches:
            first += n_head * grid.stride
            obnlm_compare_lines(whole, head, grid, band, first, grid.step - n_head)
        if patch < 0:
            continue
        for line in range(grid.n_lines):
            first = at + (patch * grid.stride + line) * grid.step
            obnlm_exponents(grid, band, line, head + line * grid.line_pitch, slot, first)
            prefetch_means(band, grid.means + first + grid.step * grid.stride)
            obnlm_weigh(grid, band, line * grid.n_patches + patch)


cdef void obnlm_find_weights(const GridLine *grid, Py_ssize_t at) noexcept nogil:
    cdef Py_ssize_t i
    cdef Band band, middle = obnlm_band(grid, 0)
    for i in range(grid.n_lines * grid.n_patches):
        grid.totals[i] = vf_set(0)
        grid.largest[i] = vf_set(1e-30)  # a patch like no other keeps its values
    for i in range(grid.n_bands):
        band = obnlm_band(grid, i)
        obnlm_weigh_band(grid, &band, at)
        if band.own >= 0:
            middle = band
    for i in range(grid.n_lines * grid.n_patches):
        middle.weights[i * middle.n_shifts + middle.own] = grid.largest[i]
        grid.totals[i] = vf_div(vf_set(1), vf_add(grid.totals[i], grid.largest[i]))
