# Minimises a quadratic model over the weights that are not zero, without letting one change sign.


@cython.final
cdef class OrthantNewton(Workspace):
    cdef Py_ssize_t size, stride
    cdef double *matrix  # the upper triangle of the Hessian, then of its Cholesky factor R
    cdef double *column
    cdef double *carry
    cdef double *reciprocals  # of R's diagonal; 0 marks a weight that is held at zero
    cdef double *direction

    cdef int prepare(self, Py_ssize_t capacity) except -1:
        cdef Py_ssize_t stride = padded(capacity + 1) | LINE
        self.matrix = self.doubles(capacity * stride)
        self.column = self.doubles(4 * stride)
        self.carry = self.column + stride
        self.reciprocals = self.column + 2 * stride
        self.direction = self.column + 3 * stride
        return 0

    cdef void resize(self, Py_ssize_t size) noexcept nogil:
        self.size = size
        self.stride = padded(size + 1) | LINE

    cdef inline double *row(self, Py_ssize_t i) noexcept nogil:
        return self.matrix + i * self.stride

    cdef inline double *blank_row(self, Py_ssize_t i, double gradient) noexcept nogil:
        """A row for the caller to fill from its diagonal on. The right-hand side rides along."""
        cdef double *row = self.row(i)
        fill(row + i // LINE * LINE, 0, LINE)
        fill(row + self.size // LINE * LINE, 0, LINE)
        row[self.size] = -gradient
        return row

    cdef int factorise(self) except -1 nogil:
        cdef Py_ssize_t i, j, first, end = padded(self.size + 1)
        cdef double *row
        cdef double floor, scale
        for i in range(self.size):
            row = self.row(i)
            first = i // VD_LANES * VD_LANES
            # Where atoms are dependent this sends the step along the null space to the next zero.
            floor = 1e-12 * row[i]
            row[i] += floor
            for j in range(i):
                self.column[j] = -self.matrix[j * self.stride + i]
            add_rows(
                row + first, self.matrix + first, self.stride, NULL, self.column, i, end - first
            )
            scale = 1 / sqrt(max(row[i], floor))
            row[i] = max(row[i], floor)
            for j in range(first, end):
                row[j] *= scale
            fill(row + first, 0, i - first)
            self.reciprocals[i] = scale
            self.spend(i * (end - first))
        return 0

    cdef int descend(self, double *weights) except -1 nogil:
        """Move the weights to the model's minimum, holding each that reaches zero on the way."""
        cdef Py_ssize_t i, blocker
        cdef double length
        while True:
            self.back_substitute()
            length, blocker = 1, -1
            for i in range(self.size):
                if -self.direction[i] * copysign(length, weights[i]) > fabs(weights[i]):
                    length, blocker = -weights[i] / self.direction[i], i
            for i in range(self.size):
                weights[i] = copysign(
                    max(fabs(weights[i]) + self.direction[i] * copysign(length, weights[i]), 0),
                    weights[i],
                )
            if blocker < 0:
                return 0
            weights[blocker] = 0
            for i in range(self.size):
                self.row(i)[self.size] *= 1 - length
            self.hold(blocker)
            self.spend(self.size * self.size)

    cdef void back_substitute(self) noexcept nogil:
        cdef Py_ssize_t i, j, first, size = self.size, last = self.size
        cdef double *x = self.direction
        cdef double *row
        cdef double total
        cdef double[LINE] partial
        # A line of rows at a time, so that the long dot products do not wait for one another.
        while last > 0:
            first = (last - 1) // LINE * LINE
            for i in range(first, last):
                row = self.row(i)
                partial[i - first] = row[size] - dot(row + last, x + last, size - last)
            for i in range(last - 1, first - 1, -1):
                total = x[i] = partial[i - first] * self.reciprocals[i]
                for j in range(first, i):
                    partial[j - first] -= self.row(j)[i] * total
            last = first

    cdef void hold(self, Py_ssize_t position) noexcept nogil:
        """Take one weight out of the model, by rotating its row into those below it."""
        cdef Py_ssize_t i, first = position // LINE * LINE, end = padded(self.size + 1)
        cdef double *row
        cdef double scale
        memcpy(self.carry + first, self.row(position) + first, (end - first) * sizeof(double))
        self.reciprocals[position] = 0
        for i in range(position + 1, self.size):
            if self.reciprocals[i] == 0:
                continue
            row = self.row(i)
            first = i // VD_LANES * VD_LANES
            scale = self.reciprocals[i] = 1 / sqrt(row[i] * row[i] + self.carry[i] * self.carry[i])
            rotate(
                row + first, row + first, self.carry + first, row[i] * scale,
                -self.carry[i] * scale, end - first,
            )
