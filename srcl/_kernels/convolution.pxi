# The layers of the network that finds optic discs. Features are (row, column, channel).

cdef enum:
    CELL_RUN = 4
    FLOAT_LINE = 16  # float32 values in a cache line, which is also the widest vector


cdef inline Py_ssize_t whole_lines(Py_ssize_t count) noexcept nogil:
    return (count + FLOAT_LINE - 1) // FLOAT_LINE * FLOAT_LINE


cdef struct Convolution:
    const float *weights  # (row, column, input, output), with the outputs in whole lines
    const float *bias
    Py_ssize_t side, depth  # The rows of a window, and the values in each.
    Py_ssize_t pitch, step  # Source floats from row to row, and from window to window.
    Py_ssize_t width  # The outputs, in whole lines.


cdef struct Outputs:
    vf low, middle, high


cdef inline Outputs load_outputs(const float *values, int count) noexcept nogil:
    cdef Outputs outputs
    outputs.low = vf_load(values)
    outputs.middle = vf_load(values + VF_LANES) if count > 1 else outputs.low
    outputs.high = vf_load(values + 2 * VF_LANES) if count > 2 else outputs.low
    return outputs


cdef inline Outputs add_input(Outputs sums, float value, Outputs taps, int count) noexcept nogil:
    cdef vf factor = vf_set(value)
    sums.low = vf_fma(factor, taps.low, sums.low)
    if count > 1:
        sums.middle = vf_fma(factor, taps.middle, sums.middle)
    if count > 2:
        sums.high = vf_fma(factor, taps.high, sums.high)
    return sums


cdef inline void store_outputs(float *values, Outputs outputs, int count) noexcept nogil:
    vf_store(values, outputs.low)
    if count > 1:
        vf_store(values + VF_LANES, outputs.middle)
    if count > 2:
        vf_store(values + 2 * VF_LANES, outputs.high)


cdef inline void convolve_run(
    const Convolution *layer, const float *window, Py_ssize_t output, int count, float *cells
) noexcept nogil:
    """Write one to three vectors of outputs, from this one on, for four cells side by side."""
    cdef Py_ssize_t row, step = layer.step, width = layer.width
    cdef const float *weights = layer.weights + output
    cdef const float *at
    cdef const float *end
    cdef Outputs taps, a, b, c, d
    a = b = c = d = load_outputs(layer.bias + output, count)
    for row in range(layer.side):
        at = window + row * layer.pitch
        end = at + layer.depth
        while at < end:
            taps = load_outputs(weights, count)
            a = add_input(a, at[0], taps, count)
            b = add_input(b, at[step], taps, count)
            c = add_input(c, at[2 * step], taps, count)
            d = add_input(d, at[3 * step], taps, count)
            at, weights = at + 1, weights + width
    store_outputs(cells + output, a, count)
    store_outputs(cells + output + width, b, count)
    store_outputs(cells + output + 2 * width, c, count)
    store_outputs(cells + output + 3 * width, d, count)


cdef void convolve_cells(
    const Convolution *layer, const float *window, Py_ssize_t n_outputs, float *cells
) noexcept nogil:
    cdef Py_ssize_t n_left, output = 0
    while output < n_outputs:
        n_left = (n_outputs - output + VF_LANES - 1) // VF_LANES
        if n_left == 1:
            convolve_run(layer, window, output, 1, cells)
            output += VF_LANES
        elif n_left % 3:
            convolve_run(layer, window, output, 2, cells)
            output += 2 * VF_LANES
        else:
            convolve_run(layer, window, output, 3, cells)
            output += 3 * VF_LANES


cdef void pad_features(
    const float[:, :, ::1] features,
    Py_ssize_t reach,
    Py_ssize_t pitch,
    Py_ssize_t size,
    float *padded,
) noexcept nogil:
    """Fill ``size`` values with zeros, and the features from ``reach`` cells down and across."""
    cdef Py_ssize_t y, start, done = 0, length = features.shape[1] * features.shape[2]
    for y in range(features.shape[0]):
        start = (y + reach) * pitch + reach * features.shape[2]
        memset(padded + done, 0, (start - done) * sizeof(float))
        memcpy(padded + start, &features[y, 0, 0], length * sizeof(float))
        done = start + length
    memset(padded + done, 0, (size - done) * sizeof(float))


