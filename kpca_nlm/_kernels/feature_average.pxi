# Non-local means over feature vectors. Each shift stands for its opposite too, so a weight is
# computed once for both of its pixels, and four shifts share each load of a pixel's features.

cdef enum:
    SHIFT_GROUP = 4


cdef struct ShiftGroup:
    Py_ssize_t offset[SHIFT_GROUP]
    Py_ssize_t back[SHIFT_GROUP]  # the same shifts in the workspace
    const float *prior  # log2 of each shift's weight between equal patches
    Box region  # the pixels whose weights the tile needs, on the canvas
    Box work  # and in the workspace
    Py_ssize_t corner  # where the tile starts in the workspace
    Py_ssize_t plane  # floats from one shift's weights to the next


cdef void plan_group(const Box *tile, const Py_ssize_t *shifts, ShiftGroup *group) noexcept nogil:
    cdef Py_ssize_t axis, k, after
    cdef Py_ssize_t before[3]
    group.region = tile[0]
    for axis in range(3):
        before[axis] = after = 0
        for k in range(SHIFT_GROUP):
            before[axis] = max(before[axis], shifts[3 * k + axis])
            after = max(after, -shifts[3 * k + axis])
        group.region.start -= before[axis] * tile.stride[axis]
        group.region.size[axis] += before[axis] + after
    group.region.size[2] = whole_vectors(group.region.size[2])
    group.work = packed_box(&group.region)
    group.plane = group.work.size[0] * group.work.stride[0]
    group.corner = flat_offset(&group.work, before)
    for k in range(SHIFT_GROUP):
        group.offset[k] = flat_offset(tile, shifts + 3 * k)
        group.back[k] = flat_offset(&group.work, shifts + 3 * k)


cdef inline Py_ssize_t flat_offset(const Box *box, const Py_ssize_t *shift) noexcept nogil:
    return shift[0] * box.stride[0] + shift[1] * box.stride[1] + shift[2]


cdef inline vf less_square(vf total, vf own, const float *other) noexcept nogil:
    cdef vf difference = vf_sub(own, vf_load(other))
    return vf_fnma(difference, difference, total)


cdef void weigh_row(
    const ShiftGroup *group,
    const float *features,
    Py_ssize_t n_features,
    Py_ssize_t feature_stride,
    const float *precisions,
    float *weights,
) noexcept nogil:
    cdef Py_ssize_t s0 = group.offset[0], s1 = group.offset[1]
    cdef Py_ssize_t s2 = group.offset[2], s3 = group.offset[3]
    cdef Py_ssize_t x = 0, width = group.work.size[2], plane = group.plane, _
    cdef const float *prior = group.prior
    cdef const float *at
    cdef vf own, e0, e1, e2, e3
    while x < width:
        e0 = e1 = e2 = e3 = vf_set(0)
        at = features + x
        for _ in range(n_features):
            own = vf_load(at)
            e0 = less_square(e0, own, at + s0)
            e1 = less_square(e1, own, at + s1)
            e2 = less_square(e2, own, at + s2)
            e3 = less_square(e3, own, at + s3)
            at += feature_stride
        at = precisions + x
        own = vf_load(at)
        e0 = vf_mul(e0, vf_max(own, vf_load(at + s0)))
        e1 = vf_mul(e1, vf_max(own, vf_load(at + s1)))
        e2 = vf_mul(e2, vf_max(own, vf_load(at + s2)))
        e3 = vf_mul(e3, vf_max(own, vf_load(at + s3)))
        vf_store(weights + x, vf_exp2(vf_add(e0, vf_set(prior[0]))))
        vf_store(weights + x + plane, vf_exp2(vf_add(e1, vf_set(prior[1]))))
        vf_store(weights + x + 2 * plane, vf_exp2(vf_add(e2, vf_set(prior[2]))))
        vf_store(weights + x + 3 * plane, vf_exp2(vf_add(e3, vf_set(prior[3]))))
        x += VF_LANES


