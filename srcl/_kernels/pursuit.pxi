# Orthogonal matching pursuit with a growing Cholesky factor (Rubinstein et al., 2008).
#
# With L L' = G[chosen, chosen], the table holds inverse(L) G[chosen, :]. An atom's column is its
# next row of L, and one pass gives the table's next row, the new correlations and the largest of
# them. The table is stored a strip of atoms at a time, so that this pass reads it in order.


@cython.final
cdef class Pursuit(Workspace):
    cdef Products products
    cdef Py_ssize_t n_steps, n_strips, size
    cdef double noise  # the relative rounding error of the products
    cdef double *table
    cdef double *value  # the atoms' correlations with the residual
    cdef double *spare
    cdef double *weights  # at first the signal's coordinates in an orthonormal basis
    cdef double *reciprocals  # of L's diagonal
    cdef Py_ssize_t *atoms

    def __init__(self, Products products, Py_ssize_t n_steps, double noise):
        self.products, self.n_steps, self.noise = products, n_steps, noise
        self.n_strips = (products.n_atoms + STRIP - 1) // STRIP
        self.table = self.doubles(n_steps * self.n_strips * STRIP)
        self.value = self.doubles(self.n_strips * STRIP)
        self.spare = self.doubles(self.n_strips * STRIP)
        self.weights = self.doubles(2 * n_steps)
        self.reciprocals = self.weights + n_steps
        self.atoms = self.indices(n_steps)
        fill(self.spare, 0, self.n_strips * STRIP)

    def solve(self, const double[:, ::1] correlations, double[:, ::1] out):
        """Write each row's code into zeros."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(out.shape[0]):
                self.choose_atoms(&correlations[i, 0])
                self.write_weights(&out[i, 0])

    cdef inline double *column(self, Py_ssize_t atom) noexcept nogil:
        """Its entries lie a strip apart."""
        return self.table + <size_t>atom // STRIP * self.n_steps * STRIP + <size_t>atom % STRIP

    cdef int choose_atoms(self, const double *correlations) except -1 nogil:
        """Stop early once the residual is all rounding, or the best atom is spanned by the rest."""
        cdef Py_ssize_t i, n = self.products.n_atoms
        cdef const double *column
        cdef double pivot, square
        memcpy(self.value, correlations, n * sizeof(double))
        fill(self.value + n, 0, self.n_strips * STRIP - n)
        cdef Py_ssize_t atom = self.most_correlated()
        cdef double least = self.noise * fabs(self.value[atom])
        self.size = 0
        while fabs(self.value[atom]) > least:
            column = self.column(atom)
            pivot = square = self.products.square(atom)
            for i in range(self.size):
                pivot -= column[i * STRIP] * column[i * STRIP]
            if not pivot > (self.size + 1) * self.noise * square:
                break
            self.atoms[self.size] = atom
            self.reciprocals[self.size] = 1 / sqrt(pivot)
            self.weights[self.size] = self.value[atom] * self.reciprocals[self.size]
            self.size += 1
            if self.size == self.n_steps:
                break
            atom = self.add_last_atom()
            self.spend((self.size + self.products.n_features + 4) * n)
        return 0

    cdef Py_ssize_t most_correlated(self) noexcept nogil:
        cdef Peak peak = no_peak()
        cdef Py_ssize_t strip
        for strip in range(self.n_strips):
            peak = higher_peak(peak, strip_load(self.value + strip * STRIP), strip)
        return position_of_peak(peak, self.value)

    cdef Py_ssize_t add_last_atom(self) noexcept nogil:
        """Write its row of the table, take it from the correlations, and return the next atom."""
        cdef Py_ssize_t i, strip, last = self.size - 1, atom = self.atoms[last]
        cdef Py_ssize_t n = self.products.n_atoms, n_strips = self.n_strips
        cdef Py_ssize_t whole = n // STRIP * STRIP, step = self.n_steps * STRIP
        cdef const double *column = self.column(atom)
        cdef const double *row = self.products.row(atom, self.spare)
        cdef double *spare = self.spare
        cdef double *table = self.table
        cdef double *value = self.value
        cdef double reciprocal = self.reciprocals[last], weight = self.weights[last]
        cdef Peak peak = no_peak()
        cdef Strip x
        for i in range(whole, n):  # The matrix has no room to read a last, short strip from.
            spare[i] = row[i]
        for strip in range(n_strips):
            x = strip_load((row if strip * STRIP < whole else spare) + strip * STRIP)
            for i in range(last):
                x = strip_less(x, column[i * STRIP], strip_load(table + i * STRIP))
            x = strip_times(reciprocal, x)
            strip_store(table + last * STRIP, x)
            x = strip_less(strip_load(value + strip * STRIP), weight, x)
            strip_store(value + strip * STRIP, x)
            peak = higher_peak(peak, x, strip)
            table += step
        return position_of_peak(peak, value)

    cdef void write_weights(self, double *out) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef const double *column
        cdef double weight
        for i in range(self.size - 1, -1, -1):
            weight = out[self.atoms[i]] = self.weights[i] * self.reciprocals[i]
            column = self.column(self.atoms[i])
            for j in range(i):
                self.weights[j] -= weight * column[j * STRIP]


cdef struct Peak:
    vd height  # the largest magnitude that each lane has seen
    vd strip  # and the first strip that had it


cdef inline Peak no_peak() noexcept nogil:
    cdef Peak peak
    peak.height = peak.strip = vd_set(0)
    return peak


cdef inline Peak higher_peak(Peak peak, Strip x, Py_ssize_t strip) noexcept nogil:
    cdef vd height = vd_max(vd_max(vd_abs(x.a), vd_abs(x.b)), vd_abs(x.c))
    peak.strip = vd_select_lt(peak.height, height, vd_set(<double>strip), peak.strip)
    peak.height = vd_max(height, peak.height)
    return peak


cdef inline Py_ssize_t position_of_peak(Peak peak, const double *values) noexcept nogil:
    """The first, if several tie."""
    cdef double[STRIP] lanes
    cdef Py_ssize_t lane
    vd_store(lanes, peak.height)
    cdef double height = lanes[0], first = INFINITY
    for lane in range(1, VD_LANES):
        height = max(height, lanes[lane])
    vd_store(lanes, vd_select_lt(peak.height, vd_set(height), vd_set(INFINITY), peak.strip))
    for lane in range(VD_LANES):
        first = min(first, lanes[lane])
    values += <Py_ssize_t>first * STRIP
    for lane in range(3):
        vd_store(&lanes[lane * VD_LANES], vd_abs(vd_load(values + lane * VD_LANES)))
    return <Py_ssize_t>first * STRIP + position_in_strip_of_largest(lanes)
