# Patches to kernel principal components, three vectors of pixels at a time.

cdef enum:
    RUN_VECTORS = 3
    PIXEL_RUN = RUN_VECTORS * VF_LANES
    PRODUCT_ROWS = 4

cdef enum PatchKernel:
    LINEAR_KERNEL
    RBF_KERNEL
    POLYNOMIAL_KERNEL


cdef struct Runs:
    # Runs of pixels, of which the k-th starts at first + offsets[k].
    const float *first
    const Py_ssize_t *offsets
    Py_ssize_t count


cdef void multiply_runs(
    const float *matrix, Py_ssize_t n_rows, Py_ssize_t row_stride, Runs source, float *target,
    Py_ssize_t target_stride,
) noexcept nogil:
    """target = matrix @ source, where each entry of source and target is a run of pixels."""
    cdef Py_ssize_t k, row, part, _
    cdef vf[PRODUCT_ROWS * RUN_VECTORS] sums
    cdef vf[RUN_VECTORS] run
    cdef vf factor
    for _ in range(n_rows // PRODUCT_ROWS):
        for k in range(PRODUCT_ROWS * RUN_VECTORS):
            sums[k] = vf_set(0)
        for k in range(source.count):
            for part in range(RUN_VECTORS):
                run[part] = vf_load(source.first + source.offsets[k] + part * VF_LANES)
            for row in range(PRODUCT_ROWS):
                factor = vf_set(matrix[row * row_stride + k])
                for part in range(RUN_VECTORS):
                    sums[row * RUN_VECTORS + part] = vf_fma(
                        factor, run[part], sums[row * RUN_VECTORS + part]
                    )
        for row in range(PRODUCT_ROWS):
            for part in range(RUN_VECTORS):
                vf_store(target + part * VF_LANES, sums[row * RUN_VECTORS + part])
            target += target_stride
        matrix += PRODUCT_ROWS * row_stride


cdef class EvenOffsets:
    """0, step, 2 step and so on."""

    cdef Scratch memory
    cdef Py_ssize_t *values

    def __cinit__(self, Py_ssize_t count, Py_ssize_t step):
        cdef Py_ssize_t k
        self.memory = Scratch(count * sizeof(Py_ssize_t) // sizeof(float))
        self.values = <Py_ssize_t *>self.memory.floats
        for k in range(count):
            self.values[k] = k * step


cdef void gather_patches(Runs guide, const float *known, float *patches) noexcept nogil:
    """A tap on an unknown pixel takes the patch's centre instead."""
    cdef Py_ssize_t part, k, at
    cdef vf centre, tap
    for part in range(RUN_VECTORS):
        centre = vf_load(guide.first + part * VF_LANES)
        for k in range(guide.count):
            at = guide.offsets[k] + part * VF_LANES
            tap = vf_select_lt(vf_set(0), vf_load(known + at), vf_load(guide.first + at), centre)
            vf_store(patches + k * PIXEL_RUN + part * VF_LANES, tap)


cdef void apply_rbf(
    Runs patches, float norm_weight, const float *offsets, Py_ssize_t n_landmarks, float *products
) noexcept nogil:
    cdef Py_ssize_t part, k
    cdef vf[RUN_VECTORS] norms, others  # Two chains of additions overlap.
    cdef vf tap, exponent
    for part in range(RUN_VECTORS):
        norms[part] = others[part] = vf_set(0)
    for k in range(patches.count):
        for part in range(RUN_VECTORS):
            tap = vf_load(patches.first + patches.offsets[k] + part * VF_LANES)
            norms[part], others[part] = others[part], vf_fma(tap, tap, norms[part])
    for part in range(RUN_VECTORS):
        norms[part] = vf_add(norms[part], others[part])
    for k in range(n_landmarks):
        for part in range(RUN_VECTORS):
            exponent = vf_add(vf_load(products), vf_set(offsets[k]))
            exponent = vf_fnma(vf_set(norm_weight), norms[part], exponent)
            vf_store(products, vf_exp2(vf_min(exponent, vf_set(0))))
            products += VF_LANES


cdef void apply_square(
    const float *offsets, Py_ssize_t n_landmarks, float *products
) noexcept nogil:
    cdef Py_ssize_t k
    cdef vf base
    for k in range(RUN_VECTORS * n_landmarks):
        base = vf_add(vf_load(products + k * VF_LANES), vf_set(offsets[k // RUN_VECTORS]))
        vf_store(products + k * VF_LANES, vf_mul(base, base))


def project_patches(
    tuple box,
    const float[::1] guide,
    const float[::1] known,
    const Py_ssize_t[::1] taps,
    PatchKernel kernel,
    const float[:, ::1] landmarks,
    const float[::1] offsets,
    float norm_weight,
    const float[:, ::1] mixing,
    float[:, ::1] features,
):
    """Write the features of the patch x round each pixel, with ``p = landmarks @ x``.

    They are ``p`` for the linear kernel, ``mixing @ 2**(p + offsets - norm_weight * x @ x)`` for
    the RBF kernel and ``mixing @ (p + offsets)**2`` for the polynomial one. Both matrices have
    a multiple of four rows. If ``known`` is None, every pixel is.
    """
    cdef Box tile = read_box(box)
    cdef Py_ssize_t n_taps = taps.shape[0], n_landmarks = landmarks.shape[0]
    cdef Py_ssize_t n_out = n_landmarks if kernel == LINEAR_KERNEL else mixing.shape[0]
    cdef Py_ssize_t length = min(guide.shape[0], features.shape[1]), reach = 0, row, x, k, at, part
    cdef bint has_unknowns = known is not None
    for k in range(n_taps):
        reach = max(reach, abs(taps[k]))
    check_reach(&tile, reach + PIXEL_RUN, min(length, known.shape[0]) if has_unknowns else length)
    if n_landmarks % PRODUCT_ROWS or n_out % PRODUCT_ROWS or n_out < features.shape[0]:
        raise ValueError("The basis does not fit the features.")
    cdef Scratch scratch = Scratch((n_taps + n_landmarks + n_out) * PIXEL_RUN)
    cdef EvenOffsets packed = EvenOffsets(max(n_taps, n_landmarks), PIXEL_RUN)
    cdef float *products = scratch.floats + n_taps * PIXEL_RUN
    cdef float *result = products + (0 if kernel == LINEAR_KERNEL else n_landmarks * PIXEL_RUN)
    cdef Runs patches, similarities = Runs(products, packed.values, n_landmarks)
    cdef unsigned mode
    with nogil:
        mode = flush_denormals()
        for row in range(box_rows(&tile)):
            x = 0
            while x < tile.size[2]:
                at = row_start(&tile, row) + x
                patches = Runs(&guide[at], &taps[0], n_taps)
                if has_unknowns:
                    gather_patches(patches, &known[at], scratch.floats)
                    patches = Runs(scratch.floats, packed.values, n_taps)
                multiply_runs(&landmarks[0, 0], n_landmarks, n_taps, patches, products, PIXEL_RUN)
                if kernel == RBF_KERNEL:
                    apply_rbf(patches, norm_weight, &offsets[0], n_landmarks, products)
                elif kernel == POLYNOMIAL_KERNEL:
                    apply_square(&offsets[0], n_landmarks, products)
                if kernel != LINEAR_KERNEL:
                    multiply_runs(
                        &mixing[0, 0], n_out, n_landmarks, similarities, result, PIXEL_RUN
                    )
                for part in range(min(PIXEL_RUN, tile.size[2] - x) // VF_LANES):
                    for k in range(features.shape[0]):
                        vf_store(
                            &features[k, at + part * VF_LANES],
                            vf_load(result + k * PIXEL_RUN + part * VF_LANES),
                        )
                x += PIXEL_RUN
        restore_denormals(mode)