cdef void accumulate_row(
    const ShiftGroup *group,
    const float *weights,
    const float *values,
    const float *valid,
    float *sums,
    float *totals,
    Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t x = 0, k
    cdef Py_ssize_t offset[SHIFT_GROUP]
    cdef const float *ahead[SHIFT_GROUP]
    cdef const float *behind[SHIFT_GROUP]
    cdef vf weight, weighted, total
    for k in range(SHIFT_GROUP):
        offset[k] = group.offset[k]
        ahead[k] = weights + k * group.plane
        behind[k] = ahead[k] - group.back[k]
    while x < width:
        weighted, total = vf_load(sums + x), vf_load(totals + x)
        for k in range(SHIFT_GROUP):
            weight = vf_load(ahead[k] + x)
            weighted = vf_fma(weight, vf_load(values + x + offset[k]), weighted)
            total = vf_fma(weight, vf_load(valid + x + offset[k]), total)
            weight = vf_load(behind[k] + x)
            weighted = vf_fma(weight, vf_load(values + x - offset[k]), weighted)
            total = vf_fma(weight, vf_load(valid + x - offset[k]), total)
        vf_store(sums + x, weighted)
        vf_store(totals + x, total)
        x += VF_LANES


def average_features(
    tuple box,
    const float[:, ::1] features,
    const float[::1] precisions,
    const float[::1] values,
    const float[::1] valid,
    const Py_ssize_t[:, ::1] shifts,
    const float[::1] priors,
    float[::1] target,
):
    """Average the valid pixels at plus and minus each (z, y, x) shift, and the pixel itself.

    Two valid pixels weigh ``2**(prior - p * squared feature distance)``, where p is the greater of
    their ``precisions``. ``values`` is zero where ``valid`` is, and the shifts come in fours.
    """
    cdef Box tile = read_box(box), tile_work
    cdef Py_ssize_t n_groups = shifts.shape[0] // SHIFT_GROUP, width = tile.size[2]
    cdef Py_ssize_t length = min(
        features.shape[1], precisions.shape[0], values.shape[0], valid.shape[0], target.shape[0]
    )
    cdef Py_ssize_t n_pixels = box_rows(&tile) * width, largest = 0, g, k, row, at, x
    cdef ShiftGroup group
    check_reach(&tile, 0, length)
    for g in range(n_groups):
        plan_group(&tile, &shifts[g * SHIFT_GROUP, 0], &group)
        largest = max(largest, group.plane)
        for k in range(SHIFT_GROUP):
            check_reach(&group.region, abs(group.offset[k]), length)
    cdef Scratch scratch = Scratch(2 * n_pixels + SHIFT_GROUP * largest)
    cdef float *sums = scratch.floats
    cdef float *totals = sums + n_pixels
    cdef float *weights = totals + n_pixels
    cdef vf mean
    cdef unsigned mode
    with nogil:
        mode = flush_denormals()
        for row in range(box_rows(&tile)):
            at = row_start(&tile, row)
            for x in range(width):
                sums[row * width + x] = values[at + x]
                totals[row * width + x] = 1
        for g in range(n_groups):
            plan_group(&tile, &shifts[g * SHIFT_GROUP, 0], &group)
            group.prior = &priors[g * SHIFT_GROUP]
            for row in range(box_rows(&group.region)):
                at = row_start(&group.region, row)
                weigh_row(
                    &group, &features[0, at], features.shape[0], features.shape[1],
                    &precisions[at], weights + row * group.work.size[2],
                )
            tile_work = tile
            tile_work.start, tile_work.stride = group.corner, group.work.stride
            for row in range(box_rows(&tile)):
                at = row_start(&tile, row)
                accumulate_row(
                    &group,
                    weights + row_start(&tile_work, row),
                    &values[at],
                    &valid[at],
                    sums + row * width,
                    totals + row * width,
                    width,
                )
        for row in range(box_rows(&tile)):
            at = row_start(&tile, row)
            for x in range(width // VF_LANES):
                k = row * width + x * VF_LANES
                mean = vf_div(vf_load(sums + k), vf_load(totals + k))
                k = at + x * VF_LANES
                vf_store(&target[k], vf_mul(mean, vf_load(&valid[k])))
        restore_denormals(mode)
