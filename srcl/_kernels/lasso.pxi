# The minimum of  1/2 w'(G + diag(added))w - c'w + penalty |w|_1,  without the path to it.
#
# LARS passes over the Gram matrix once for each atom that enters. This active-set method lets in
# a dozen or so for each pass. It accepts a result only if the optimality conditions hold to
# rounding, and leaves to LARS all that is nearly singular or has several solutions.
#
# Without the Gram matrix a pass reads every atom. In a wide dictionary, most passes then read only
# a shortlist of those that came nearest to entering in the last whole one.

cdef enum:
    FEWEST_FOR_A_SHORTLIST = 1024
    ATOMS_PER_LISTED = 12
    PASSES_PER_WHOLE = 5

cdef double ROUNDING = 2.0**-46
cdef double SMALLEST_PENALTY = 1e-8  # of the largest possible correlation; at 0 many codes may tie
cdef double LARGEST_CANCELLATION = 1e4  # the lengths of the weighted atoms, over the signal's


@cython.final
cdef class LassoSolver(Workspace):
    cdef Products products
    cdef OrthantNewton newton
    cdef Py_ssize_t n_atoms
    cdef bint positive
    cdef double penalty, signal_norm, largest_norm
    cdef double noise  # the rounding error in the correlation of an atom of length 1
    cdef const double *correlations
    cdef const double *added
    cdef double *zeros
    cdef double *norms
    cdef double *inverse_norms
    cdef double *gradient  # of the quadratic part
    cdef double *violations
    cdef double *blend  # the weighted sum of the atoms
    cdef Py_ssize_t *shortlist
    cdef Py_ssize_t n_listed

    def __init__(self, Products products, Py_ssize_t most_atoms, bint positive):
        cdef Py_ssize_t i, n = products.n_atoms, stride = padded(n + STRIP)
        cdef const double *diagonal = products.diagonal()
        self.products = products
        self.n_atoms = n
        self.positive = positive
        self.newton = OrthantNewton()
        self.newton.prepare(products, min(n, most_atoms))
        self.zeros = self.doubles(5 * stride)
        fill(self.zeros, 0, 5 * stride)
        self.norms = self.zeros + stride
        self.inverse_norms = self.zeros + 2 * stride
        self.gradient = self.zeros + 3 * stride
        self.violations = self.zeros + 4 * stride
        self.blend = self.doubles(products.n_features)
        self.shortlist = self.indices(n)
        for i in range(n):
            if diagonal[i] > 0:
                self.norms[i] = sqrt(diagonal[i])
                self.inverse_norms[i] = 1 / self.norms[i]
        self.largest_norm = largest_product(self.norms, NULL, n)

    def solve(
        self, const double[:, ::1] correlations, const double[:, ::1] diagonals,
        const double[::1] penalties, double[:, ::1] out, unsigned char[::1] solved,
    ):
        """Write each row's minimum into zeros and mark it as solved. Return how many are not."""
        cdef Py_ssize_t i, n_left = out.shape[0]
        cdef bint has_diagonals = diagonals is not None
        with nogil:
            for i in range(out.shape[0]):
                self.correlations = &correlations[i, 0]
                self.added = &diagonals[i, 0] if has_diagonals else self.zeros
                self.penalty = penalties[i]
                if self.minimise():
                    self.write_weights(&out[i, 0])
                    solved[i] = True
                    n_left -= 1
        return n_left

    cdef int minimise(self) except -1 nogil:
        cdef Py_ssize_t n_rounds = 0, n_idle = 0, n_short_passes_left = 0, n_entered
        cdef bint settled, is_whole
        cdef bint is_wide = self.products.matrix == NULL and self.n_atoms >= FEWEST_FOR_A_SHORTLIST
        self.signal_norm = largest_product(self.correlations, self.inverse_norms, self.n_atoms)
        if not self.penalty > SMALLEST_PENALTY * self.signal_norm * self.largest_norm:
            return False
        self.newton.system.size = 0
        while n_idle < 3 and n_rounds < 30 + 2 * self.newton.system.size:
            is_whole = n_short_passes_left == 0
            if not self.compute_gradient(is_whole):
                return False
            settled = self.measure_support()
            if not self.find_violators() and settled:
                if is_whole:
                    return not self.has_tie()
                n_short_passes_left = 0
                continue
            if not is_whole:
                n_short_passes_left -= 1
            elif is_wide:
                self.make_shortlist()
                n_short_passes_left = PASSES_PER_WHOLE - 1
            if settled:
                fill(self.newton.system.reduced, 0, self.newton.system.size)
            else:
                self.newton.system.reduce()
            n_entered = self.admit_violators()
            self.newton.descend()
            n_idle += n_entered == 0
            n_rounds += 1
        return False

    cdef int compute_gradient(self, bint is_whole) except -1 nogil:
        """Return whether it can be trusted."""
        cdef Py_ssize_t i, size = self.newton.system.size
        cdef const Py_ssize_t *atoms = self.newton.atoms
        cdef const double *weights = self.newton.weights
        cdef double lengths = 0
        if self.products.matrix == NULL and size:
            self.gradient_from_atoms(is_whole)
        else:
            quadratic_gradient(
                self.gradient, self.products.matrix, self.added, self.correlations, self.n_atoms,
                atoms, weights, size,
            )
        for i in range(size):
            lengths += fabs(weights[i]) * self.norms[atoms[i]]
        self.noise = ROUNDING * (self.signal_norm + lengths / 32)
        self.spend((size + self.products.n_features + 8) * self.n_atoms)
        return lengths <= LARGEST_CANCELLATION * self.signal_norm

    cdef void gradient_from_atoms(self, bint is_whole) noexcept nogil:
        """Unless it is whole, it is zero but for the shortlist and the atoms in use."""
        cdef Py_ssize_t i, size = self.newton.system.size, width = self.products.n_features
        cdef const Py_ssize_t *atoms = self.newton.atoms
        fill(self.blend, 0, width)
        add_rows(self.blend, self.products.atoms, width, atoms, self.newton.weights, size, width)
        if is_whole:
            self.products.correlate(self.gradient, self.blend, NULL, self.n_atoms)
            add_row(self.gradient, self.correlations, -1, self.n_atoms)
        else:
            fill(self.gradient, 0, self.n_atoms)
            self.gradient_of(self.shortlist, self.n_listed)
            self.gradient_of(atoms, size)
        for i in range(size):
            self.gradient[atoms[i]] += self.added[atoms[i]] * self.newton.weights[i]

    cdef void gradient_of(self, const Py_ssize_t *atoms, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        self.products.correlate(self.violations, self.blend, atoms, count)
        for i in range(count):
            self.gradient[atoms[i]] = self.violations[i] - self.correlations[atoms[i]]

    cdef void make_shortlist(self) noexcept nogil:
        """List the atoms with the largest violations, whose least is found by bisection."""
        cdef const double *violations = self.violations
        cdef double low = -self.penalty, high = largest_product(violations, NULL, self.n_atoms)
        cdef double middle
        cdef Py_ssize_t i, count, _
        for _ in range(8):
            middle, count = (low + high) / 2, 0
            for i in range(self.n_atoms):
                count += violations[i] > middle
            if count > self.n_atoms // ATOMS_PER_LISTED:
                low = middle
            else:
                high = middle
        count = 0
        for i in range(self.n_atoms):
            self.shortlist[count] = i
            count += violations[i] > low
        self.n_listed = count

    cdef bint measure_support(self) noexcept nogil:
        """Write the right-hand side of Newton's system, and return whether it is all rounding."""
        cdef Py_ssize_t i, atom
        cdef bint settled = True
        cdef double *rest = self.newton.system.reduced
        for i in range(self.newton.system.size):
            atom = self.newton.atoms[i]
            rest[i] = -self.gradient[atom] - self.penalty * self.newton.signs[i]
            settled &= fabs(rest[i]) <= self.noise * self.norms[atom]
            self.gradient[atom] = 0
        return settled

    cdef bint find_violators(self) noexcept nogil:
        cdef vd mirror = vd_set(0 if self.positive else 1), zero = vd_set(0), gradient, excess
        cdef vd penalty = vd_set(self.penalty), noise = vd_set(self.noise), worst = zero
        cdef const double *gradients = self.gradient
        cdef const double *norms = self.norms
        cdef double *violations = self.violations
        cdef Py_ssize_t i = 0, n_atoms = self.n_atoms
        while i < n_atoms:
            gradient = vd_load(gradients + i)
            excess = vd_max(vd_sub(zero, gradient), vd_mul(gradient, mirror))
            excess = vd_sub(excess, vd_fma(noise, vd_load(norms + i), penalty))
            vd_store(violations + i, excess)
            worst = vd_max(excess, worst)
            i += VD_LANES
        return vd_mask_lt(zero, worst) != 0

    cdef bint has_tie(self) noexcept nogil:
        """Whether the others span a used atom, or an unused one is on the point of entering."""
        cdef Py_ssize_t i
        cdef double norm
        for i in range(self.newton.system.size):
            norm = self.norms[self.newton.atoms[i]]
            if self.newton.system.reciprocals[i] * norm * norm > 1e-3 / SMALLEST_PIVOT:
                return True
        cdef vd margin = vd_set(-4 * self.noise), least
        cdef int is_near = 0
        i = 0
        while i < self.n_atoms:
            least = vd_mul(margin, vd_load(self.norms + i))
            is_near |= vd_mask_lt(least, vd_load(self.violations + i))
            i += VD_LANES
        return is_near != 0

    cdef Py_ssize_t admit_violators(self) except -1 nogil:
        cdef Py_ssize_t[STRIP] atoms
        cdef Py_ssize_t lane, count, n_tried = 0, n_entered = 0
        cdef double *corner
        cdef double gradient
        while worth_another_strip(n_tried, n_entered, self.newton.system.size, self.n_atoms):
            count = take_largest(self.violations, self.n_atoms, 0, atoms)
            if count == 0:
                break
            self.newton.gather(atoms, count)
            corner = self.newton.system.corner()
            for lane in range(count):
                gradient = self.gradient[atoms[lane]]
                self.newton.system.rest[lane] = copysign(self.penalty, gradient) - gradient
                corner[lane * (STRIP + 1)] += self.added[atoms[lane]]
            n_entered += self.newton.admit(atoms, count)
            n_tried += STRIP
        return n_entered

    cdef void write_weights(self, double *out) noexcept nogil:
        cdef Py_ssize_t i, atom
        cdef double weight, norm
        for i in range(self.newton.system.size):
            atom, weight = self.newton.atoms[i], self.newton.weights[i]
            norm = self.norms[atom]
            if fabs(weight) * (norm * norm + self.added[atom]) > self.noise * norm:
                out[atom] = weight
