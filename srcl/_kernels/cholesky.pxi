# The Cholesky factor of the active atoms' Gram matrix, kept in the form that LARS reads.
#
# With L L' = G[active, active] + diag(added), row i of the table is row i of
#
#     [ inverse(L) G[active, :]  |  inverse(L) ]
#       one column per atom         one column per active atom, in order of entry
#
# The column of an atom is then its next row of L, and a step needs no triangular solve: it is one
# pass over rows that lie together in the cache.


@cython.final
cdef class ActiveFactor(Workspace):
    cdef Products products
    cdef Py_ssize_t n_atoms, size, capacity
    cdef Py_ssize_t split  # the column where inverse(L) starts
    cdef Py_ssize_t stride
    cdef double noise  # the relative rounding error of the Gram matrix
    cdef double *table
    cdef double *column
    cdef double *carry
    cdef double *squared_norms  # of the active atoms, with their added diagonal
    cdef double *solved_signs  # inverse(L) signs
    cdef Py_ssize_t *atoms

    cdef int prepare(self, Products products, Py_ssize_t capacity) except -1:
        self.products = products
        self.n_atoms = products.n_atoms
        self.capacity = capacity
        self.split = padded(self.n_atoms)
        # An odd number of lines keeps the rows of one column in different cache sets.
        self.stride = (self.split + padded(capacity)) | LINE
        self.table = self.doubles(capacity * self.stride)
        self.column = self.doubles(capacity)
        self.carry = self.doubles(self.stride)
        self.squared_norms = self.doubles(capacity)
        self.solved_signs = self.doubles(capacity)
        self.atoms = self.indices(capacity)
        return 0

    cdef inline double *row(self, Py_ssize_t i) noexcept nogil:
        return self.table + i * self.stride

    cdef inline Py_ssize_t width(self, Py_ssize_t n_rows) noexcept nogil:
        return self.split + padded(n_rows)

    cdef void combine(self, double *out, const double *factors) noexcept nogil:
        """out += factors @ table."""
        cdef Py_ssize_t i, block, count, n_blocks = (self.size + 3) // 4
        for i in range(n_blocks):
            # Going back and forth starts each pass on the rows that the last one left in L1.
            block = 4 * (i if self.size & 1 else n_blocks - 1 - i)
            count = min(4, self.size - block)
            add_rows(
                out, self.row(block), self.stride, NULL, factors + block, count,
                self.width(block + count),
            )

    cdef double propose(self, Py_ssize_t atom, double added) noexcept nogil:
        """Work out the atom's row, unscaled, and return its pivot: 0 if the others span it."""
        cdef Py_ssize_t i, size = self.size
        cdef double *row = self.row(size)
        cdef double *inverse = row + self.split
        for i in range(size):
            self.column[i] = -self.table[i * self.stride + atom]
        memmove(row, self.products.row(atom, row), self.n_atoms * sizeof(double))
        fill(row + self.n_atoms, 0, self.stride - self.n_atoms)
        row[atom] += added
        self.squared_norms[size] = row[atom]
        self.combine(row, self.column)
        inverse[size] = 1
        # The pivot is a difference of terms this large, so below their rounding it means nothing.
        for i in range(size + 1):
            self.carry[i] = inverse[i] * self.squared_norms[i]
        if not row[atom] > self.noise * dot(self.carry, inverse, size + 1):
            return 0
        return sqrt(row[atom])

    cdef void accept(
        self, Py_ssize_t atom, double pivot, double shortfall, double *slope
    ) noexcept nogil:
        """Keep the proposed row. Its atom's slope is `shortfall` short of its sign."""
        cdef double *row = self.row(self.size)
        cdef vd scale = vd_set(1 / pivot), solved = vd_set(shortfall / pivot), scaled
        cdef Py_ssize_t i = 0, width = self.width(self.size + 1)
        while i < width:
            scaled = vd_mul(vd_load(row + i), scale)
            vd_store(row + i, scaled)
            vd_store(slope + i, vd_fma(solved, scaled, vd_load(slope + i)))
            i += VD_LANES
        self.solved_signs[self.size] = shortfall / pivot
        self.atoms[self.size] = atom
        self.size += 1

    cdef void remove(self, Py_ssize_t position, double *slope) noexcept nogil:
        """Rotate all that depends on one atom into a single row, and discard that row."""
        cdef Py_ssize_t i, target = self.split + position
        cdef double entry, length, cosine, sine
        cdef double carried = self.row(position)[target]
        cdef double carried_sign = self.solved_signs[position]
        cdef double squared_norm = self.squared_norms[position]
        memcpy(self.carry, self.row(position), self.width(self.size) * sizeof(double))
        for i in range(position + 1, self.size):
            entry = self.row(i)[target]
            length = sqrt(carried * carried + entry * entry)
            cosine, sine = carried / length, entry / length
            carried = length
            rotate(self.row(i - 1), self.row(i), self.carry, cosine, sine, self.width(i + 1))
            close_gap(self.row(i - 1) + self.split, position, i + 1)
            self.solved_signs[i - 1] = cosine * self.solved_signs[i] - sine * carried_sign
            carried_sign = cosine * carried_sign + sine * self.solved_signs[i]
            self.atoms[i - 1] = self.atoms[i]
        close_gap(self.squared_norms, position, self.size)
        self.size -= 1
        if carried * carried * squared_norm < 1e4:
            add_row(slope, self.carry, -carried_sign, self.width(self.size + 1))
            close_gap(slope + self.split, position, self.size + 1)
        else:  # The atom was nearly spanned, so subtracting its huge share would lose the rest.
            fill(slope, 0, self.stride)
            self.combine(slope, self.solved_signs)


cdef inline void close_gap(double *values, Py_ssize_t position, Py_ssize_t count) noexcept nogil:
    memmove(values + position, values + position + 1, (count - position - 1) * sizeof(double))
    values[count - 1] = 0