def convolve(
    const float[:, :, ::1] features,
    const float[:, ::1] weights,
    const float[::1] bias,
    float floor,
    float[:, :, ::1] target,
):
    """Apply a layer of 1x1 or 3x3 windows, with zeros all round, and raise it to ``floor``.

    The weights are (row x column x input, output), and they and the bias have their outputs filled
    up to a multiple of 16. The stride is the size of the features over that of the target.
    """
    cdef Py_ssize_t y, x, k, channel, n_in = features.shape[2], n_out = target.shape[2]
    cdef Py_ssize_t reach = weights.shape[0] > n_in, stride = features.shape[0] // target.shape[0]
    cdef Py_ssize_t pitch = (features.shape[1] + 2 * reach + stride * CELL_RUN) * n_in
    cdef Py_ssize_t size = (features.shape[0] + 2 * reach) * pitch
    cdef Workspace workspace = Workspace()
    cdef float *padded = workspace.floats(size)
    cdef float *cells = workspace.floats(CELL_RUN * weights.shape[1])
    cdef float *cell
    cdef Convolution layer = Convolution(
        weights=&weights[0, 0],
        bias=&bias[0],
        side=2 * reach + 1,
        depth=(2 * reach + 1) * n_in,
        pitch=pitch,
        step=stride * n_in,
        width=weights.shape[1],
    )
    with nogil:
        pad_features(features, reach, pitch, size, padded)
        for y in range(target.shape[0]):
            x = 0
            while x < target.shape[1]:
                convolve_cells(&layer, padded + stride * (y * pitch + x * n_in), n_out, cells)
                for k in range(min(<Py_ssize_t>CELL_RUN, target.shape[1] - x)):
                    cell = &target[y, x + k, 0]
                    for channel in range(n_out):
                        cell[channel] = max(cells[k * layer.width + channel], floor)
                x += CELL_RUN


def convolve_by_winograd(
    const float[:, :, ::1] features,
    const float[:, ::1] weights,
    const float[::1] bias,
    float[:, :, ::1] target,
):
    """Do what `convolve` does for 3x3 windows, a stride of 1 and a floor of 0, four rows at a time.

    The weights have Winograd's six points in place of their three rows.
    """
    cdef Py_ssize_t x, k, point, channel, top = 0, n_in = features.shape[2]
    cdef Py_ssize_t n_runs = (target.shape[1] + CELL_RUN - 1) // CELL_RUN, width = weights.shape[1]
    cdef Py_ssize_t pitch = whole_lines((n_runs * CELL_RUN + 2) * n_in)
    cdef Py_ssize_t size = (features.shape[0] + WINOGRAD_SIDE + 1) * pitch
    cdef Py_ssize_t length = n_runs * CELL_RUN * width
    cdef Workspace workspace = Workspace()
    cdef float *padded = workspace.floats(size)
    cdef float *points = workspace.floats(6 * pitch)
    cdef float *products = workspace.floats(6 * length)
    cdef float *zeros = workspace.floats(width)
    cdef float *cell
    cdef Convolution layer = Convolution(
        weights=NULL, bias=NULL, side=1, depth=3 * n_in, pitch=0, step=n_in, width=width
    )
    with nogil:
        pad_features(features, 1, pitch, size, padded)
        memset(zeros, 0, width * sizeof(float))
        memset(products, 0, 6 * length * sizeof(float))
        while top < target.shape[0]:
            for x in range(pitch // VF_LANES):
                to_points(padded + top * pitch + x * VF_LANES, pitch, points + x * VF_LANES, pitch)
            for point in range(6):
                layer.weights = &weights[point * layer.depth, 0]
                # Each of the four rows takes the second point once.
                layer.bias = &bias[0] if point == 1 else zeros
                for x in range(n_runs):
                    convolve_cells(
                        &layer,
                        points + point * pitch + x * CELL_RUN * n_in,
                        target.shape[2],
                        products + point * length + x * CELL_RUN * width,
                    )
            for x in range(length // VF_LANES):
                cell = products + x * VF_LANES
                from_points(cell, length, cell, length, RECTIFY)
            for k in range(min(<Py_ssize_t>WINOGRAD_SIDE, target.shape[0] - top)):
                for x in range(target.shape[1]):
                    cell = &target[top + k, x, 0]
                    for channel in range(target.shape[2]):
                        cell[channel] = products[k * length + x * width + channel]
            top += WINOGRAD_SIDE


def add_doubled(const float[:, :, ::1] coarse, float[:, :, ::1] fine):
    """Add each coarse cell to the 2x2 fine ones that it covers."""
    cdef Py_ssize_t y, x, channel
    with nogil:
        for y in range(fine.shape[0]):
            for x in range(fine.shape[1]):
                for channel in range(fine.shape[2]):
                    fine[y, x, channel] += coarse[y // 2, x // 2, channel]
