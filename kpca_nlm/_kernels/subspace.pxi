# The leading components of a symmetric matrix A that changes a little at a time.
#
# The rows of F are kept so that F'F is near A, orthogonal, and longest first. `improve` is one step
# of subspace iteration. With Q the old rows, F'F becomes Nystrom's A Q' inverse(Q A Q') Q A, and a
# sweep of Jacobi's rotations then turns the rows toward A's eigenvectors.

from libc.math cimport copysign, fabs, sqrt

from srcl._runtime.simd cimport vf_sum

# A row that keeps less than this share of its pivot is spanned by the others, to rounding.
cdef float LEAST_PIVOT_SHARE = 1e-5
# Raising every eigenvalue by this share of the largest keeps rounding from being magnified.
cdef float SHIFT_SHARE = 1e-6


cdef struct Subspace:
    Py_ssize_t n_rows, stride  # The stride is a whole number of runs.
    float *rows
    float *tests  # Q
    float *squares  # each row's squared length
    float shift  # what was added to A's eigenvalues, and so to those


cdef inline float row_product(const float *x, const float *y, Py_ssize_t width) noexcept nogil:
    cdef vf a = vf_set(0), b = a, c = a
    cdef Py_ssize_t i = 0
    while i < width:
        a = vf_fma(vf_load(x + i), vf_load(y + i), a)
        b = vf_fma(vf_load(x + i + VF_LANES), vf_load(y + i + VF_LANES), b)
        c = vf_fma(vf_load(x + i + 2 * VF_LANES), vf_load(y + i + 2 * VF_LANES), c)
        i += PIXEL_RUN
    return vf_sum(vf_add(vf_add(a, b), c))


cdef inline void combine_rows(
    float *out, float factor, const float *x, float other, const float *y, Py_ssize_t width
) noexcept nogil:
    """out = factor x + other y."""
    cdef Py_ssize_t i = 0
    cdef vf part
    while i < width:
        part = vf_mul(vf_set(factor), vf_load(x + i))
        vf_store(out + i, vf_fma(vf_set(other), vf_load(y + i), part))
        i += VF_LANES


cdef inline void centre_row(
    float *row, const float *present, float n_present, Py_ssize_t width
) noexcept nogil:
    """Take away the mean of the entries that are present, and set the others to zero."""
    cdef vf mean = vf_set(row_product(row, present, width) / n_present)
    cdef Py_ssize_t i = 0
    while i < width:
        vf_store(row + i, vf_mul(vf_sub(vf_load(row + i), mean), vf_load(present + i)))
        i += VF_LANES


cdef void improve(Subspace *space, Runs matrix, const float *present) noexcept nogil:
    """A is the matrix among the entries that are present, less its rows' and columns' means."""
    cdef Py_ssize_t i, width = space.stride
    cdef float n_present = row_product(present, present, width), square
    cdef float *row
    for i in range(space.n_rows):
        row = space.rows + i * width
        centre_row(row, present, n_present, width)
        square = row_product(row, row, width)
        combine_rows(space.tests + i * width, 1 / sqrt(square) if square else 0, row, 0, row, width)
    for i in range(width // PIXEL_RUN):
        multiply_runs(space.tests, space.n_rows, width, matrix, space.rows + i * PIXEL_RUN, width)
        matrix.first += PIXEL_RUN
    factor_products(space, present, n_present)
    rotate_rows(space)


cdef void factor_products(Subspace *space, const float *present, float n_present) noexcept nogil:
    """Turn the rows Q A into inverse(L) Q A, where L L' = Q A Q'."""
    cdef Py_ssize_t i, j, width = space.stride
    cdef float *row
    cdef const float *test
    cdef float pivot, least, scale, shift = 0
    for i in range(space.n_rows):
        centre_row(space.rows + i * width, present, n_present, width)
        shift = max(shift, row_product(space.tests + i * width, space.rows + i * width, width))
    shift = space.shift = shift * SHIFT_SHARE + <float>1e-30
    for i in range(space.n_rows):
        row, test = space.rows + i * width, space.tests + i * width
        combine_rows(row, 1, row, shift, test, width)
        least = LEAST_PIVOT_SHARE * row_product(test, row, width)
        for j in range(i):
            space.squares[i + j] = row_product(test, space.rows + j * width, width)
        for j in range(i):
            combine_rows(row, 1, row, -space.squares[i + j], space.rows + j * width, width)
        pivot = row_product(test, row, width)
        scale = 1 / sqrt(pivot) if pivot > least > 0 else 0
        combine_rows(row, scale, row, 0, row, width)
        space.squares[i] = row_product(row, row, width)


cdef void rotate_rows(Subspace *space) noexcept nogil:
    """Make each pair of rows orthogonal in turn, with the longer one first."""
    cdef Py_ssize_t i, j, k, width = space.stride
    cdef float *squares = space.squares
    cdef float *first
    cdef float *second
    cdef double product, half_gap, radius, larger
    cdef vf cosine, sine, x, y
    for i in range(space.n_rows):
        for j in range(i + 1, space.n_rows):
            first, second = space.rows + i * width, space.rows + j * width
            product, half_gap = row_product(first, second, width), (squares[i] - squares[j]) / 2
            if half_gap >= 0 and product * product <= 1e-6 * squares[i] * squares[j]:
                continue
            radius = sqrt(half_gap * half_gap + product * product)
            larger = sqrt(0.5 + fabs(half_gap) / (2 * radius))
            cosine, sine = vf_set(<float>larger), vf_set(<float>(product / (2 * radius * larger)))
            if half_gap < 0:
                cosine, sine = sine, cosine
            squares[i], squares[j] = (
                <float>(squares[j] + half_gap + radius), <float>(squares[j] + half_gap - radius)
            )
            k = 0
            while k < width:
                x, y = vf_load(first + k), vf_load(second + k)
                vf_store(first + k, vf_fma(sine, y, vf_mul(cosine, x)))
                vf_store(second + k, vf_fnma(sine, x, vf_mul(cosine, y)))
                k += VF_LANES
