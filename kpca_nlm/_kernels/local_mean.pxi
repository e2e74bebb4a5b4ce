# The local means of kpca_nlm.despeckling._mosaic, which are taken over cells of 8x8 pixels.

cdef enum:
    MEAN_CELL = 8

ctypedef fused Summand:
    float
    unsigned char


def sum_cells(const Summand[:, ::1] picture, float[:, ::1] sums):
    """Write the sum of each cell. ``sums`` has a border of one cell, which is left as it is."""
    cdef Py_ssize_t row, y, x, k, width = picture.shape[1]
    if not has_cells(sums, picture.shape[0], width):
        raise ValueError("The cells do not fit the picture.")
    cdef Scratch scratch = Scratch(width)
    cdef float *columns = scratch.floats
    cdef const Summand *line
    cdef float total
    with nogil:
        for row in range(sums.shape[0] - 2):
            line = &picture[row * MEAN_CELL, 0]
            for x in range(width):
                total = 0
                for y in range(MEAN_CELL):
                    total += line[y * width + x]
                columns[x] = total
            for x in range(width // MEAN_CELL):
                total = 0
                for k in range(MEAN_CELL):
                    total += columns[x * MEAN_CELL + k]
                sums[row + 1, x + 1] = total


cdef bint has_cells(const float[:, ::1] cells, Py_ssize_t height, Py_ssize_t width):
    return MEAN_CELL * (cells.shape[0] - 2) == height and MEAN_CELL * (cells.shape[1] - 2) == width


def spread_cells(const float[:, :, ::1] cells, const float[::1] taps, float[:, :, ::1] target):
    """Correlate each plane with an odd number of taps down and across, with zeros all round."""
    cdef Py_ssize_t z, y, x, k, height = cells.shape[1], width = cells.shape[2]
    cdef Py_ssize_t reach = taps.shape[0] // 2
    if (target.shape[0], target.shape[1], target.shape[2]) != (cells.shape[0], height, width):
        raise ValueError("The cells do not fit the picture.")
    cdef Scratch scratch = Scratch(width + 2 * reach)
    cdef float *line = scratch.floats
    cdef const float *source
    cdef float *result
    cdef float tap
    with nogil:
        for z in range(cells.shape[0]):
            for y in range(height):
                memset(line, 0, (width + 2 * reach) * sizeof(float))
                for k in range(max(reach - y, 0), min(taps.shape[0], height + reach - y)):
                    tap, source = taps[k], &cells[z, y + k - reach, 0]
                    for x in range(width):
                        line[reach + x] += tap * source[x]
                result = &target[z, y, 0]
                memset(result, 0, width * sizeof(float))
                for k in range(taps.shape[0]):
                    tap = taps[k]
                    for x in range(width):
                        result[x] += tap * line[x + k]


cdef inline void enlarge_line(const float *cells, Py_ssize_t count, float *line) noexcept nogil:
    cdef Py_ssize_t x
    cdef int k
    cdef float start, step
    for x in range(count - 1):
        start, step = cells[x], (cells[x + 1] - cells[x]) / 8
        for k in range(8):
            line[8 * x + k] = start + (k + <float> 0.5) * step


def divide_enlarged(
    const float[:, ::1] sums,
    const float[:, ::1] totals,
    const unsigned char[:, ::1] tissue,
    float[:, ::1] means,
):
    """Interpolate two grids between the centres of their cells, and divide them at the tissue.

    The grids have a border of one cell round ``means``, which is zero where there is no tissue.
    """
    cdef Py_ssize_t y, x, k, row, n_cells = sums.shape[1]
    cdef Py_ssize_t height = means.shape[0], width = means.shape[1]
    if not (
        has_cells(sums, height, width)
        and has_cells(totals, height, width)
        and (tissue.shape[0], tissue.shape[1]) == (height, width)
    ):
        raise ValueError("The cells do not fit the picture.")
    cdef Scratch scratch = Scratch(4 * 8 * n_cells)
    cdef Py_ssize_t pitch = 8 * n_cells
    cdef float *lines = scratch.floats
    cdef const float *cells
    cdef const unsigned char *used
    cdef float *upper
    cdef float *lower
    cdef float *target
    cdef float share, total
    with nogil:
        for row in range(sums.shape[0]):
            upper, lower = lines + (row + 1) % 2 * 2 * pitch, lines + row % 2 * 2 * pitch
            for k in range(2):
                cells = &totals[row, 0] if k else &sums[row, 0]
                enlarge_line(cells, n_cells, lower + k * pitch)
            upper, lower = upper + 4, lower + 4
            for y in range(max(8 * row - 12, 0), min(8 * row - 4, height)):
                share, target, used = (y - 8 * row + <float> 12.5) / 8, &means[y, 0], &tissue[y, 0]
                for x in range(width):
                    total = upper[pitch + x] + share * (lower[pitch + x] - upper[pitch + x])
                    total = max(total, <float> 1e-6)
                    target[x] = used[x] * (upper[x] + share * (lower[x] - upper[x])) / total
