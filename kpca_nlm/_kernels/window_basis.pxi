# Kernel PCA non-local means with a basis for each search window, along one row of windows.
#
# A window's pixels lie in slots, column by column, and a column that enters takes the slots of one
# that has left. So most of the kernel matrix stays, and the last window's components are a good
# start. The matrix holds -1/2 the squared distances in the kernel's space. Once centred it equals
# the centred kernel matrix, and it loses nothing to rounding where patches are alike.

cimport cython

from srcl._runtime.threads import checkpoint

cdef enum:
    MOST_STEPS = 8  # of subspace iteration in one window
    WORK_BETWEEN_CHECKPOINTS = 200_000_000  # multiply-adds

# The steps end once one moves the result by less than this share of the noise.
cdef float SETTLED = 0.018


@cython.final
cdef class SlidingWindow:
    """Restores the block round each centre of a row, from a flat, padded image.

    ``taps`` are the offsets of a patch's pixels, and ``block`` those of a block's. With no
    ``n_components`` all are kept. A weight is ``2**(-precision * squared distance)``.
    """

    cdef const float[::1] image
    cdef const Py_ssize_t[::1] taps, block, lines
    cdef EvenOffsets row_offsets
    cdef Scratch scratch
    cdef PatchKernel kernel
    cdef float kernel_width, precision
    cdef Py_ssize_t n_columns, n_slots, stride, n_components
    cdef Subspace space
    cdef unsigned random
    cdef float *patches  # a row for each tap, and then for each pixel of the block
    cdef float *matrix
    cdef float *norms  # each patch's mean square
    cdef float *present  # 1 in the slots of the window's pixels
    cdef float *distances  # negated squares, from the centre
    cdef float *weights  # They add up to 1.

    def __init__(
        self, const float[::1] image, const Py_ssize_t[::1] taps, const Py_ssize_t[::1] block,
        const Py_ssize_t[::1] lines, Py_ssize_t n_columns, PatchKernel kernel, float kernel_width,
        Py_ssize_t n_components, Py_ssize_t n_rows, float precision,
    ):
        """The window's lines start at ``lines``, and the subspace has ``n_rows``."""
        n_rows = (max(n_rows, n_components) + PRODUCT_ROWS - 1) // PRODUCT_ROWS * PRODUCT_ROWS
        self.image, self.taps, self.block, self.lines = image, taps, block, lines
        self.kernel, self.kernel_width, self.precision = kernel, kernel_width, precision
        self.n_columns, self.n_components = n_columns, n_components
        self.n_slots = n_columns * lines.shape[0]
        cdef Py_ssize_t stride = (self.n_slots + PRODUCT_ROWS + PIXEL_RUN - 2) // PIXEL_RUN
        self.stride = stride = stride * PIXEL_RUN
        cdef Py_ssize_t n_patch_rows = taps.shape[0] + block.shape[0]
        cdef Py_ssize_t n_matrix_rows = stride if n_components else PRODUCT_ROWS
        cdef Py_ssize_t size = (n_patch_rows + n_matrix_rows + 2 * n_rows + 4) * stride + 2 * n_rows
        self.scratch = Scratch(size)
        self.patches = <float *>memset(self.scratch.floats, 0, size * sizeof(float))
        self.matrix = self.patches + n_patch_rows * stride
        self.norms = self.matrix + n_matrix_rows * stride
        self.present = self.norms + stride
        self.distances = self.present + stride
        self.weights = self.distances + stride
        cdef float *rows = self.weights + stride
        self.space = Subspace(
            n_rows, stride, rows, rows + n_rows * stride, rows + 2 * n_rows * stride, 0
        )
        self.row_offsets = EvenOffsets(self.n_slots, stride)

    def restore_row(
        self, Py_ssize_t own_line, Py_ssize_t length, Py_ssize_t distance, Py_ssize_t step,
        float[:, ::1] out,
    ):
        """Write a block for every ``step`` pixels of one of the lines, which have this length."""
        cdef Py_ssize_t index, centre, own, first = 0, stop = 0, work = 0, k
        cdef Py_ssize_t n_lines = self.lines.shape[0]
        cdef Runs matrix = Runs(self.matrix, self.row_offsets.values, self.n_slots)
        cdef const float *blocks = self.patches + self.taps.shape[0] * self.stride
        cdef unsigned mode
        with nogil:
            for index in range(out.shape[0]):
                centre = index * step
                own = self.first_slot(centre) + own_line
                mode = flush_denormals()
                while first < centre - distance:
                    memset(self.present + self.first_slot(first), 0, n_lines * sizeof(float))
                    first += 1
                while stop < min(centre + distance + 1, length):
                    self.add_column(stop)
                    stop += 1
                if self.n_components:
                    for k in range(MOST_STEPS):
                        improve(&self.space, matrix, self.present)
                        self.distances_in_components(own)
                        if self.weigh() < SETTLED and k:
                            break
                else:
                    self.compare(own, self.matrix)
                    combine_rows(self.distances, 2, self.matrix, 0, self.matrix, self.stride)
                    self.weigh()
                for k in range(self.block.shape[0]):
                    out[index, k] = row_product(self.weights, blocks + k * self.stride, self.stride)
                restore_denormals(mode)
                work += self.stride * (self.stride * self.space.n_rows + self.taps.shape[0] * 32)
                if work > WORK_BETWEEN_CHECKPOINTS:
                    work = 0
                    with gil:
                        checkpoint()

    cdef inline Py_ssize_t first_slot(self, Py_ssize_t column) noexcept nogil:
        return column % self.n_columns * self.lines.shape[0]

    cdef void add_column(self, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t slot, k, stride = self.stride, n_taps = self.taps.shape[0]
        cdef Py_ssize_t first = self.first_slot(column), stop = first + self.lines.shape[0]
        cdef const float *centre
        cdef float norm, value
        cdef float *matrix = self.matrix
        for slot in range(first, stop):
            centre, norm = &self.image[self.lines[slot - first] + column], 0
            for k in range(n_taps):
                value = self.patches[k * stride + slot] = centre[self.taps[k]]
                norm += value * value
            for k in range(self.block.shape[0]):
                self.patches[(n_taps + k) * stride + slot] = centre[self.block[k]]
            self.norms[slot], self.present[slot] = norm / n_taps, 1
        if not self.n_components:
            return
        for slot in range(first, stop, 4):
            self.compare(slot, matrix + slot * stride)
        for k in range(self.n_slots):
            for slot in range(first, stop):
                matrix[k * stride + slot] = matrix[slot * stride + k]
        self.seed(first, stop)

    cdef void seed(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Give new slots small random entries, from which what is new in the window can grow."""
        cdef Py_ssize_t row, slot
        cdef float size
        for row in range(self.space.n_rows):
            size = sqrt(max(self.space.squares[row], <float>1e-30) / self.n_slots) * <float>2e-10
            for slot in range(first, stop):
                self.random = self.random * 1664525u + 1013904223u
                self.space.rows[row * self.stride + slot] = size * <int>self.random

    cdef void compare(self, Py_ssize_t slot, float *out) noexcept nogil:
        """Write four rows of the matrix, from this slot on."""
        cdef Py_ssize_t k, row, part, start = 0, stride = self.stride, n_taps = self.taps.shape[0]
        cdef vf[PRODUCT_ROWS * RUN_VECTORS] sums
        cdef vf difference, own
        cdef const float *tap
        while start < stride:
            for k in range(PRODUCT_ROWS * RUN_VECTORS):
                sums[k] = vf_set(0)
            tap = self.patches
            for k in range(n_taps):
                for row in range(PRODUCT_ROWS):
                    own = vf_set(tap[slot + row])
                    for part in range(RUN_VECTORS):
                        difference = vf_sub(own, vf_load(tap + start + part * VF_LANES))
                        sums[row * RUN_VECTORS + part] = vf_fma(
                            difference, difference, sums[row * RUN_VECTORS + part]
                        )
                tap += stride
            for row in range(PRODUCT_ROWS):
                for part in range(RUN_VECTORS):
                    vf_store(
                        out + row * stride + start + part * VF_LANES,
                        vf_mul(sums[row * RUN_VECTORS + part], vf_set(<float>1 / n_taps)),
                    )
            start += PIXEL_RUN
        for row in range(PRODUCT_ROWS):
            apply_kernel(
                out + row * stride, stride, self.kernel, self.kernel_width, self.norms[slot + row],
                self.norms,
            )

    cdef void distances_in_components(self, Py_ssize_t own) noexcept nogil:
        cdef Py_ssize_t row, x
        cdef const float *component
        cdef float *distances = <float *>memset(self.distances, 0, self.stride * sizeof(float))
        cdef float square
        cdef vf share, gap
        for row in range(self.n_components):
            component, square = self.space.rows + row * self.stride, self.space.squares[row]
            share = vf_set(1 - self.space.shift / square if square > self.space.shift else 0)
            x = 0
            while x < self.stride:
                gap = vf_sub(vf_load(component + x), vf_set(component[own]))
                vf_store(distances + x, vf_fnma(vf_mul(share, gap), gap, vf_load(distances + x)))
                x += VF_LANES

    cdef float weigh(self) noexcept nogil:
        """Turn the distances into weights, and return the length of the weights' change."""
        cdef Py_ssize_t x = 0, stride = self.stride
        cdef float *new = self.distances
        cdef vf weight
        while x < stride:
            weight = vf_exp2(vf_mul(vf_load(new + x), vf_set(self.precision)))
            vf_store(new + x, vf_mul(weight, vf_load(self.present + x)))
            x += VF_LANES
        combine_rows(new, 1 / row_product(new, self.present, stride), new, 0, new, stride)
        combine_rows(self.weights, 1, self.weights, -1, new, stride)
        self.distances, self.weights = self.weights, new
        return sqrt(row_product(self.distances, self.distances, stride))


cdef void apply_kernel(
    float *row, Py_ssize_t width, PatchKernel kernel, float kernel_width, float own_norm,
    const float *norms,
) noexcept nogil:
    """Turn squared distances between patches into -1/2 those in the kernel's space."""
    cdef Py_ssize_t i = 0
    cdef vf d, x, series, gap, total, one = vf_set(1), rate = vf_set(<float>0.5 / kernel_width)
    while i < width:
        d = vf_load(row + i)
        if kernel == RBF_KERNEL:
            # 2 width (1 - exp(-x)), by its series where the difference would cancel.
            x = vf_mul(d, rate)
            series = vf_fnma(x, vf_fnma(x, vf_set(1.0 / 24), vf_set(1.0 / 6)), vf_set(0.5))
            total = vf_div(vf_sub(one, vf_exp2(vf_mul(x, vf_set(-1.442695041)))), rate)
            d = vf_select_lt(x, vf_set(0.15), vf_mul(d, vf_fnma(x, series, one)), total)
        elif kernel == POLYNOMIAL_KERNEL:
            gap = vf_sub(vf_load(norms + i), vf_set(own_norm))
            total = vf_fnma(vf_set(0.5), d, vf_add(vf_load(norms + i), vf_set(own_norm)))
            total = vf_fma(vf_mul(gap, gap), vf_set(0.5), vf_mul(d, total))
            d = vf_fma(vf_max(total, vf_set(0)), rate, d)
        vf_store(row + i, vf_mul(d, vf_set(-0.5)))
        i += VF_LANES
