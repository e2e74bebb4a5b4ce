# Minimises a quadratic model over a set of weights, without letting one change its sign.

cdef enum:
    FEWEST_ENTRANTS = 12  # to try in one round
    ROWS_IN_REGISTERS = 24  # More than this many, read side by side, defeat the prefetcher.

# An entrant must keep this share of its pull once the others have moved. Among alike atoms most
# do not, and would only have to leave again.
cdef double LEAST_PULL_KEPT = 0.4
cdef double SMALLEST_PIVOT = 1e-12  # of its diagonal entry


@cython.final
cdef class OrthantNewton(Workspace):
    cdef GrowingSystem system  # Hessian @ step = -gradient
    cdef Products products
    cdef Py_ssize_t capacity
    cdef Py_ssize_t *atoms  # this and the next two: one for each unknown, oldest first
    cdef double *signs
    cdef double *weights

    cdef int prepare(self, Products products, Py_ssize_t capacity) except -1:
        self.products, self.capacity = products, capacity
        self.system = GrowingSystem()
        self.system.prepare(capacity, SMALLEST_PIVOT)
        self.atoms = self.indices(capacity)
        self.signs = self.doubles(2 * capacity)
        self.weights = self.signs + capacity
        return 0

    cdef void gather(self, const Py_ssize_t *atoms, Py_ssize_t count) noexcept nogil:
        """Write the Gram matrix's share of the Hessian for a strip of new atoms."""
        cdef Py_ssize_t lane, size = self.system.size
        cdef Py_ssize_t[STRIP] lanes
        for lane in range(STRIP):
            lanes[lane] = atoms[lane if lane < count else 0]
        fill(self.system.rest, 0, STRIP)
        self.products.gather(self.system.border, self.atoms, size, lanes)
        self.products.gather(self.system.corner(), atoms, count, lanes)

    cdef int append(
        self, const Py_ssize_t *atoms, const double *weights, Py_ssize_t count
    ) except -1 nogil:
        """Add all the gathered atoms, whose weights are not zero."""
        cdef Py_ssize_t i, size = self.system.size
        self.system.eliminate(count)
        self.system.keep_all(count)
        for i in range(count):
            self.atoms[size + i] = atoms[i]
            self.weights[size + i] = weights[i]
            self.signs[size + i] = copysign(1, weights[i])
        return 0

    cdef Py_ssize_t admit(self, const Py_ssize_t *atoms, Py_ssize_t count) except -1 nogil:
        """Add those of the gathered atoms that lower the model most, at zero, and count them."""
        cdef double[STRIP] signs, least, gains
        cdef vd pull, pivot, zero = vd_set(0)
        cdef Py_ssize_t i, lane, best, size = self.system.size, first = size
        cdef const double *rest = self.system.rest
        cdef const double *pivots = self.system.pivots
        cdef const double *floors = self.system.floors
        for lane in range(STRIP):
            signs[lane] = copysign(1, rest[lane])
            least[lane] = LEAST_PULL_KEPT * fabs(rest[lane]) if lane < count else INFINITY
        self.system.eliminate(count)
        while size < self.capacity:
            for i in range(3):
                lane = i * VD_LANES
                pull = vd_mul(vd_load(&signs[lane]), vd_load(rest + lane))
                pivot = vd_max(vd_load(pivots + lane), vd_load(floors + lane))
                vd_store(
                    &gains[lane],
                    vd_select_lt(
                        vd_load(&least[lane]), pull, vd_mul(vd_div(pull, pivot), pull), zero
                    ),
                )
            best = position_in_strip_of_largest(gains)
            if not 0 < gains[best] < INFINITY:
                break
            self.system.take(best)
            self.atoms[size], self.signs[size], self.weights[size] = atoms[best], signs[best], 0
            least[best] = INFINITY
            size += 1
        self.system.keep_taken()
        return size - first

    cdef int descend(self) except -1 nogil:
        """Move the weights to the model's minimum, removing each that reaches zero on the way."""
        cdef const double *step = self.system.solution
        cdef double *weights = self.weights
        cdef double *signs = self.signs
        cdef double *reduced = self.system.reduced
        cdef Py_ssize_t i, size, blocker
        cdef double length
        while True:
            self.system.solve()
            size, length, blocker = self.system.size, 1, -1
            for i in range(size):
                if signs[i] * (weights[i] + length * step[i]) < 0:
                    length, blocker = min(-weights[i] / step[i], length), i
            for i in range(size):
                weights[i] = signs[i] * max(signs[i] * (weights[i] + length * step[i]), 0)
            if blocker < 0:
                return 0
            weights[blocker] = 0
            for i in range(size):
                reduced[i] *= 1 - length
            for i in range(size - 1, -1, -1):
                if weights[i] == 0 and (i == blocker or signs[i] * step[i] < 0):
                    self.remove(i)
            self.spend(size * size)

    cdef void remove(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t size = self.system.size
        memmove(
            self.atoms + position, self.atoms + position + 1,
            (size - position - 1) * sizeof(Py_ssize_t),
        )
        close_gap(self.signs, position, size)
        close_gap(self.weights, position, size)
        self.system.remove(position)


cdef inline bint worth_another_strip(
    Py_ssize_t n_tried, Py_ssize_t n_entered, Py_ssize_t size, Py_ssize_t n_atoms
) noexcept nogil:
    """Whether to try more of a round's violators, or to pay for a new gradient first."""
    if n_tried < FEWEST_ENTRANTS:
        return True
    return n_tried < 2 * n_entered and n_tried < FEWEST_ENTRANTS + size // 2 + n_atoms // 100


cdef inline void quadratic_gradient(
    double *out, const double *gram, const double *added, const double *correlations,
    Py_ssize_t n_atoms, const Py_ssize_t *atoms, const double *weights, Py_ssize_t size,
) noexcept nogil:
    """out = (G + diag(added))[:, atoms] @ weights - correlations."""
    cdef Py_ssize_t i, j, start = 0, n_first = min(size, ROWS_IN_REGISTERS)
    cdef vd[8] sums
    cdef const double *row
    while start + 8 * VD_LANES <= n_atoms:
        for j in range(8):
            sums[j] = vd_sub(vd_set(0), vd_load(correlations + start + j * VD_LANES))
        for i in range(n_first):
            row = gram + atoms[i] * n_atoms + start
            for j in range(8):
                sums[j] = vd_fma(vd_set(weights[i]), vd_load(row + j * VD_LANES), sums[j])
        for j in range(8):
            vd_store(out + start + j * VD_LANES, sums[j])
        start += 8 * VD_LANES
    for i in range(start, n_atoms):
        out[i] = -correlations[i]
    if n_first:
        add_rows(out + start, gram + start, n_atoms, atoms, weights, n_first, n_atoms - start)
    add_rows(out, gram, n_atoms, atoms + n_first, weights + n_first, size - n_first, n_atoms)
    for i in range(size):
        out[atoms[i]] += added[atoms[i]] * weights[i]
