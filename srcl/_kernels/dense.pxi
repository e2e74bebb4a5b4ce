# The vector loops that the solvers spend their time in.

cdef enum:
    LINE = 8  # float64 values in a cache line, which is also the widest vector
    WORK_BETWEEN_CHECKPOINTS = 100_000_000  # multiply-adds: a few hundredths of a second


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + LINE - 1) // LINE * LINE


cdef class Workspace:
    """Owns aligned scratch arrays, and lets Ctrl-C into a long computation."""

    cdef void **newest_block  # which starts with the address of the one before it
    cdef readonly Py_ssize_t work  # multiply-adds so far, roughly
    cdef Py_ssize_t work_at_checkpoint

    def __dealloc__(self):
        cdef void **block
        while self.newest_block != NULL:
            block, self.newest_block = self.newest_block, <void **>self.newest_block[0]
            PyMem_Free(block)

    cdef void *allocate(self, Py_ssize_t n_bytes) except NULL:
        cdef void **block = <void **>PyMem_Malloc(n_bytes + 64)
        if block == NULL:
            raise MemoryError(f"The solver could not allocate {n_bytes:,} bytes.")
        block[0] = self.newest_block
        self.newest_block = block
        return <char *>block + (64 - <size_t>block % 64)

    cdef double *doubles(self, Py_ssize_t count) except NULL:
        return <double *>self.allocate(count * sizeof(double))

    cdef float *floats(self, Py_ssize_t count) except NULL:
        return <float *>self.allocate(count * sizeof(float))

    cdef Py_ssize_t *indices(self, Py_ssize_t count) except NULL:
        return <Py_ssize_t *>self.allocate(count * sizeof(Py_ssize_t))

    @cython.final
    cdef inline int spend(self, Py_ssize_t work) except -1 nogil:
        self.work += work
        if self.work - self.work_at_checkpoint > WORK_BETWEEN_CHECKPOINTS:
            self.work_at_checkpoint = self.work
            with gil:
                checkpoint()
        return 0


