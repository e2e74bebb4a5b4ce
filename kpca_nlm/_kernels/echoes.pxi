# The test for point echoes of kpca_nlm.despeckling._echoes. A residual has a border of zeros.

from libc.math cimport powf, rintf

from srcl._runtime.simd cimport vf_mask_lt

cdef enum:
    ECHO_BORDER = 4
    ECHO_CELL = 8


cdef int check_echo_layout(
    const float[:, ::1] residual,
    const unsigned char[:, ::1] tissue,
    Py_ssize_t down,
    Py_ssize_t across,
) except -1:
    cdef Py_ssize_t height = tissue.shape[0], width = tissue.shape[1]
    if (
        residual.shape[0] != height + 2 * ECHO_BORDER
        or residual.shape[1] != width + 2 * ECHO_BORDER
        or (height | width) % ECHO_CELL
        or not (0 < down <= ECHO_BORDER and 0 < across <= ECHO_BORDER)
    ):
        raise ValueError("The residual does not fit the picture.")
    return 0


def sum_tails(
    const float[:, ::1] residual,
    const unsigned char[:, ::1] tissue,
    Py_ssize_t down,
    Py_ssize_t across,
    float[:, :, ::1] sums,
):
    """Write four sums over each cell of 8x8 pixels.

    They are of the tissue, the squares of positive residuals, those of negative ones, and the
    former times the residual's curvature, which is taken at lags of ``down`` and ``across``.
    """
    check_echo_layout(residual, tissue, down, across)
    cdef Py_ssize_t n_rows = tissue.shape[0] // ECHO_CELL, width = tissue.shape[1]
    if (sums.shape[0], sums.shape[1], sums.shape[2]) != (4, n_rows, width // ECHO_CELL):
        raise ValueError("The sums do not fit the picture.")
    cdef Py_ssize_t row, y, x, k, step = down * residual.shape[1]
    cdef Scratch scratch = Scratch(4 * width)
    cdef float *columns = scratch.floats
    cdef const unsigned char *used
    cdef const float *at
    cdef float above, below, total
    with nogil:
        for row in range(n_rows):
            memset(columns, 0, 4 * width * sizeof(float))
            for y in range(row * ECHO_CELL, (row + 1) * ECHO_CELL):
                at, used = &residual[y + ECHO_BORDER, ECHO_BORDER], &tissue[y, 0]
                for x in range(width):
                    columns[x] += used[x]
                for x in range(width):
                    above, below = max(at[x], <float> 0), min(at[x], <float> 0)
                    columns[width + x] += above * above
                    columns[2 * width + x] += below * below
                for x in range(width):
                    above = max(at[x], <float> 0)
                    total = at[x - step] + at[x + step] + at[x - across] + at[x + across]
                    columns[3 * width + x] += above * above * (<float> 4 * at[x] - total)
            for k in range(4):
                for x in range(width // ECHO_CELL):
                    total = 0
                    for y in range(ECHO_CELL):
                        total += columns[k * width + x * ECHO_CELL + y]
                    sums[k, row, x] = total


cdef struct EchoScan:
    const float *picture
    const float *residual
    const unsigned char *tissue
    float *estimate
    Py_ssize_t height, width


cdef inline bint is_tissue(const EchoScan *scan, Py_ssize_t y, Py_ssize_t x) noexcept nogil:
    return 0 <= y < scan.height and 0 <= x < scan.width and scan.tissue[y * scan.width + x]


cdef inline float value_or(
    const EchoScan *scan, Py_ssize_t y, Py_ssize_t x, float otherwise
) noexcept nogil:
    return scan.picture[y * scan.width + x] if is_tissue(scan, y, x) else otherwise


cdef inline float first_level(const EchoScan *scan, Py_ssize_t y, Py_ssize_t x) noexcept nogil:
    """The estimate before any echo was restored, so that their order does not matter."""
    cdef Py_ssize_t pitch = scan.width + 2 * ECHO_BORDER
    return scan.picture[y * scan.width + x] - scan.residual[y * pitch + x]


cdef float height_over_ring(
    const EchoScan *scan, Py_ssize_t y, Py_ssize_t x, const Py_ssize_t[:, ::1] ring
) noexcept nogil:
    """How far a peak stands over all of a ring, less the ring's own relief past a third of that.

    It is 0 if this is no peak, or the ring is much cut. Relief marks a wall or an edge, whose
    speckle may be far stronger than that of the dark tissue around.
    """
    cdef float own = scan.picture[y * scan.width + x], lowest = 1e30, highest = -1e30, level
    cdef Py_ssize_t k, row, column, n_missing = 0
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            if value_or(scan, row, column, own) > own:
                return 0
    for k in range(ring.shape[0]):
        row, column = y + ring[k, 0], x + ring[k, 1]
        if is_tissue(scan, row, column):
            level = first_level(scan, row, column)
            lowest, highest = min(lowest, level), max(highest, level)
        else:
            n_missing += 1
    if 4 * n_missing >= ring.shape[0]:
        return 0
    return own - highest - max(highest - lowest - (own - highest) / 3, 0)


cdef void mark_suspects(
    const EchoScan *scan, Py_ssize_t y, Py_ssize_t above, const float *lowest_rises, float *margins
) noexcept nogil:
    """Write a positive margin unless the ring's top, in row ``above``, rules a pixel out."""
    cdef Py_ssize_t x, width = scan.width, row = max(above, 0)
    cdef const float *own = scan.picture + y * width
    cdef const float *picture = scan.picture + row * width
    cdef const float *residual = scan.residual + row * (width + 2 * ECHO_BORDER)
    cdef const unsigned char *used = scan.tissue + y * width
    cdef const unsigned char *known = scan.tissue + row * width
    cdef float margin, is_seen, has_row = above >= 0
    for x in range(width):
        margin, is_seen = own[x] - (picture[x] - residual[x]) - lowest_rises[x], has_row * known[x]
        margins[x] = used[x] * (is_seen * margin + (<float> 1 - is_seen))


cdef float curvature(
    const EchoScan *scan, Py_ssize_t y, Py_ssize_t x, Py_ssize_t down, Py_ssize_t across
) noexcept nogil:
    cdef float own = scan.picture[y * scan.width + x], total = 4 * own
    cdef Py_ssize_t side
    for side in range(-1, 2, 2):
        total -= value_or(scan, y + side * down, x, own) + value_or(scan, y, x + side * across, own)
    return total


cdef float lowest_on_the_way(
    const EchoScan *scan, Py_ssize_t y, Py_ssize_t x, Py_ssize_t down, Py_ssize_t across
) noexcept nogil:
    cdef Py_ssize_t k, row, column, n_steps = max(down, -down, across, -across)
    cdef float lowest = scan.picture[y * scan.width + x]
    for k in range(1, n_steps + 1):
        row = y + <Py_ssize_t> rintf(<float> (k * down) / n_steps)
        column = x + <Py_ssize_t> rintf(<float> (k * across) / n_steps)
        lowest = min(lowest, value_or(scan, row, column, -1e30))
    return lowest


cdef void restore_echo(
    const EchoScan *scan,
    Py_ssize_t y,
    Py_ssize_t x,
    const Py_ssize_t *radii,
    float height,
    float certainty,
) noexcept nogil:
    """Raise the estimate to the flanks that fall from a peak, fading below half its height."""
    cdef float foot = scan.picture[y * scan.width + x] - height
    cdef float flank, level, share, distance
    cdef Py_ssize_t down, across, at
    for down in range(1 - radii[0], radii[0]):
        for across in range(1 - radii[1], radii[1]):
            distance = (<float> down / radii[0]) ** 2 + (<float> across / radii[1]) ** 2
            flank = lowest_on_the_way(scan, y, x, down, across) if distance < 1 else foot
            if flank > foot:
                share = certainty * min(2 * (flank - foot) / height, 2 * (1 - distance), 1)
                level = first_level(scan, y + down, x + across)
                at = (y + down) * scan.width + x + across
                scan.estimate[at] = max(scan.estimate[at], level + share * (flank - level))


def restore_echoes(
    const float[:, ::1] picture,
    const float[:, ::1] residual,
    const unsigned char[:, ::1] tissue,
    Py_ssize_t down,
    Py_ssize_t across,
    const Py_ssize_t[:, ::1] ring,
    const float[:, ::1] limits,
    const float[:, ::1] curvatures,
    float exponent,
    float doubt,
    float[:, ::1] estimate,
):
    """Restore each peak whose height over the ring of (row, column) steps passes its cell's limit.

    The height is first multiplied by ``sharpness**exponent``, where sharpness is the peak's
    curvature over its cell's, within 1 to 2. From ``1 + doubt`` limits on, it regains all
    that it lost.
    """
    check_echo_layout(residual, tissue, down, across)
    cdef Py_ssize_t height = tissue.shape[0], width = tissue.shape[1]
    cdef Py_ssize_t n_rows = height // ECHO_CELL, n_columns = width // ECHO_CELL
    if not (
        picture.shape[0] == estimate.shape[0] == height
        and picture.shape[1] == estimate.shape[1] == width
        and limits.shape[0] == curvatures.shape[0] == n_rows
        and limits.shape[1] == curvatures.shape[1] == n_columns
        and ring.shape[1] == 2
        and width % VF_LANES == 0
    ):
        raise ValueError("The planes do not fit the picture.")
    cdef EchoScan scan = EchoScan(
        picture=&picture[0, 0],
        residual=&residual[ECHO_BORDER, ECHO_BORDER],
        tissue=&tissue[0, 0],
        estimate=&estimate[0, 0],
        height=height,
        width=width,
    )
    cdef Py_ssize_t y, x, k, run
    cdef int suspects
    cdef Py_ssize_t radii[2]
    cdef float rise, sharpness, credit, certainty, most_credit = powf(2, exponent)
    radii[0] = radii[1] = 1
    for k in range(ring.shape[0]):
        radii[0], radii[1] = max(radii[0], ring[k, 0]), max(radii[1], ring[k, 1])
    cdef Scratch scratch = Scratch(2 * width)
    cdef float *lowest_rises = scratch.floats
    cdef float *margins = lowest_rises + width
    with nogil:
        for y in range(height):
            if y % ECHO_CELL == 0:
                for x in range(width):
                    lowest_rises[x] = limits[y // ECHO_CELL, <size_t> x // ECHO_CELL] / most_credit
            mark_suspects(&scan, y, y - radii[0], lowest_rises, margins)
            for run in range(width // VF_LANES):
                suspects = vf_mask_lt(vf_set(0), vf_load(margins + run * VF_LANES))
                for x in range(run * VF_LANES, (run + 1) * VF_LANES if suspects else 0):
                    rise = height_over_ring(&scan, y, x, ring) if margins[x] > 0 else 0
                    if rise <= lowest_rises[x]:
                        continue
                    sharpness = curvature(&scan, y, x, down, across)
                    sharpness /= curvatures[y // ECHO_CELL, x // ECHO_CELL]
                    credit = powf(min(max(sharpness, 1), 2), exponent)
                    certainty = (rise * credit / limits[y // ECHO_CELL, x // ECHO_CELL] - 1) / doubt
                    if certainty > 0:
                        restore_echo(&scan, y, x, radii, rise, min(certainty, 1))
