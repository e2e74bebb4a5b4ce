# Patches to kernel principal components, two vectors of pixels at a time.

cdef enum:
    PIXEL_RUN = 2 * VF_LANES
    PRODUCT_ROWS = 4

cdef enum PatchKernel:
    LINEAR_KERNEL
    RBF_KERNEL
    POLYNOMIAL_KERNEL


cdef void multiply_run(
    const float *matrix, Py_ssize_t n_out, Py_ssize_t n_in, const float *source, float *target
) noexcept nogil:
    """target = matrix @ source, where each entry of source and target is a run of pixels."""
    cdef Py_ssize_t block, k
    cdef const float *rows
    cdef vf left, right, factor, a0, a1, b0, b1, c0, c1, d0, d1
    for block in range(n_out // PRODUCT_ROWS):
        rows = matrix + block * PRODUCT_ROWS * n_in
        a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = vf_set(0)
        for k in range(n_in):
            left = vf_load(source + k * PIXEL_RUN)
            right = vf_load(source + k * PIXEL_RUN + VF_LANES)
            factor = vf_set(rows[k])
            a0, a1 = vf_fma(factor, left, a0), vf_fma(factor, right, a1)
            factor = vf_set(rows[n_in + k])
            b0, b1 = vf_fma(factor, left, b0), vf_fma(factor, right, b1)
            factor = vf_set(rows[2 * n_in + k])
            c0, c1 = vf_fma(factor, left, c0), vf_fma(factor, right, c1)
            factor = vf_set(rows[3 * n_in + k])
            d0, d1 = vf_fma(factor, left, d0), vf_fma(factor, right, d1)
        vf_store(target, a0)
        vf_store(target + VF_LANES, a1)
        vf_store(target + 2 * VF_LANES, b0)
        vf_store(target + 3 * VF_LANES, b1)
        vf_store(target + 4 * VF_LANES, c0)
        vf_store(target + 5 * VF_LANES, c1)
        vf_store(target + 6 * VF_LANES, d0)
        vf_store(target + 7 * VF_LANES, d1)
        target += PRODUCT_ROWS * PIXEL_RUN


cdef void gather_patches(
    const float *guide,
    const float *known,
    const Py_ssize_t *taps,
    Py_ssize_t n_taps,
    float *patches,
) noexcept nogil:
    """A tap on an unknown pixel takes the patch's centre instead."""
    cdef Py_ssize_t half, k, at
    cdef vf centre, tap
    for half in range(2):
        centre = vf_load(guide + half * VF_LANES)
        for k in range(n_taps):
            at = taps[k] + half * VF_LANES
            tap = vf_select_lt(vf_set(0), vf_load(known + at), vf_load(guide + at), centre)
            vf_store(patches + k * PIXEL_RUN + half * VF_LANES, tap)


cdef void apply_rbf(
    const float *patches,
    const float *tap_weights,
    Py_ssize_t n_taps,
    const float *offsets,
    Py_ssize_t n_landmarks,
    float *products,
) noexcept nogil:
    cdef Py_ssize_t half, k
    cdef vf norm, tap, exponent
    cdef float *at
    for half in range(2):
        norm = vf_set(0)
        for k in range(n_taps):
            tap = vf_load(patches + k * PIXEL_RUN + half * VF_LANES)
            norm = vf_fma(vf_mul(tap, vf_set(tap_weights[k])), tap, norm)
        for k in range(n_landmarks):
            at = products + k * PIXEL_RUN + half * VF_LANES
            exponent = vf_sub(vf_add(vf_load(at), vf_set(offsets[k])), norm)
            vf_store(at, vf_exp2(vf_min(exponent, vf_set(0))))


cdef void apply_square(
    const float *offsets, Py_ssize_t n_landmarks, float *products
) noexcept nogil:
    cdef Py_ssize_t k
    cdef vf base
    for k in range(2 * n_landmarks):
        base = vf_add(vf_load(products + k * VF_LANES), vf_set(offsets[k // 2]))
        vf_store(products + k * VF_LANES, vf_mul(base, base))


def project_patches(
    tuple box,
    const float[::1] guide,
    const float[::1] known,
    const Py_ssize_t[::1] taps,
    PatchKernel kernel,
    const float[:, ::1] landmarks,
    const float[::1] offsets,
    const float[::1] tap_weights,
    const float[:, ::1] mixing,
    float[:, ::1] features,
):
    """Write the features of the patch x round each pixel, with ``p = landmarks @ x``.

    They are ``p`` for the linear kernel, ``mixing @ 2**(p + offsets - tap_weights @ x**2)`` for
    the RBF kernel and ``mixing @ (p + offsets)**2`` for the polynomial one. Both matrices have
    a multiple of four rows.
    """
    cdef Box tile = read_box(box)
    cdef Py_ssize_t n_taps = taps.shape[0], n_landmarks = landmarks.shape[0]
    cdef Py_ssize_t n_out = n_landmarks if kernel == LINEAR_KERNEL else mixing.shape[0]
    cdef Py_ssize_t reach = 0, row, x, k, at
    for k in range(n_taps):
        reach = max(reach, abs(taps[k]))
    check_reach(&tile, reach + PIXEL_RUN, min(guide.shape[0], known.shape[0], features.shape[1]))
    if n_landmarks % PRODUCT_ROWS or n_out % PRODUCT_ROWS or n_out < features.shape[0]:
        raise ValueError("The basis does not fit the features.")
    cdef Scratch scratch = Scratch((n_taps + n_landmarks + n_out) * PIXEL_RUN)
    cdef float *patches = scratch.floats
    cdef float *products = patches + n_taps * PIXEL_RUN
    cdef float *result = products + (0 if kernel == LINEAR_KERNEL else n_landmarks * PIXEL_RUN)
    cdef unsigned mode
    with nogil:
        mode = flush_denormals()
        for row in range(box_rows(&tile)):
            x = 0
            while x < tile.size[2]:
                at = row_start(&tile, row) + x
                gather_patches(&guide[at], &known[at], &taps[0], n_taps, patches)
                multiply_run(&landmarks[0, 0], n_landmarks, n_taps, patches, products)
                if kernel == RBF_KERNEL:
                    apply_rbf(patches, &tap_weights[0], n_taps, &offsets[0], n_landmarks, products)
                elif kernel == POLYNOMIAL_KERNEL:
                    apply_square(&offsets[0], n_landmarks, products)
                if kernel != LINEAR_KERNEL:
                    multiply_run(&mixing[0, 0], n_out, n_landmarks, products, result)
                for k in range(features.shape[0]):
                    vf_store(&features[k, at], vf_load(result + k * PIXEL_RUN))
                    if x + VF_LANES < tile.size[2]:
                        vf_store(
                            &features[k, at + VF_LANES], vf_load(result + k * PIXEL_RUN + VF_LANES)
                        )
                x += PIXEL_RUN
        restore_denormals(mode)
