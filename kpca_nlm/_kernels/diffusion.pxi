# The two passes of a step of speckle reducing anisotropic diffusion, on (z, y, x) arrays.
# A pixel at the border is its own neighbour, so nothing crosses it.

from cython cimport floating


cdef struct Neighbours:
    # How far the rows above, below, before and behind one row lie from it.
    Py_ssize_t up, down, front, back


cdef inline Neighbours neighbours_of(
    Py_ssize_t z, Py_ssize_t y, const Py_ssize_t *shape
) noexcept nogil:
    cdef Py_ssize_t row = shape[2], sheet = shape[1] * shape[2]
    return Neighbours(
        -row * (y > 0), row * (y + 1 < shape[1]), -sheet * (z > 0), sheet * (z + 1 < shape[0])
    )


cdef inline floating variation_at(
    const floating *at, Py_ssize_t left, Py_ssize_t right, Neighbours rows, bint is_volume,
    floating offset, floating darkest,
) noexcept nogil:
    # Steps from the pixel keep their precision where the values have a large offset.
    cdef floating a = at[left] - at[0], b = at[right] - at[0]
    cdef floating c = at[rows.up] - at[0], d = at[rows.down] - at[0]
    cdef floating total = a + b + c + d, squares = a * a + b * b + c * c + d * d
    cdef floating share = <floating>(1.0 / 6 if is_volume else 0.25)
    if is_volume:
        a, b = at[rows.front] - at[0], at[rows.back] - at[0]
        total, squares = total + a + b, squares + a * a + b * b
    total *= share
    cdef floating mean = max(at[0] + offset + total, darkest)
    return max(squares * share - total * total, <floating>0) / (mean * mean)


def neighbour_variation(
    const floating[:, :, ::1] values, bint is_volume, floating offset, floating darkest,
    floating[:, :, ::1] out,
):
    """Write the squared coefficient of variation of the neighbours of each of values + offset."""
    cdef Py_ssize_t z, y, x, last = values.shape[2] - 1, side = min(last, 1)
    cdef const floating *row
    cdef floating *target
    cdef Neighbours rows
    with nogil:
        for z in range(values.shape[0]):
            for y in range(values.shape[1]):
                row, target = &values[z, y, 0], &out[z, y, 0]
                rows = neighbours_of(z, y, values.shape)
                target[0] = variation_at(row, 0, side, rows, is_volume, offset, darkest)
                target[last] = variation_at(row + last, -side, 0, rows, is_volume, offset, darkest)
                if is_volume:
                    for x in range(1, last):
                        target[x] = variation_at(row + x, -1, 1, rows, True, offset, darkest)
                else:
                    for x in range(1, last):
                        target[x] = variation_at(row + x, -1, 1, rows, False, offset, darkest)


cdef inline floating flow(const floating *at, const floating *ease, Py_ssize_t to) noexcept nogil:
    return (at[to] - at[0]) * (ease[to] + ease[0])


cdef inline floating inflow(
    const floating *at, const floating *ease, Py_ssize_t left, Py_ssize_t right, Neighbours rows
) noexcept nogil:
    cdef floating along = flow(at, ease, left) + flow(at, ease, right)
    return along + (flow(at, ease, rows.up) + flow(at, ease, rows.down))


def diffuse(
    const floating[:, :, ::1] values, floating[:, :, ::1] variation, floating speckle,
    floating rate, floating[:, :, ::1] out,
):
    """Move each value toward its neighbours. The variation becomes the diffusion coefficient."""
    cdef Py_ssize_t z, y, x, last = values.shape[2] - 1, side = min(last, 1)
    cdef floating top = speckle * (1 + speckle), floor = speckle * speckle, half = rate / 2
    cdef floating *ease = &variation[0, 0, 0]
    cdef const floating *row
    cdef floating *target
    cdef Neighbours rows
    with nogil:
        for x in range(values.shape[0] * values.shape[1] * values.shape[2]):
            ease[x] = min(top / (floor + ease[x]), <floating>1)
        for z in range(values.shape[0]):
            for y in range(values.shape[1]):
                row, ease, target = &values[z, y, 0], &variation[z, y, 0], &out[z, y, 0]
                rows = neighbours_of(z, y, values.shape)
                target[0] = row[0] + half * inflow(row, ease, 0, side, rows)
                target[last] = row[last] + half * inflow(row + last, ease + last, -side, 0, rows)
                for x in range(1, last):
                    target[x] = row[x] + half * inflow(row + x, ease + x, -1, 1, rows)
                for x in range(last + 1 if values.shape[0] > 1 else 0):
                    target[x] += half * (
                        flow(row + x, ease + x, rows.front) + flow(row + x, ease + x, rows.back)
                    )
