# The sparse group lasso,  1/2 w'(G + diag(added))w - c'w + l1 |w|_1 + sum_k penalty_k |w_k|.
#
# Each round opens the groups that most violate the optimality conditions with exact descent steps,
# and takes a Newton step on the support, which other atoms of the open groups may join. Unlike a
# first-order method's, the number of rounds hardly grows as the atoms grow alike.
#
# The Hessian changes only through the groups' norms and directions, so its factor is kept from
# round to round until a group has moved too far.

cdef enum:
    LINE_SEARCH_HALVINGS = 30

cdef double MOST_DRIFT = 0.25  # how far a group may move on one factor, relative to its norm
cdef double SLOWEST_RATE = 0.1  # an old factor must cut the residual to this share in a round
cdef double POLISH = 0.01  # rounds on an old factor are cheap: go on to this share of the tolerance


@cython.final
cdef class GroupSolver(Workspace):
    cdef const double[:, ::1] gram_view
    cdef const Py_ssize_t[::1] pointers, members, group_of
    cdef const double[::1] group_weights
    cdef const double *gram
    cdef OrthantNewton newton
    cdef Py_ssize_t n_atoms, n_groups, size
    cdef bint positive
    cdef bint factored  # whether `newton` holds the support, with a Hessian that still serves
    cdef bint exact  # whether the gradient is free of the rounding errors that updates gather
    cdef double l1_penalty, drift
    cdef const double *correlations
    cdef const double *added
    cdef double *weights
    cdef double *zeros  # this and the next three: one value per atom
    cdef double *gradient  # of the quadratic part
    cdef double *next_gradient
    cdef double *pulls
    cdef Py_ssize_t *support  # the atoms with non-zero weights, oldest first
    cdef Py_ssize_t *support_groups  # this and the next four: one for each of them
    cdef Py_ssize_t *chosen
    cdef double *packed
    cdef double *slopes  # the gradient of the whole objective
    cdef double *move
    cdef double *penalties  # this and the rest: one value per group
    cdef double *norms
    cdef double *stiffness  # penalty / norm: the curvature across the group's direction
    cdef double *excess  # how far a zero group is from optimal
    cdef double *along  # move @ weights
    cdef double *squares  # move @ move
    cdef double *moved  # the length of the move, over the norm
    cdef double *couplings  # a strip for each, zero between uses

    def __init__(
        self, const double[:, ::1] gram, const Py_ssize_t[::1] pointers,
        const Py_ssize_t[::1] members, const Py_ssize_t[::1] group_of,
        const double[::1] group_weights, bint positive,
    ):
        self.gram_view = gram
        self.gram = &gram[0, 0]
        self.pointers, self.members, self.group_of = pointers, members, group_of
        self.group_weights = group_weights
        self.positive = positive
        self.n_atoms, self.n_groups = gram.shape[0], group_weights.shape[0]
        cdef Py_ssize_t atoms = padded(self.n_atoms + STRIP), groups = padded(self.n_groups)
        self.newton = OrthantNewton()
        self.newton.prepare(Products(gram), self.n_atoms)
        self.support = self.indices(3 * atoms + groups)
        self.support_groups = self.support + atoms
        self.chosen = self.support + 2 * atoms
        self.zeros = self.doubles(7 * atoms + (7 + STRIP) * groups)
        fill(self.zeros, 0, 7 * atoms + (7 + STRIP) * groups)
        self.gradient = self.zeros + atoms
        self.next_gradient = self.zeros + 2 * atoms
        self.pulls = self.zeros + 3 * atoms
        self.packed = self.zeros + 4 * atoms
        self.slopes = self.zeros + 5 * atoms
        self.move = self.zeros + 6 * atoms
        self.penalties = self.zeros + 7 * atoms
        self.norms = self.penalties + groups
        self.stiffness = self.penalties + 2 * groups
        self.excess = self.penalties + 3 * groups
        self.along = self.penalties + 4 * groups
        self.squares = self.penalties + 5 * groups
        self.moved = self.penalties + 6 * groups
        self.couplings = self.penalties + 7 * groups

    def solve(
        self, const double[:, ::1] correlations, const double[:, ::1] diagonals,
        const double[::1] l1_penalties, const double[::1] group_penalties,
        const double[::1] tolerances, Py_ssize_t max_rounds, double[:, ::1] weights,
        double[::1] residuals,
    ):
        """Improve each row of weights in place until its KKT residual is within its tolerance."""
        cdef Py_ssize_t i, j
        cdef bint has_diagonals = diagonals is not None
        with nogil:
            for i in range(weights.shape[0]):
                self.correlations = &correlations[i, 0]
                self.weights = &weights[i, 0]
                self.l1_penalty = l1_penalties[i]
                self.added = &diagonals[i, 0] if has_diagonals else self.zeros
                for j in range(self.n_groups):
                    self.penalties[j] = group_penalties[i] * self.group_weights[j]
                self.minimise(tolerances[i], max_rounds, &residuals[i])

    @property
    def total_work(self):
        return self.work + self.newton.work + self.newton.system.work

    cdef int minimise(
        self, double tolerance, Py_ssize_t max_rounds, double *residual
    ) except -1 nogil:
        cdef Py_ssize_t atom, size_before = -1, n_rounds = 0
        cdef double before = INFINITY
        self.size = 0
        for atom in range(self.n_atoms):
            if self.weights[atom] != 0:
                self.support[self.size] = atom
                self.size += 1
        self.factored = False
        self.tidy_support()
        self.compute_gradient()
        while True:
            residual[0] = self.measure_violations()
            if self.size == size_before and residual[0] > SLOWEST_RATE * before:
                self.factored = False
            if residual[0] > tolerance * (POLISH if self.factored else 1) and n_rounds < max_rounds:
                size_before, before = self.size, residual[0]
                if self.open_groups(tolerance):
                    self.measure_violations()
                self.newton_step(tolerance)
                self.spend(4 * (self.size + 1) * self.n_atoms)
                n_rounds += 1
            elif self.exact:
                return 0
            else:
                self.compute_gradient()

    cdef inline double entry(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return self.gram[i * self.n_atoms + j] + (self.added[i] if i == j else 0)

    cdef void note_move(
        self, const Py_ssize_t *atoms, const double *factors, Py_ssize_t count
    ) noexcept nogil:
        """Update the gradient for a move that Newton's step did not make."""
        cdef Py_ssize_t i
        add_rows(self.gradient, self.gram, self.n_atoms, atoms, factors, count, self.n_atoms)
        for i in range(count):
            self.gradient[atoms[i]] += self.added[atoms[i]] * factors[i]
        self.exact = self.factored = False

    cdef double curvature(
        self, const Py_ssize_t *atoms, const double *direction, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double inner, total = 0
        cdef const double *row
        for i in range(count):
            row = self.gram + atoms[i] * self.n_atoms
            inner = 0
            for j in range(i):
                inner += row[atoms[j]] * direction[j]
            total += direction[i] * (2 * inner + self.entry(atoms[i], atoms[i]) * direction[i])
        return total

    cdef void compute_gradient(self) noexcept nogil:
        quadratic_gradient(
            self.gradient, self.gram, self.added, self.correlations, self.n_atoms, self.support,
            self.packed, self.size,
        )
        self.exact = True

    cdef void tidy_support(self) noexcept nogil:
        """Forget the atoms whose weight is zero, and bring the packed values up to date."""
        cdef Py_ssize_t i, atom, group, count = 0
        cdef double weight
        fill(self.norms, 0, self.n_groups)
        for i in range(self.size):
            atom = self.support[i]
            weight, group = self.weights[atom], self.group_of[atom]
            if weight * weight == 0:
                self.weights[atom] = 0
                continue
            self.support[count] = atom
            self.support_groups[count] = group
            self.packed[count] = weight
            self.norms[group] += weight * weight
            count += 1
        self.size = count
        for i in range(self.n_groups):
            self.norms[i] = sqrt(self.norms[i])
            self.stiffness[i] = self.penalties[i] / self.norms[i] if self.norms[i] > 0 else 0

    cdef inline double pull(self, Py_ssize_t atom) noexcept nogil:
        """How hard a zero weight is drawn away from zero, past the l1 penalty."""
        return shrink(-self.gradient[atom], self.l1_penalty, self.positive)

    cdef double measure_violations(self) noexcept nogil:
        """Return the KKT residual. Its parts are `slopes`, `excess`, and `pulls` in open groups."""
        cdef Py_ssize_t i, group
        cdef double squares, worst = 0
        cdef double *pulls = self.pulls
        write_pulls(pulls, self.gradient, self.l1_penalty, self.positive, self.n_atoms)
        for i in range(self.size):
            pulls[self.support[i]] = 0
            self.slopes[i] = (
                self.gradient[self.support[i]]
                + copysign(self.l1_penalty, self.packed[i])
                + self.stiffness[self.support_groups[i]] * self.packed[i]
            )
        for group in range(self.n_groups):
            self.excess[group] = 0
            if self.norms[group] > 0:
                continue
            squares = 0
            for i in range(self.pointers[group], self.pointers[group + 1]):
                squares += pulls[self.members[i]] * pulls[self.members[i]]
                pulls[self.members[i]] = 0
            self.excess[group] = sqrt(squares) - self.penalties[group]
            worst = max(self.excess[group], worst)
        worst = max(largest_product(self.slopes, NULL, self.size), worst)
        return max(largest_product(pulls, NULL, self.n_atoms), worst)

    cdef bint open_groups(self, double tolerance) noexcept nogil:
        """Return whether any has opened."""
        cdef Py_ssize_t i, best, count = 0, size = self.size
        cdef Py_ssize_t room = size + max(<Py_ssize_t>FEWEST_ENTRANTS, size // 2)
        cdef Py_ssize_t *candidates = self.chosen + self.n_atoms
        for i in range(self.n_groups):
            if self.excess[i] > tolerance:
                candidates[count] = i
                self.excess[count] = self.excess[i]
                count += 1
        while count > 0 and self.size < room:
            best = position_of_largest(self.excess, count)
            self.open_group(candidates[best])
            count -= 1
            candidates[best], self.excess[best] = candidates[count], self.excess[count]
        if self.size == size:
            return False
        self.tidy_support()
        return True

    cdef void open_group(self, Py_ssize_t group) noexcept nogil:
        """Move a zero group to the lowest point along the pulls on its strongest atoms."""
        cdef Py_ssize_t i, count = 0
        for i in range(self.pointers[group], self.pointers[group + 1]):
            self.chosen[count] = self.members[i]
            self.move[count] = self.pull(self.members[i])
            count += self.move[count] != 0
        count = keep_strongest(self.chosen, self.move, count, self.penalties[group])
        cdef double norm = sqrt(dot(self.move, self.move, count))
        if norm <= self.penalties[group]:
            return
        cdef double curvature = self.curvature(self.chosen, self.move, count)
        cdef double length = norm * (norm - self.penalties[group]) / curvature
        if not (curvature > 0 and length * norm > 0):
            return
        for i in range(count):
            self.move[i] *= length
            self.weights[self.chosen[i]] = self.move[i]
            self.support[self.size + i] = self.chosen[i]
        self.size += count
        self.note_move(self.chosen, self.move, count)

    cdef int newton_step(self, double tolerance) except -1 nogil:
        cdef Py_ssize_t i
        if self.factored:
            for i in range(self.size):
                self.newton.system.reduced[i] = -self.slopes[i]
            self.newton.system.reduce()
        else:
            self.factorise()
        self.admit_atoms(tolerance)
        self.newton.descend()
        self.read_move()
        cdef double length = self.search_line()
        for i in range(self.n_groups):
            self.moved[i] = sqrt(self.squares[i]) / self.norms[i] if self.stiffness[i] > 0 else 0
        self.drift += largest_product(self.moved, NULL, self.n_groups)
        self.advance(length)
        if length < 1 or self.size != self.newton.system.size or self.drift > MOST_DRIFT:
            self.factored = False
            self.clear_useless_groups(0 if length < 1 else MOST_DRIFT)
        if length < 1 and self.objective() > 0:  # The start was worse than none, and misleads.
            fill(self.weights, 0, self.n_atoms)
            self.tidy_support()
            self.compute_gradient()
        return 0

    cdef double objective(self) noexcept nogil:
        cdef Py_ssize_t i, atom
        cdef double total = dot(self.penalties, self.norms, self.n_groups)
        for i in range(self.size):
            atom = self.support[i]
            total += self.packed[i] * (self.gradient[atom] - self.correlations[atom]) / 2
            total += self.l1_penalty * fabs(self.packed[i])
        return total

    cdef int factorise(self) except -1 nogil:
        cdef Py_ssize_t lane, count, first = 0
        self.newton.system.size = 0
        while first < self.size:
            count = min(<Py_ssize_t>STRIP, self.size - first)
            self.newton.gather(self.support + first, count)
            self.add_group_curvature(first, count)
            for lane in range(count):
                self.newton.system.rest[lane] = -self.slopes[first + lane]
            self.newton.append(self.support + first, self.packed + first, count)
            first += count
        self.factored, self.drift = True, 0
        return 0

    cdef void add_group_curvature(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """A group's norm adds  stiffness (I - u u'),  where u is its direction."""
        cdef Py_ssize_t i, lane, group
        cdef const Py_ssize_t *groups = self.support_groups
        cdef double *couplings = self.couplings
        cdef double *units = self.move
        cdef double *border = self.newton.system.border
        cdef Strip coupling
        for i in range(first, first + count):
            units[i] = self.packed[i] / self.norms[groups[i]]
            couplings[groups[i] * STRIP + i - first] = self.stiffness[groups[i]] * units[i]
        for i in range(first + count):
            coupling = strip_load(couplings + groups[i] * STRIP)
            strip_store(border, strip_less(strip_load(border), units[i], coupling))
            border += STRIP
        for i in range(first, first + count):
            lane, group = i - first, groups[i]
            couplings[group * STRIP + lane] = 0
            self.write_diagonal(
                lane, self.support[i], self.stiffness[group] * (1 - units[i] * units[i])
            )

    cdef inline void write_diagonal(
        self, Py_ssize_t lane, Py_ssize_t atom, double stiffness
    ) noexcept nogil:
        # The ridge keeps the factor of many dependent atoms from being mere rounding error.
        self.newton.system.corner()[lane * (STRIP + 1)] = (
            (self.entry(atom, atom) + stiffness) * (1 + SMALLEST_PIVOT)
        )

    cdef int admit_atoms(self, double tolerance) except -1 nogil:
        """Let zero weights of the open groups into the support."""
        cdef Py_ssize_t[STRIP] atoms
        cdef Py_ssize_t i, count, n_tried = 0, size = self.size
        while worth_another_strip(n_tried, self.size - size, self.size, self.n_atoms):
            count = take_largest(self.pulls, self.n_atoms, tolerance, atoms)
            if count == 0:
                break
            self.newton.gather(atoms, count)
            for i in range(count):
                self.newton.system.rest[i] = self.pull(atoms[i])
                self.write_diagonal(i, atoms[i], self.stiffness[self.group_of[atoms[i]]])
            self.newton.admit(atoms, count)
            for i in range(self.size, self.newton.system.size):
                self.support[i] = self.newton.atoms[i]
                self.support_groups[i] = self.group_of[self.support[i]]
                self.packed[i] = copysign(0, self.newton.signs[i])
            self.size = self.newton.system.size
            n_tried += STRIP
        return 0

    cdef void read_move(self) noexcept nogil:
        """Find the move to Newton's weights, which keep the support's order, and their gradient."""
        cdef Py_ssize_t i, kept = 0, size = self.newton.system.size
        for i in range(self.size):
            self.move[i] = -self.packed[i]
            if kept < size and self.newton.atoms[kept] == self.support[i]:
                self.move[i] += self.newton.weights[kept]
                kept += 1
        quadratic_gradient(
            self.next_gradient, self.gram, self.added, self.correlations, self.n_atoms,
            self.newton.atoms, self.newton.weights, size,
        )

    cdef double search_line(self) noexcept nogil:
        """The longest of 1, 1/2, 1/4... of `move` that lowers the objective, or else 0."""
        cdef Py_ssize_t i, atom, group, _
        cdef double linear = 0, quadratic = 0, length = 1, change, growth, norm, move
        fill(self.along, 0, self.n_groups)
        fill(self.squares, 0, self.n_groups)
        for i in range(self.size):
            atom, group, move = self.support[i], self.support_groups[i], self.move[i]
            linear += move * (self.gradient[atom] + copysign(self.l1_penalty, self.packed[i]))
            quadratic += move * (self.next_gradient[atom] - self.gradient[atom])
            self.along[group] += move * self.packed[i]
            self.squares[group] += move * move
        for _ in range(LINE_SEARCH_HALVINGS):
            # Summed as differences, which stay accurate when the objective no longer shows them.
            change = length * (linear + length * quadratic / 2)
            for group in range(self.n_groups):
                norm = self.norms[group]
                if norm > 0:
                    growth = length * (2 * self.along[group] + length * self.squares[group])
                    change += (
                        self.penalties[group] * growth / (norm + sqrt(max(norm * norm + growth, 0)))
                    )
            if change < 0:
                return length
            length /= 2
        return 0

    cdef void advance(self, double length) noexcept nogil:
        cdef Py_ssize_t i
        if length == 1:
            for i in range(self.size):
                self.weights[self.support[i]] = 0
            for i in range(self.newton.system.size):
                self.weights[self.newton.atoms[i]] = self.newton.weights[i]
            self.gradient, self.next_gradient = self.next_gradient, self.gradient
            self.exact = True
        elif length > 0:
            for i in range(self.size):
                self.weights[self.support[i]] += length * self.move[i]
            for i in range(self.n_atoms):
                self.gradient[i] += length * (self.next_gradient[i] - self.gradient[i])
            self.exact = False
        self.tidy_support()

    cdef void clear_useless_groups(self, double least_move) noexcept nogil:
        """Zero each group that does more harm than good: Newton's model is poor near that kink."""
        cdef Py_ssize_t group, i, atom, count
        cdef bint cleared = False
        cdef double change
        for group in range(self.n_groups):
            if self.norms[group] == 0 or self.moved[group] < least_move:
                continue
            count = 0
            change = -self.penalties[group] * self.norms[group]
            for i in range(self.pointers[group], self.pointers[group + 1]):
                atom = self.chosen[count] = self.members[i]
                self.move[count] = -self.weights[atom]
                change += self.move[count] * self.gradient[atom]
                change -= self.l1_penalty * fabs(self.move[count])
                count += self.move[count] != 0
            if change < 0 and change + self.curvature(self.chosen, self.move, count) / 2 < 0:
                for i in range(count):
                    self.weights[self.chosen[i]] = 0
                self.note_move(self.chosen, self.move, count)
                cleared = True
        if cleared:
            self.tidy_support()
