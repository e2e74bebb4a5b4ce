# Filters of small float32 pictures, given as (plane, row, column).

cdef enum:
    MOST_PLANES = 12  # Three vectors of the narrowest build.


cdef inline void pad_line(
    const float *line, Py_ssize_t width, Py_ssize_t reach, Py_ssize_t length, float *padded
) noexcept nogil:
    """Copy a line to ``reach`` values into a longer one, and repeat its ends."""
    cdef Py_ssize_t x
    memcpy(padded + reach, line, width * sizeof(float))
    for x in range(reach):
        padded[x] = line[0]
    for x in range(reach + width, length):
        padded[x] = line[width - 1]


cdef inline void correlate_line(
    const float *source, Py_ssize_t step, const float[::1] taps, Py_ssize_t count, float *target
) noexcept nogil:
    """Write ``count`` values, a multiple of four vectors, from taps that lie ``step`` apart."""
    cdef Py_ssize_t x = 0, k
    cdef const float *at
    cdef vf tap, a, b, c, d
    while x < count:
        a = b = c = d = vf_set(0)
        for k in range(taps.shape[0]):
            tap, at = vf_set(taps[k]), source + x + k * step
            a, b = vf_fma(tap, vf_load(at), a), vf_fma(tap, vf_load(at + VF_LANES), b)
            c = vf_fma(tap, vf_load(at + 2 * VF_LANES), c)
            d = vf_fma(tap, vf_load(at + 3 * VF_LANES), d)
        vf_store(target + x, a)
        vf_store(target + x + VF_LANES, b)
        vf_store(target + x + 2 * VF_LANES, c)
        vf_store(target + x + 3 * VF_LANES, d)
        x += 4 * VF_LANES


def correlate_planes(
    const float[:, :, ::1] planes,
    const float[::1] down,
    const float[::1] across,
    float[:, :, ::1] target,
):
    """Correlate with an odd number of taps along each axis. The border is repeated."""
    cdef Py_ssize_t z, y, height = planes.shape[1], width = planes.shape[2]
    cdef Py_ssize_t pitch = (width + 4 * VF_LANES - 1) // (4 * VF_LANES) * (4 * VF_LANES)
    cdef Py_ssize_t reach = down.shape[0] // 2, length = pitch + across.shape[0]
    cdef Workspace workspace = Workspace()
    cdef float *line = workspace.floats(length)
    cdef float *rows = workspace.floats((height + 2 * reach) * pitch)
    cdef float *inside = rows + reach * pitch
    cdef float *last = inside + (height - 1) * pitch
    with nogil:
        for z in range(planes.shape[0]):
            for y in range(height):
                pad_line(&planes[z, y, 0], width, across.shape[0] // 2, length, line)
                correlate_line(line, 1, across, pitch, inside + y * pitch)
            for y in range(reach):
                memcpy(rows + y * pitch, inside, pitch * sizeof(float))
                memcpy(last + (y + 1) * pitch, last, pitch * sizeof(float))
            for y in range(height):
                correlate_line(rows + y * pitch, pitch, down, pitch, line)
                memcpy(&target[z, y, 0], line, width * sizeof(float))


cdef inline void raise_to(
    float *highest, const float *first, const float *second, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t x = 0
    cdef vf pair
    while x < count:
        pair = vf_max(vf_load(first + x), vf_load(second + x))
        vf_store(highest + x, vf_max(vf_load(highest + x), pair))
        x += VF_LANES


def round_extremes(const float[:, :, ::1] planes, int width, float sign, float[:, :, ::1] target):
    """Write the greatest value in a circle of an odd width, or with a ``sign`` of -1 the least.

    It goes chord by chord, from the shortest, so that each chord grows from the one before.
    """
    cdef Py_ssize_t z, y, x, rise, half_length, reach = width // 2
    cdef Py_ssize_t n_rows = planes.shape[1], n_columns = planes.shape[2]
    cdef Py_ssize_t pitch = whole_lines(n_columns + 2 * reach), size = n_rows * pitch
    cdef Workspace workspace = Workspace()
    cdef float *padded = workspace.floats(size + 2 * reach)
    cdef float *middle = padded + reach
    cdef float *chords = workspace.floats(size)
    cdef float *highest = workspace.floats(size)
    cdef const float *above
    cdef const float *below
    with nogil:
        for z in range(planes.shape[0]):
            for y in range(n_rows):
                pad_line(&planes[z, y, 0], n_columns, reach, pitch + 2 * reach, padded + y * pitch)
            for x in range(size + 2 * reach):
                padded[x] *= sign
            memcpy(chords, middle, size * sizeof(float))
            memcpy(highest, chords, size * sizeof(float))
            half_length = 0
            for rise in range(reach, -1, -1):
                while 4 * ((half_length + 1) * (half_length + 1) + rise * rise) <= width * width:
                    half_length += 1
                    raise_to(chords, middle - half_length, middle + half_length, size)
                for y in range(n_rows):
                    above = chords + max(y - rise, 0) * pitch
                    below = chords + min(y + rise, n_rows - 1) * pitch
                    raise_to(highest + y * pitch, above, below, pitch)
            for y in range(n_rows):
                for x in range(n_columns):
                    target[z, y, x] = sign * highest[y * pitch + x]


cdef inline Outputs add_pixel(Outputs sums, float weight, const float *values) noexcept nogil:
    cdef int count = (MOST_PLANES + VF_LANES - 1) // VF_LANES
    return add_input(sums, weight, load_outputs(values, count), count)


def weigh_pixels(
    const int[::1] starts,
    const int[::1] pixels,
    const float[::1] weights,
    const float[:, ::1] planes,
    float[:, ::1] sums,
):
    """Multiply a sparse matrix, in compressed rows, by each of up to 12 flat planes."""
    cdef Py_ssize_t row, k, z, count = planes.shape[0], size = count * planes.shape[1]
    cdef Workspace workspace = Workspace()
    cdef float *stacked = workspace.floats(size + 3 * VF_LANES)
    cdef float totals[2][3 * VF_LANES]
    cdef Outputs even, odd
    with nogil:
        memset(stacked + size, 0, 3 * VF_LANES * sizeof(float))
        for k in range(planes.shape[1]):
            for z in range(count):
                stacked[k * count + z] = planes[z, k]
        for row in range(sums.shape[1]):
            even = odd = load_outputs(stacked + size, 3)
            k = starts[row]
            while k + 1 < starts[row + 1]:
                even = add_pixel(even, weights[k], stacked + count * pixels[k])
                odd = add_pixel(odd, weights[k + 1], stacked + count * pixels[k + 1])
                k += 2
            if k < starts[row + 1]:
                even = add_pixel(even, weights[k], stacked + count * pixels[k])
            store_outputs(totals[0], even, 3)
            store_outputs(totals[1], odd, 3)
            for z in range(count):
                sums[z, row] = totals[0][z] + totals[1][z]
