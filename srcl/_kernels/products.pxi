# The atoms' inner products, for solvers that work with or without the whole Gram matrix.


@cython.final
cdef class Products(Workspace):
    """Read from the Gram `matrix`, or worked out from the `atoms` if that is None.

    Threads may share it.
    """

    cdef object owner  # of the memory that one of the next two points to
    cdef const double *matrix
    cdef const double *atoms
    cdef Py_ssize_t n_atoms, n_features
    cdef double *squares

    def __init__(self, const double[:, ::1] matrix, const double[:, ::1] atoms=None):
        if matrix is not None:
            self.owner, self.matrix, self.n_atoms = matrix.base, &matrix[0, 0], matrix.shape[0]
        else:
            self.owner, self.atoms, self.n_atoms = atoms.base, &atoms[0, 0], atoms.shape[0]
            self.n_features = atoms.shape[1]

    cdef const double *diagonal(self) except NULL:
        """It may take a pass over the atoms, so it is made when first needed."""
        cdef Py_ssize_t i
        if self.squares == NULL:
            self.squares = self.doubles(self.n_atoms)
            for i in range(self.n_atoms):
                self.squares[i] = self.square(i)
        return self.squares

    cdef inline double square(self, Py_ssize_t atom) noexcept nogil:
        if self.matrix != NULL:
            return self.matrix[atom * (self.n_atoms + 1)]
        return dot(self.atom(atom), self.atom(atom), self.n_features)

    cdef inline const double *atom(self, Py_ssize_t index) noexcept nogil:
        return self.atoms + index * self.n_features

    cdef inline void correlate(
        self, double *out, const double *vector, const Py_ssize_t *chosen, Py_ssize_t count
    ) noexcept nogil:
        dot_rows(out, self.atoms, chosen, count, vector, self.n_features)

    cdef inline const double *row(self, Py_ssize_t atom, double *spare) noexcept nogil:
        """Return one atom's products with all, which may have been written to `spare`."""
        if self.matrix != NULL:
            return self.matrix + atom * self.n_atoms
        self.correlate(spare, self.atom(atom), NULL, self.n_atoms)
        return spare

    cdef inline void gather(
        self, double *out, const Py_ssize_t *rows, Py_ssize_t n_rows, const Py_ssize_t *columns
    ) noexcept nogil:
        """Write the products of each of `rows` with a strip of `columns`."""
        cdef Py_ssize_t i
        if self.matrix != NULL:
            gather_strips(out, self.matrix, self.n_atoms, rows, n_rows, columns)
        else:
            for i in range(n_rows):
                self.correlate(out + i * STRIP, self.atom(rows[i]), columns, STRIP)


def correlate(const double[:, ::1] signals, const double[:, ::1] atoms, double[:, ::1] out):
    """out = signals @ atoms.T, for so few signals that limiting BLAS's threads would cost more."""
    cdef Py_ssize_t i, count, first = 0, n_atoms = atoms.shape[0], width = atoms.shape[1]
    # Several signals take the atoms in parts that stay in the cache.
    cdef Py_ssize_t part = n_atoms if signals.shape[0] == 1 else 6 * (4096 // width + 1)
    with nogil:
        while first < n_atoms:
            count = min(part, n_atoms - first)
            for i in range(signals.shape[0]):
                dot_rows(&out[i, first], &atoms[first, 0], NULL, count, &signals[i, 0], width)
            first += count


def norm(const double[::1] values):
    """The Euclidean length, without BLAS. It is NaN or infinite if any value is."""
    cdef Py_ssize_t i, k, whole = values.shape[0] // (8 * VD_LANES) * 8 * VD_LANES
    cdef const double *first = &values[0]
    cdef vd[8] sums
    cdef vd x
    cdef double total
    with nogil:
        for k in range(8):
            sums[k] = vd_set(0)
        for i in range(whole // (8 * VD_LANES)):
            for k in range(8):
                x = vd_load(first + (8 * i + k) * VD_LANES)
                sums[k] = vd_fma(x, x, sums[k])
        total = dot(first + whole, first + whole, values.shape[0] - whole)
        for k in range(8):
            total += vd_sum(sums[k])
    return sqrt(total)
