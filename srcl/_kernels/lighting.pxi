# Taking the lighting out of a view, for the network that finds optic discs.

from libc.math cimport fabsf

from srcl._runtime.simd cimport vf_abs, vf_bits_as_int, vf_select_lt, vf_shift_bits, vf_sub_bits


cdef inline vf vf_log(vf x) noexcept nogil:
    """The natural logarithm of positive numbers, from the series of artanh for the mantissa."""
    cdef vf one = vf_set(1), rounder = vf_set(12582912)
    # Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
    cdef vf exponent = vf_fma(vf_bits_as_int(x), vf_set(1.0 / 8388608), vf_set(12582912 - 127))
    cdef vf mantissa = vf_sub_bits(x, vf_shift_bits(exponent, 23))
    cdef vf ratio = vf_div(vf_sub(mantissa, one), vf_add(mantissa, one))
    cdef vf square = vf_mul(ratio, ratio)
    cdef vf series = vf_fma(vf_set(2.0 / 9), square, vf_set(2.0 / 7))
    series = vf_fma(vf_fma(series, square, vf_set(2.0 / 5)), square, vf_set(2.0 / 3))
    series = vf_mul(ratio, vf_fma(series, square, vf_set(2)))
    return vf_fma(vf_sub(exponent, rounder), vf_set(0.6931471805599453), series)


cdef inline vf vf_arcsinh(vf x) noexcept nogil:
    cdef vf size = vf_log(vf_add(vf_abs(x), vf_sqrt(vf_fma(x, x, vf_set(1)))))
    return vf_select_lt(x, vf_set(0), vf_sub(vf_set(0), size), size)


cdef struct Blur:
    # The blur of a plane X is spread_down @ gather_down @ X @ gather_across @ spread_across.
    const float *gather_down
    const float *spread_down
    const float *gather_across
    const float *spread_across
    Py_ssize_t height, width, rank
    float *narrow
    float *small
    const float *zeros


cdef void multiply_matrices(
    const Blur *blur,
    const float *left,
    const float *right,
    Py_ssize_t height,
    Py_ssize_t depth,
    Py_ssize_t width,
    float *product,
) noexcept nogil:
    cdef Py_ssize_t row = 0
    cdef Convolution layer = Convolution(
        weights=right, bias=blur.zeros, side=1, depth=depth, pitch=0, step=depth, width=width
    )
    while row < height:
        convolve_cells(&layer, left + row * depth, width, product + row * width)
        row += CELL_RUN


cdef void blur_plane(const Blur *blur, float *plane) noexcept nogil:
    cdef Py_ssize_t height = blur.height, width = blur.width, rank = blur.rank
    multiply_matrices(blur, blur.gather_down, plane, rank, height, width, blur.narrow)
    multiply_matrices(blur, blur.narrow, blur.gather_across, rank, width, rank, blur.small)
    multiply_matrices(blur, blur.small, blur.spread_across, rank, rank, width, blur.narrow)
    multiply_matrices(blur, blur.spread_down, blur.narrow, height, rank, width, plane)


cdef void mean_of_visible(
    const Blur *blur, const float *visible, const float *shares, const float *values, float *means
) noexcept nogil:
    cdef Py_ssize_t i, size = blur.height * blur.width
    for i in range(size):
        means[i] = values[i] * visible[i]
    blur_plane(blur, means)
    for i in range(size):
        means[i] *= shares[i]


def remove_lighting(
    const float[:, :, ::1] rgb,
    const float[:, ::1] weight,
    const float[:, ::1] spread_down,
    const float[:, ::1] gather_down,
    const float[:, ::1] spread_across,
    const float[:, ::1] gather_across,
    float[:, :, ::1] view,
):
    """Write the four channels of `srcl.features.disc._network.normalise`.

    ``weight`` is 1 where the view is visible, and else 0. The blur that stands for the lighting
    comes as two narrow factors for each axis. All their sides are multiples of 16.
    """
    cdef Py_ssize_t height = rgb.shape[1], width = rgb.shape[2], rank = gather_down.shape[0]
    cdef Py_ssize_t i, at, channel, size = height * width
    cdef Workspace workspace = Workspace()
    cdef float *detail = workspace.floats(3 * size)
    cdef float *shares = workspace.floats(size)
    cdef float *means = workspace.floats(size)
    cdef float *zeros = workspace.floats(width + rank)
    cdef const float *colours = &rgb[0, 0, 0]
    cdef const float *visible = &weight[0, 0]
    cdef float *result = &view[0, 0, 0]
    cdef vf level
    cdef Blur blur = Blur(
        gather_down=&gather_down[0, 0],
        spread_down=&spread_down[0, 0],
        gather_across=&gather_across[0, 0],
        spread_across=&spread_across[0, 0],
        height=height,
        width=width,
        rank=rank,
        narrow=workspace.floats(rank * width),
        small=workspace.floats(rank * rank),
        zeros=zeros,
    )
    with nogil:
        memset(zeros, 0, (width + rank) * sizeof(float))
        memcpy(shares, visible, size * sizeof(float))
        blur_plane(&blur, shares)
        for i in range(size):
            shares[i] = visible[i] / (fabsf(shares[i]) + <float>1e-4)
            detail[i] = max(colours[i], colours[size + i], colours[2 * size + i])
        mean_of_visible(&blur, visible, shares, detail, means)
        for channel in range(3):
            for i in range(size // VF_LANES):
                at = channel * size + i * VF_LANES
                level = vf_fma(vf_set(0.12), vf_load(means + i * VF_LANES), vf_load(colours + at))
                vf_store(detail + at, vf_log(vf_add(vf_max(level, vf_set(0)), vf_set(1e-4))))
        for channel in range(3):
            mean_of_visible(&blur, visible, shares, detail + channel * size, means)
            for i in range(size):
                detail[channel * size + i] -= means[i]
        for i in range(size):
            means[i] = (fabsf(detail[i]) + fabsf(detail[size + i])) / 2
        mean_of_visible(&blur, visible, shares, means, means)
        for i in range(size):
            means[i] = visible[i] / (means[i] + <float>0.004)
        for channel in range(3):
            for i in range(size // VF_LANES):
                at = channel * size + i * VF_LANES
                level = vf_mul(vf_load(detail + at), vf_load(means + i * VF_LANES))
                vf_store(detail + at, vf_arcsinh(level))
        for i in range(size):
            result[4 * i], result[4 * i + 1] = detail[i], detail[size + i]
            result[4 * i + 2], result[4 * i + 3] = detail[2 * size + i], visible[i]
