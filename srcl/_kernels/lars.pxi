# Least angle regression for  1/2 w'(G + diag(added))w - c'w + penalty |w|_1.
#
# `value` and `slope` have the layout of a row of ActiveFactor: the atoms' correlations with the
# residual, then the active atoms' weights, negated. Lowering the penalty by t takes t * slope from
# value. One atom enters or leaves at each knot, so a tie is a run of steps of length zero; there
# the lowest atom goes first, which cannot cycle (Murty's rule).

cdef enum Progress:
    MOVING
    FINISHED
    STALLED


cdef struct Event:
    double length
    Py_ssize_t index  # the atom that enters, or the position of the one that leaves; -1 for none
    double sign


@cython.final
cdef class Lars(Workspace):
    cdef ActiveFactor factor
    cdef Py_ssize_t n_atoms, max_steps, n_steps, idle_steps
    cdef bint lasso, positive

    cdef double penalty, final_penalty
    cdef Progress progress
    cdef Event entering
    cdef double pivot
    cdef const double *gram_diagonal
    cdef Py_ssize_t changed  # the atom that enters or leaves at this knot; -1 for none
    cdef double *added
    cdef double *value
    cdef double *slope
    cdef double *signs
    cdef double *rounding  # how far rounding alone can move each correlation
    cdef double *margin  # the same, but infinite for an atom that cannot enter now
    cdef double *weight_margin  # the same for the active weights

    def __init__(
        self, Products products, Py_ssize_t max_steps, bint lasso, bint positive, double noise
    ):
        self.n_atoms = products.n_atoms
        self.gram_diagonal = products.diagonal()
        self.max_steps = max_steps
        self.lasso = lasso
        self.positive = positive
        self.factor = ActiveFactor()
        self.factor.prepare(products, min(self.n_atoms, max_steps) + 1)
        self.factor.noise = noise
        cdef Py_ssize_t stride = self.factor.stride
        self.value = self.doubles(7 * stride)
        self.slope = self.value + stride
        self.signs = self.value + 2 * stride
        self.rounding = self.value + 3 * stride
        self.margin = self.value + 4 * stride
        self.weight_margin = self.value + 5 * stride
        self.added = self.value + 6 * stride

    def solve(
        self, const double[:, ::1] correlations, const double[:, ::1] diagonals,
        const double[::1] penalties, double[:, ::1] out,
    ):
        """Write the end of each row's path into zeros, and return how many paths stalled."""
        cdef Py_ssize_t i, n_stalled = 0
        cdef bint has_diagonals = diagonals is not None
        with nogil:
            for i in range(out.shape[0]):
                self.reset(
                    &correlations[i, 0], &diagonals[i, 0] if has_diagonals else NULL, penalties[i]
                )
                while self.progress == MOVING:
                    self.step()
                self.write_weights(&out[i, 0])
                n_stalled += self.progress == STALLED
        return n_stalled

    def start(self, const double[::1] correlations, const double[::1] diagonal, double penalty):
        """Begin one path, for `trace`, and return the penalty of its first knot."""
        self.reset(&correlations[0], &diagonal[0] if diagonal is not None else NULL, penalty)
        return self.penalty

    def resume(
        self, const Py_ssize_t[::1] active, const double[::1] weights, const double[::1] values,
        double penalty, Py_ssize_t n_steps,
    ):
        """After `start`, go to a knot that another solver reached, with these correlations."""
        cdef Py_ssize_t i, atom
        self.penalty, self.n_steps, self.progress = penalty, n_steps, MOVING
        with nogil:
            memcpy(self.value, &values[0], self.n_atoms * sizeof(double))
            for i in range(active.shape[0]):
                atom = active[i]
                self.pivot = self.factor.propose(atom, self.added[atom])
                if self.pivot == 0:
                    self.progress = STALLED
                    break
                self.value[atom] -= self.added[atom] * weights[atom]
                self.value[self.factor.split + i] = -weights[atom]
                self.entering = Event(0, atom, copysign(1, self.value[atom]))
                self.enter()
                self.spend(i * self.factor.stride)
        self.entering.index = -1

    def trace(self, double[::1] penalties, double[:, ::1] weights, Py_ssize_t[::1] changes=None):
        """Write the next knots into zeros, and return how many there were.

        `changes` gets the atom that enters or leaves at each.
        """
        cdef Py_ssize_t count = 0
        with nogil:
            while count < penalties.shape[0] and self.progress == MOVING:
                self.step()
                penalties[count] = self.penalty
                self.write_weights(&weights[count, 0])
                if changes is not None:
                    changes[count] = self.changed
                count += 1
        return count

    @property
    def active(self):
        return [self.factor.atoms[i] for i in range(self.factor.size)]

    @property
    def moving(self):
        return self.progress == MOVING

    @property
    def stalled(self):
        return self.progress == STALLED

    cdef void reset(self, const double *c, const double *added, double penalty) noexcept nogil:
        cdef Py_ssize_t i, n = self.n_atoms
        cdef double norm, correlation, signal_norm = 0
        fill(self.value, 0, 7 * self.factor.stride)
        memcpy(self.value, c, n * sizeof(double))
        if added != NULL:
            memcpy(self.added, added, n * sizeof(double))
        self.factor.size = self.n_steps = self.idle_steps = 0
        self.penalty = 0
        self.final_penalty = penalty
        self.entering.index = -1
        for i in range(n):
            norm = self.rounding[i] = sqrt(max(self.gram_diagonal[i], 0))
            if norm > 0:
                signal_norm = max(signal_norm, fabs(c[i]) / norm)
        for i in range(n):
            if self.gram_diagonal[i] + self.added[i] > 0:
                self.rounding[i] *= self.factor.noise * signal_norm
                correlation = c[i] if self.positive else fabs(c[i])
                if correlation > self.penalty:
                    self.penalty = correlation
                    self.entering = Event(0, i, copysign(1, c[i]))
            else:
                self.rounding[i] = INFINITY
        fill(self.rounding + n, INFINITY, self.factor.split - n)
        self.reopen_inactive()
        self.progress = MOVING if self.penalty > penalty and self.max_steps > 0 else FINISHED
        self.penalty = max(self.penalty, penalty)
        if self.progress == MOVING:
            self.pivot = self.factor.propose(self.entering.index, self.added[self.entering.index])

    cdef void reopen_inactive(self) noexcept nogil:
        cdef Py_ssize_t i
        memcpy(self.margin, self.rounding, self.factor.split * sizeof(double))
        for i in range(self.factor.size):
            self.margin[self.factor.atoms[i]] = INFINITY

    cdef int step(self) except -1 nogil:
        """Take in the waiting atom, if any, and move to the next knot."""
        if self.entering.index >= 0:
            self.enter()
        cdef double remaining = self.penalty - self.final_penalty
        cdef Event leaving = self.next_exit(remaining)
        self.choose_entry(leaving, remaining)
        cdef bint enters = self.entering.index >= 0
        cdef double length = self.entering.length if enters else leaving.length
        add_row(self.value, self.slope, -length, self.factor.width(self.factor.size))
        self.idle_steps = self.idle_steps + 1 if self.penalty - length == self.penalty else 0
        self.penalty -= length
        self.n_steps += 1
        self.changed = self.entering.index
        if not enters and leaving.index >= 0:
            self.changed = self.factor.atoms[leaving.index]
            self.leave(leaving.index)
        if length == remaining:
            self.penalty = self.final_penalty
            self.progress = FINISHED
        elif self.n_steps >= self.max_steps:
            self.progress = FINISHED
        elif self.idle_steps > 100 + 20 * self.n_atoms:
            self.progress = STALLED
        return self.spend((self.factor.size + self.factor.products.n_features) * self.factor.stride)

    cdef int choose_entry(self, Event leaving, double remaining) except -1 nogil:
        """Find the atom, if any, that enters before `leaving` and is not spanned by the others."""
        cdef Py_ssize_t atom
        while True:
            self.entering = self.next_entry(leaving.length if leaving.length > 0 else remaining)
            atom = self.entering.index
            if leaving.length == 0 and (
                self.entering.length > 0 or atom > self.factor.atoms[leaving.index]
            ):
                atom = self.entering.index = -1
            if atom < 0:
                return 0
            self.pivot = self.factor.propose(atom, self.added[atom])
            if self.pivot > 0:
                return 0
            self.margin[atom] = INFINITY
            self.spend(self.factor.size * self.factor.stride)

    cdef Event next_entry(self, double limit) noexcept nogil:
        # An atom enters before the best so far if its correlation is out of bounds by then, so
        # the vector loop needs no division.
        cdef Event best = Event(limit, -1, 0)
        cdef vd length = vd_set(limit), bound = vd_set(self.penalty - limit), reached
        cdef vd mirror = vd_set(0 if self.positive else -1)
        cdef const double *value = self.value
        cdef const double *slope = self.slope
        cdef const double *margin = self.margin
        cdef Py_ssize_t i = 0, lane, split = self.factor.split
        cdef int outside
        while i < split:
            reached = vd_fnma(length, vd_load(slope + i), vd_load(value + i))
            reached = vd_max(reached, vd_mul(reached, mirror))
            outside = vd_mask_lt(vd_add(bound, vd_load(margin + i)), reached)
            if outside:
                for lane in range(VD_LANES):
                    if outside >> lane & 1:
                        self.consider_entry(i + lane, &best)
                length, bound = vd_set(best.length), vd_set(self.penalty - best.length)
            i += VD_LANES
        return best

    cdef inline void consider_entry(self, Py_ssize_t atom, Event *best) noexcept nogil:
        cdef double reached = self.value[atom] - best.length * self.slope[atom]
        cdef double sign = 1 if self.positive else copysign(1, reached)
        cdef double gap = self.penalty - sign * self.value[atom]
        cdef double closing = 1 - sign * self.slope[atom]
        if closing > 0 and best.length * closing - gap > self.margin[atom]:
            if gap <= self.margin[atom]:
                gap = 0
            if gap < best.length * closing:
                best[0] = Event(gap / closing, atom, sign)

    cdef Event next_exit(self, double limit) noexcept nogil:
        cdef Event best = Event(limit, -1, 0)
        if not self.lasso:
            return best
        cdef const double *value = self.value + self.factor.split
        cdef const double *slope = self.slope + self.factor.split
        cdef double length
        cdef Py_ssize_t i
        for i in range(self.factor.size):
            if self.signs[i] * (value[i] - limit * slope[i]) <= self.weight_margin[i]:
                continue
            length = 0
            if -self.signs[i] * value[i] > self.weight_margin[i]:
                length = value[i] / slope[i]
            if length < best.length or (
                length == 0 and self.factor.atoms[i] < self.factor.atoms[best.index]
            ):
                best = Event(length, i, 0)
        return best

    cdef void enter(self) noexcept nogil:
        cdef Py_ssize_t atom = self.entering.index, position = self.factor.size
        self.signs[position] = self.entering.sign
        self.weight_margin[position] = self.rounding[atom] / self.factor.squared_norms[position]
        self.margin[atom] = INFINITY
        self.factor.accept(atom, self.pivot, self.entering.sign - self.slope[atom], self.slope)

    cdef void leave(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t size = self.factor.size
        close_gap(self.value + self.factor.split, position, size)
        close_gap(self.signs, position, size)
        close_gap(self.weight_margin, position, size)
        self.factor.remove(position, self.slope)
        self.reopen_inactive()

    cdef void write_weights(self, double *out) noexcept nogil:
        cdef Py_ssize_t i
        cdef double weight
        for i in range(self.factor.size):
            weight = -self.value[self.factor.split + i]
            if not self.lasso or not weight * self.signs[i] <= self.weight_margin[i]:
                out[self.factor.atoms[i]] = weight
