cdef inline double shrink(double value, double threshold, bint positive) noexcept nogil:
    if positive:
        return max(value - threshold, 0)
    return value - min(max(value, -threshold), threshold)


def prox_sparse_group(
    const double[:, ::1] points,
    const Py_ssize_t[::1] pointers,
    const Py_ssize_t[::1] members,
    const double[::1] group_penalties,
    double l1_penalty,
    bint positive,
    double[:, ::1] out,
):
    """Soft-threshold each entry of each row, then each group's norm."""
    cdef Py_ssize_t row, group, i
    cdef double largest, squares, kept
    cdef double *shrunk
    with nogil:
        for row in range(points.shape[0]):
            shrunk = &out[row, 0]
            for i in range(points.shape[1]):
                shrunk[i] = shrink(points[row, i], l1_penalty, positive)
            for group in range(group_penalties.shape[0]):
                largest = squares = 0
                for i in range(pointers[group], pointers[group + 1]):
                    largest = max(largest, fabs(shrunk[members[i]]))
                if largest == 0:
                    continue
                # Squaring in units of the largest entry can neither overflow nor underflow.
                for i in range(pointers[group], pointers[group + 1]):
                    squares += (shrunk[members[i]] / largest) * (shrunk[members[i]] / largest)
                kept = 1 - group_penalties[group] / largest / sqrt(squares)
                for i in range(pointers[group], pointers[group + 1]):
                    shrunk[members[i]] = shrunk[members[i]] * kept if kept > 0 else 0
