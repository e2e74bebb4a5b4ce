# The steps of despeckle that treat each pixel alone. A target may be one of the sources.

cdef struct Curve:
    const float *knots
    const float *slopes
    Py_ssize_t n_pieces
    float offset


cdef Curve read_curve(const float[:, ::1] table) except *:
    """Row 0 holds the knots; row 1 the slopes between them, and then the constant term."""
    if table.shape[0] != 2 or table.shape[1] < 1:
        raise ValueError("A curve needs a row of knots and a row of slopes.")
    cdef Py_ssize_t n_pieces = table.shape[1] - 1
    return Curve(&table[0, 0], &table[1, 0], n_pieces, table[1, n_pieces])


cdef inline vf curve_at(const Curve *curve, vf x) noexcept nogil:
    cdef Py_ssize_t k
    cdef vf part, result = vf_set(curve.offset)
    for k in range(curve.n_pieces):
        part = vf_min(vf_max(x, vf_set(curve.knots[k])), vf_set(curve.knots[k + 1]))
        result = vf_fma(part, vf_set(curve.slopes[k]), result)
    return result


cdef Box read_box_within(tuple box, Py_ssize_t length) except *:
    cdef Box tile = read_box(box)
    check_reach(&tile, 0, length)
    return tile


def divide_box(tuple box, const float[::1] totals, float[::1] sums):
    """Turn weighted sums into means, and into zero where there is no weight."""
    cdef Box tile = read_box_within(box, min(totals.shape[0], sums.shape[0]))
    cdef Py_ssize_t row, x, at
    cdef vf total
    with nogil:
        for row in range(box_rows(&tile)):
            at = row_start(&tile, row)
            for x in range(tile.size[2] // VF_LANES):
                total = vf_max(vf_load(&totals[at]), vf_set(1e-20))
                vf_store(&sums[at], vf_div(vf_load(&sums[at]), total))
                at += VF_LANES


def map_box(tuple box, const float[::1] source, const float[:, ::1] table, float[::1] target):
    """Apply a piecewise linear curve."""
    cdef Box tile = read_box_within(box, min(source.shape[0], target.shape[0]))
    cdef Curve curve = read_curve(table)
    cdef Py_ssize_t row, x, at
    with nogil:
        for row in range(box_rows(&tile)):
            at = row_start(&tile, row)
            for x in range(tile.size[2] // VF_LANES):
                vf_store(&target[at], curve_at(&curve, vf_load(&source[at])))
                at += VF_LANES


def unskew_box(
    tuple box,
    const float[::1] values,
    const float[::1] valid,
    const float[::1] estimate,
    const float[::1] levels,
    float bend,
    float cap,
    float mean,
    float slope,
    float[::1] target,
):
    """Bend each residual r, in levels, to ``(exp(bend r) - mean) / slope``, straight past cap."""
    cdef Box tile = read_box_within(
        box,
        min(values.shape[0], valid.shape[0], estimate.shape[0], levels.shape[0], target.shape[0]),
    )
    cdef Py_ssize_t row, x, at
    cdef vf centre, level, residual, capped, bent
    with nogil:
        for row in range(box_rows(&tile)):
            at = row_start(&tile, row)
            for x in range(tile.size[2] // VF_LANES):
                centre, level = vf_load(&estimate[at]), vf_load(&levels[at])
                residual = vf_div(vf_sub(vf_load(&values[at]), centre), level)
                capped = vf_min(residual, vf_set(cap))
                bent = vf_exp2(vf_mul(capped, vf_set(bend * 1.442695041)))
                bent = vf_fma(vf_mul(bent, vf_set(bend)), vf_sub(residual, capped), bent)
                bent = vf_mul(vf_sub(bent, vf_set(mean)), vf_set(1 / slope))
                vf_store(&target[at], vf_mul(vf_fma(bent, level, centre), vf_load(&valid[at])))
                at += VF_LANES


def residual_box(
    tuple box,
    const float[::1] values,
    const float[::1] estimate,
    const float[::1] levels,
    float[::1] target,
):
    """Write what was removed, in levels."""
    cdef Box tile = read_box_within(
        box, min(values.shape[0], estimate.shape[0], levels.shape[0], target.shape[0])
    )
    cdef Py_ssize_t row, x, at
    cdef vf removed
    with nogil:
        for row in range(box_rows(&tile)):
            at = row_start(&tile, row)
            for x in range(tile.size[2] // VF_LANES):
                removed = vf_sub(vf_load(&values[at]), vf_load(&estimate[at]))
                vf_store(&target[at], vf_div(removed, vf_load(&levels[at])))
                at += VF_LANES


def square_box(tuple box, const float[::1] source, const float[::1] valid, float[::1] target):
    """Write the squares of the valid pixels."""
    cdef Box tile = read_box_within(box, min(source.shape[0], valid.shape[0], target.shape[0]))
    cdef Py_ssize_t row, x, at
    cdef vf value
    with nogil:
        for row in range(box_rows(&tile)):
            at = row_start(&tile, row)
            for x in range(tile.size[2] // VF_LANES):
                value = vf_mul(vf_load(&source[at]), vf_load(&valid[at]))
                vf_store(&target[at], vf_mul(value, value))
                at += VF_LANES


def restore_box(
    tuple box,
    const float[::1] detail,
    const float[::1] energy,
    const float[::1] levels,
    float threshold,
    float floor,
    float[::1] estimate,
):
    """Add ``levels * detail * (1 - (1 - floor) * min(threshold / energy, 1))``."""
    cdef Box tile = read_box_within(
        box, min(detail.shape[0], energy.shape[0], levels.shape[0], estimate.shape[0])
    )
    cdef Py_ssize_t row, x, at
    cdef vf lost, limit = vf_set(threshold), withheld = vf_set(threshold * (1 - floor))
    with nogil:
        for row in range(box_rows(&tile)):
            at = row_start(&tile, row)
            for x in range(tile.size[2] // VF_LANES):
                lost = vf_mul(vf_load(&detail[at]), vf_load(&levels[at]))
                lost = vf_fnma(lost, vf_div(withheld, vf_max(vf_load(&energy[at]), limit)), lost)
                vf_store(&estimate[at], vf_add(vf_load(&estimate[at]), lost))
                at += VF_LANES


def change_box(
    tuple box,
    const float[::1] values,
    const float[::1] valid,
    float low,
    float high,
    float[::1] estimate,
):
    """Turn an estimate into its change from a value, that takes none further outside low..high."""
    cdef Box tile = read_box_within(box, min(values.shape[0], valid.shape[0], estimate.shape[0]))
    cdef Py_ssize_t row, x, at
    cdef vf value, bounded
    with nogil:
        for row in range(box_rows(&tile)):
            at = row_start(&tile, row)
            for x in range(tile.size[2] // VF_LANES):
                value = vf_load(&values[at])
                bounded = vf_max(vf_load(&estimate[at]), vf_min(value, vf_set(low)))
                bounded = vf_min(bounded, vf_max(value, vf_set(high)))
                vf_store(&estimate[at], vf_mul(vf_sub(bounded, value), vf_load(&valid[at])))
                at += VF_LANES


def confine_box(tuple box, const float[::1] valid, float limit, float[::1] values):
    """Clip values to plus or minus a limit, and zero those that are not valid, even if NaN."""
    cdef Box tile = read_box_within(box, min(values.shape[0], valid.shape[0]))
    cdef Py_ssize_t row, x, at
    cdef vf value, zero = vf_set(0)
    with nogil:
        for row in range(box_rows(&tile)):
            at = row_start(&tile, row)
            for x in range(tile.size[2] // VF_LANES):
                value = vf_min(vf_max(vf_load(&values[at]), vf_set(-limit)), vf_set(limit))
                vf_store(&values[at], vf_select_lt(zero, vf_load(&valid[at]), value, zero))
                at += VF_LANES
