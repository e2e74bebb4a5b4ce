# The sparse group lasso,  1/2 w'(G + diag(added))w - c'w + l1 |w|_1 + sum_k penalty_k |w_k|.
#
# Each round lets the worst violators of the optimality conditions into the working set with exact
# descent steps, which alone would converge, and then accelerates with a Newton step on that set.
# Unlike a first-order method's, the number of rounds hardly grows as the atoms grow alike.

cdef enum:
    FEWEST_ENTRANTS = 12
    LINE_SEARCH_HALVINGS = 30


@cython.final
cdef class GroupSolver(Workspace):
    cdef const double[:, ::1] gram_view
    cdef const Py_ssize_t[::1] pointers, members, group_of
    cdef const double[::1] group_weights
    cdef const double *gram
    cdef OrthantNewton newton
    cdef Py_ssize_t n_atoms, n_groups, size
    cdef bint positive
    cdef double l1_penalty
    cdef const double *correlations
    cdef double *added
    cdef double *weights
    cdef double *gradient  # of the quadratic part
    cdef double *scratch  # one value per atom
    cdef double *packed  # one value per atom of the support
    cdef double *move  # the same
    cdef Py_ssize_t *support  # the atoms with non-zero weights, oldest first
    cdef Py_ssize_t *support_groups
    cdef Py_ssize_t *chosen
    cdef double *penalties  # this and the next three: one value per group
    cdef double *norms
    cdef double *group_scratch
    cdef double *group_squares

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
        self.newton = OrthantNewton()
        self.newton.prepare(self.n_atoms)
        self.added = self.doubles(self.n_atoms)
        self.gradient = self.doubles(self.n_atoms)
        self.scratch = self.doubles(self.n_atoms)
        self.packed = self.doubles(self.n_atoms)
        self.move = self.doubles(self.n_atoms)
        self.support = self.indices(self.n_atoms)
        self.support_groups = self.indices(self.n_atoms)
        self.chosen = self.indices(self.n_atoms)
        self.penalties = self.doubles(self.n_groups)
        self.norms = self.doubles(self.n_groups)
        self.group_scratch = self.doubles(self.n_groups)
        self.group_squares = self.doubles(self.n_groups)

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
                for j in range(self.n_atoms):
                    self.added[j] = diagonals[i, j] if has_diagonals else 0
                for j in range(self.n_groups):
                    self.penalties[j] = group_penalties[i] * self.group_weights[j]
                self.minimise(tolerances[i], max_rounds, &residuals[i])

    cdef int minimise(
        self, double tolerance, Py_ssize_t max_rounds, double *residual
    ) except -1 nogil:
        cdef Py_ssize_t atom, n_rounds = 0
        cdef bint exact = True
        self.size = 0
        for atom in range(self.n_atoms):
            if self.weights[atom] != 0:
                self.support[self.size] = atom
                self.size += 1
        self.tidy_support()
        self.compute_gradient()
        while True:
            residual[0] = self.measure_violations()
            if residual[0] > tolerance and n_rounds < max_rounds:
                self.admit_violators(tolerance)
                self.newton_step()
                self.clear_useless_groups()
                self.spend(4 * (self.size + 1) * self.n_atoms)
                n_rounds += 1
                exact = False
            elif exact:
                return 0
            else:  # The verdict must not rest on a gradient that has gathered rounding errors.
                self.compute_gradient()
                exact = True

    cdef inline double entry(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return self.gram[i * self.n_atoms + j] + (self.added[i] if i == j else 0)

    cdef void add_product(
        self, double *out, const Py_ssize_t *atoms, const double *factors, Py_ssize_t count
    ) noexcept nogil:
        """out += (G + diag(added))[:, atoms] @ factors."""
        cdef Py_ssize_t i
        add_rows(out, self.gram, self.n_atoms, atoms, factors, count, self.n_atoms)
        for i in range(count):
            out[atoms[i]] += self.added[atoms[i]] * factors[i]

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
        cdef Py_ssize_t i
        for i in range(self.n_atoms):
            self.gradient[i] = -self.correlations[i]
        self.add_product(self.gradient, self.support, self.packed, self.size)

    cdef void tidy_support(self) noexcept nogil:
        """Forget the atoms whose weight is zero, and bring `packed` and `norms` up to date."""
        cdef Py_ssize_t i, atom, count = 0
        fill(self.norms, 0, self.n_groups)
        for i in range(self.size):
            atom = self.support[i]
            if self.weights[atom] * self.weights[atom] == 0:
                self.weights[atom] = 0
                continue
            self.support[count] = atom
            self.support_groups[count] = self.group_of[atom]
            self.packed[count] = self.weights[atom]
            self.norms[self.group_of[atom]] += self.weights[atom] * self.weights[atom]
            count += 1
        self.size = count
        for i in range(self.n_groups):
            self.norms[i] = sqrt(self.norms[i])

    cdef inline double pull(self, Py_ssize_t atom) noexcept nogil:
        """How hard a zero weight is drawn away from zero, past the l1 penalty."""
        return shrink(-self.gradient[atom], self.l1_penalty, self.positive)

    cdef inline double support_gradient(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t group = self.support_groups[i]
        return (
            self.gradient[self.support[i]]
            + copysign(self.l1_penalty, self.packed[i])
            + self.penalties[group] * self.packed[i] / self.norms[group]
        )

    cdef double measure_violations(self) noexcept nogil:
        """Return the KKT residual, and leave in `scratch` each zero weight's share of it."""
        cdef Py_ssize_t i, group
        cdef double squares, excess, worst = 0
        for i in range(self.n_atoms):
            self.scratch[i] = fabs(self.pull(i))
        for i in range(self.size):
            self.scratch[self.support[i]] = 0
            worst = max(fabs(self.support_gradient(i)), worst)
        for group in range(self.n_groups):
            if self.norms[group] > 0:
                continue
            squares = 0
            for i in range(self.pointers[group], self.pointers[group + 1]):
                squares += self.scratch[self.members[i]] * self.scratch[self.members[i]]
            excess = max(sqrt(squares) - self.penalties[group], 0)
            worst = max(excess, worst)
            excess = excess / sqrt(squares) if excess > 0 else 0
            for i in range(self.pointers[group], self.pointers[group + 1]):
                self.scratch[self.members[i]] *= excess
        for i in range(self.n_atoms):
            worst = max(self.scratch[i], worst)
        return worst

    cdef void admit_violators(self, double tolerance) noexcept nogil:
        cdef Py_ssize_t i, best, count = 0
        cdef Py_ssize_t room = self.size + max(<Py_ssize_t>FEWEST_ENTRANTS, self.size // 2)
        cdef Py_ssize_t *candidates = self.support_groups  # free until tidy_support refills it
        for i in range(self.n_atoms):
            if self.scratch[i] > 0:
                candidates[count] = i
                self.scratch[count] = self.scratch[i]
                count += 1
        while count > 0 and self.size < room:
            best = position_of_largest(self.scratch, count)
            i = candidates[best]
            count -= 1
            candidates[best], self.scratch[best] = candidates[count], self.scratch[count]
            if self.norms[self.group_of[i]] == 0:
                self.open_group(self.group_of[i])
            elif self.weights[i] == 0 and fabs(self.pull(i)) > tolerance:
                self.admit_atom(i)
        self.tidy_support()

    cdef void admit_atom(self, Py_ssize_t atom) noexcept nogil:
        cdef Py_ssize_t group = self.group_of[atom]
        cdef double norm = self.norms[group]
        cdef double curvature = self.entry(atom, atom) + self.penalties[group] / norm
        if curvature > 0:
            self.move[0] = self.pull(atom) / curvature
            self.extend_support(&atom, 1)
            self.norms[group] = sqrt(norm * norm + self.move[0] * self.move[0])

    cdef void open_group(self, Py_ssize_t group) noexcept nogil:
        """Move a zero group to the lowest point along its direction of steepest descent."""
        cdef Py_ssize_t i, count = 0
        for i in range(self.pointers[group], self.pointers[group + 1]):
            self.chosen[count] = self.members[i]
            self.move[count] = self.pull(self.members[i])
            count += self.move[count] != 0
        cdef double norm = sqrt(dot(self.move, self.move, count))
        if norm <= self.penalties[group]:
            return
        cdef double curvature = self.curvature(self.chosen, self.move, count)
        cdef double length = norm * (norm - self.penalties[group]) / curvature
        if curvature > 0 and length * norm > 0:
            for i in range(count):
                self.move[i] *= length
            self.extend_support(self.chosen, count)
            self.norms[group] = length * norm

    cdef void extend_support(self, const Py_ssize_t *atoms, Py_ssize_t count) noexcept nogil:
        """Give these zero weights the values in `move`."""
        cdef Py_ssize_t i
        for i in range(count):
            if self.move[i] != 0:
                self.weights[atoms[i]] = self.move[i]
                self.support[self.size] = atoms[i]
                self.size += 1
        self.add_product(self.gradient, atoms, self.move, count)

    cdef int newton_step(self) except -1 nogil:
        cdef Py_ssize_t i
        self.write_model()
        self.newton.factorise()
        memcpy(self.move, self.packed, self.size * sizeof(double))
        self.newton.descend(self.move)
        for i in range(self.size):
            self.move[i] -= self.packed[i]
        fill(self.scratch, 0, self.n_atoms)
        self.add_product(self.scratch, self.support, self.move, self.size)
        cdef double length = self.search_line()
        if length > 0:
            for i in range(self.size):
                self.weights[self.support[i]] += length * self.move[i]
            add_row(self.gradient, self.scratch, length, self.n_atoms)
            self.tidy_support()
        return 0

    cdef void write_model(self) noexcept nogil:
        cdef Py_ssize_t i, j, group, size = self.size
        cdef const Py_ssize_t *support = self.support
        cdef const Py_ssize_t *groups = self.support_groups
        cdef double *unit = self.move
        cdef const double *source
        cdef double *row
        cdef double stiffness
        cdef double[2] coupling = [0, 0]  # indexed by "same group", since a branch would mispredict
        self.newton.resize(size)
        for i in range(size):
            unit[i] = self.packed[i] / self.norms[groups[i]]
        for i in range(size):
            group = groups[i]
            stiffness = self.penalties[group] / self.norms[group]
            coupling[1] = stiffness * unit[i]
            source = self.gram + support[i] * self.n_atoms
            row = self.newton.blank_row(i, self.support_gradient(i))
            row[i] = self.entry(support[i], support[i]) + stiffness * (1 - unit[i] * unit[i])
            for j in range(i + 1, size):
                row[j] = source[support[j]] - coupling[groups[j] == group] * unit[j]

    cdef double search_line(self) noexcept nogil:
        """The longest of 1, 1/2, 1/4... of `move` that lowers the objective, or else 0."""
        cdef Py_ssize_t i, group, _
        cdef double *along = self.group_scratch
        cdef double linear = 0, quadratic = 0, length = 1, change, growth, norm
        fill(along, 0, self.n_groups)
        fill(self.group_squares, 0, self.n_groups)
        for i in range(self.size):
            linear += self.move[i] * (
                self.gradient[self.support[i]] + copysign(self.l1_penalty, self.packed[i])
            )
            quadratic += self.move[i] * self.scratch[self.support[i]]
            along[self.support_groups[i]] += self.move[i] * self.packed[i]
            self.group_squares[self.support_groups[i]] += self.move[i] * self.move[i]
        for _ in range(LINE_SEARCH_HALVINGS):
            # Summed as differences, which stay accurate when the objective no longer shows them.
            change = length * (linear + length * quadratic / 2)
            for group in range(self.n_groups):
                norm = self.norms[group]
                if norm > 0:
                    growth = length * (2 * along[group] + length * self.group_squares[group])
                    change += (
                        self.penalties[group] * growth / (norm + sqrt(max(norm * norm + growth, 0)))
                    )
            if change < 0:
                return length
            length /= 2
        return 0

    cdef void clear_useless_groups(self) noexcept nogil:
        """Zero each group that does more harm than good: Newton's model is poor near that kink."""
        cdef Py_ssize_t group, i, atom, count
        cdef double change
        for group in range(self.n_groups):
            if self.norms[group] == 0:
                continue
            count = 0
            change = -self.penalties[group] * self.norms[group]
            for i in range(self.pointers[group], self.pointers[group + 1]):
                atom = self.chosen[count] = self.members[i]
                self.move[count] = -self.weights[atom]
                change += self.move[count] * self.gradient[atom]
                change -= self.l1_penalty * fabs(self.move[count])
                count += self.move[count] != 0
            if change + self.curvature(self.chosen, self.move, count) / 2 < 0:
                for i in range(count):
                    self.weights[self.chosen[i]] = 0
                self.add_product(self.gradient, self.chosen, self.move, count)
        self.tidy_support()


cdef inline Py_ssize_t position_of_largest(const double *values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, best = 0
    cdef double largest = values[0]
    for i in range(1, count):
        if values[i] > largest:
            largest, best = values[i], i
    return best