cdef inline void fill(double *out, double value, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = value


cdef inline double dot(const double *x, const double *y, Py_ssize_t count) noexcept nogil:
    cdef vd even = vd_set(0), odd = vd_set(0)
    cdef Py_ssize_t i = 0
    while i + 2 * VD_LANES <= count:
        even = vd_fma(vd_load(x + i), vd_load(y + i), even)
        odd = vd_fma(vd_load(x + i + VD_LANES), vd_load(y + i + VD_LANES), odd)
        i += 2 * VD_LANES
    cdef double total = vd_sum(vd_add(even, odd))
    while i < count:
        total += x[i] * y[i]
        i += 1
    return total


cdef void dot_rows(
    double *out, const double *matrix, const Py_ssize_t *chosen, Py_ssize_t count,
    const double *vector, Py_ssize_t width,
) noexcept nogil:
    """out = matrix[chosen] @ vector, or the first rows if chosen is NULL."""
    cdef const double *rows[6]
    cdef vd[6] sums
    cdef vd x
    cdef Py_ssize_t first, i, j, k, whole = width // VD_LANES * VD_LANES
    # Six rows that lie far apart make six long runs through memory, which the prefetcher follows.
    cdef Py_ssize_t apart = (count + 5) // 6
    for first in range(apart):
        for j in range(6):
            i = min(first + j * apart, count - 1)
            rows[j], sums[j] = matrix + width * (chosen[i] if chosen != NULL else i), vd_set(0)
        k = 0
        while k < whole:
            x = vd_load(vector + k)
            for j in range(6):
                sums[j] = vd_fma(x, vd_load(rows[j] + k), sums[j])
            k += VD_LANES
        for j in range(6):
            i = min(first + j * apart, count - 1)
            out[i] = vd_sum(sums[j])
            for k in range(whole, width):
                out[i] += vector[k] * rows[j][k]


cdef inline double largest_product(
    const double *x, const double *y, Py_ssize_t count
) noexcept nogil:
    """max(abs(x y)), or max(abs(x)) if y is NULL."""
    cdef double[VD_LANES] lanes
    cdef vd largest = vd_set(0), other = largest, size
    cdef Py_ssize_t i = 0, lane
    while i + VD_LANES <= count:
        size = vd_abs(vd_load(x + i) if y == NULL else vd_mul(vd_load(x + i), vd_load(y + i)))
        largest, other = other, vd_max(size, largest)
        i += VD_LANES
    vd_store(lanes, vd_max(largest, other))
    for lane in range(1, VD_LANES):
        lanes[0] = max(lanes[0], lanes[lane])
    for lane in range(i, count):
        lanes[0] = max(lanes[0], fabs(x[lane] if y == NULL else x[lane] * y[lane]))
    return lanes[0]


cdef inline Py_ssize_t position_of_largest(const double *values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, best = 0
    cdef double largest = values[0]
    for i in range(1, count):
        if values[i] > largest:
            largest, best = values[i], i
    return best


cdef inline void add_row(
    double *out, const double *row, double factor, Py_ssize_t width
) noexcept nogil:
    cdef vd f = vd_set(factor)
    cdef Py_ssize_t i = 0
    while i + VD_LANES <= width:
        vd_store(out + i, vd_fma(f, vd_load(row + i), vd_load(out + i)))
        i += VD_LANES
    while i < width:
        out[i] += factor * row[i]
        i += 1


cdef inline void add_four_rows(
    double *out, const double **rows, const double *factors, Py_ssize_t width
) noexcept nogil:
    cdef const double *r0 = rows[0]
    cdef const double *r1 = rows[1]
    cdef const double *r2 = rows[2]
    cdef const double *r3 = rows[3]
    cdef vd f0 = vd_set(factors[0]), f1 = vd_set(factors[1])
    cdef vd f2 = vd_set(factors[2]), f3 = vd_set(factors[3])
    cdef vd total
    cdef Py_ssize_t i = 0
    while i + VD_LANES <= width:
        total = vd_fma(f0, vd_load(r0 + i), vd_load(out + i))
        total = vd_fma(f1, vd_load(r1 + i), total)
        total = vd_fma(f2, vd_load(r2 + i), total)
        vd_store(out + i, vd_fma(f3, vd_load(r3 + i), total))
        i += VD_LANES
    while i < width:
        out[i] += factors[0] * r0[i] + factors[1] * r1[i] + factors[2] * r2[i] + factors[3] * r3[i]
        i += 1


cdef inline void add_rows(
    double *out,
    const double *matrix,
    Py_ssize_t stride,
    const Py_ssize_t *chosen,
    const double *factors,
    Py_ssize_t count,
    Py_ssize_t width,
) noexcept nogil:
    """out += factors @ matrix[chosen, :width], or the first rows if chosen is NULL."""
    cdef const double *rows[4]
    cdef Py_ssize_t i = 0, j
    while i + 4 <= count:
        for j in range(4):
            rows[j] = matrix + stride * (chosen[i + j] if chosen != NULL else i + j)
        add_four_rows(out, rows, factors + i, width)
        i += 4
    for j in range(i, count):
        add_row(out, matrix + stride * (chosen[j] if chosen != NULL else j), factors[j], width)


cdef inline void rotate(
    double *kept, const double *row, double *carry, double cosine, double sine, Py_ssize_t width
) noexcept nogil:
    """A Givens rotation: kept = cosine row - sine carry, and carry = cosine carry + sine row.

    The width is a whole number of vectors, and kept may be row.
    """
    cdef vd c = vd_set(cosine), s = vd_set(sine), x, y
    cdef Py_ssize_t i = 0
    while i < width:
        x = vd_load(row + i)
        y = vd_load(carry + i)
        vd_store(kept + i, vd_fnma(s, y, vd_mul(c, x)))
        vd_store(carry + i, vd_fma(s, x, vd_mul(c, y)))
        i += VD_LANES
