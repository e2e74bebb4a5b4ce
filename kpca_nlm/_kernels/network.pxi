# The layers of despeckle's network. Features are (row, column, channel) inside a border of one
# cell of zeros, and ``used`` has no border. Cells that are not used hold zeros and cost no work.
# Each layer gathers a few sites into a small matrix, multiplies it by the weights, and scatters it.

from libc.string cimport memcpy, memset

cdef enum:
    SITES = 6
    CHANNEL_UNIT = 16  # the widest vector of any build
    WINOGRAD_POINTS = 36

cdef enum LayerKind:
    SAME_GRID
    COARSER_GRID
    FINER_GRID


cdef struct Layer:
    const float *source
    const float *weights
    const unsigned char *used
    const float *level  # of the speckle at each cell, for a layer that rectifies
    const float *bias  # for each channel, at a level of 1
    float *target
    float *gathered
    float *products
    Py_ssize_t n_in, n_out  # channels of the source and the target
    Py_ssize_t source_pitch, target_pitch  # floats from row to row
    Py_ssize_t height, width  # of used, and of the target within its border
    LayerKind kind
    Outcome outcome


cdef struct Sites:
    Py_ssize_t count
    Py_ssize_t row[SITES]
    Py_ssize_t column[SITES]


ctypedef void (*SiteStep)(const Layer *, const Sites *) noexcept nogil


cdef struct ChannelRun:
    vf low, high


cdef inline ChannelRun add_product(
    ChannelRun total, float value, ChannelRun weights
) noexcept nogil:
    cdef vf factor = vf_set(value)
    total.low = vf_fma(factor, weights.low, total.low)
    if VF_LANES < CHANNEL_UNIT:
        total.high = vf_fma(factor, weights.high, total.high)
    return total


cdef inline void store_run(float *target, ChannelRun run) noexcept nogil:
    vf_store(target, run.low)
    if VF_LANES < CHANNEL_UNIT:
        vf_store(target + VF_LANES, run.high)


cdef inline void multiply_sites(
    const float *left, const float *right, float *product, Py_ssize_t depth, Py_ssize_t width
) noexcept nogil:
    """product = left @ right, of shapes (SITES, depth) and (depth, width), summed in registers."""
    cdef Py_ssize_t column = 0
    cdef const float *upper
    cdef const float *lower
    cdef const float *row
    cdef ChannelRun weights, a, b, c, d, e, f
    while column < width:
        weights.low = weights.high = vf_set(0)
        a = b = c = d = e = f = weights
        upper, lower, row = left, left + 3 * depth, right + column
        while upper < left + depth:
            weights.low = vf_load(row)
            if VF_LANES < CHANNEL_UNIT:
                weights.high = vf_load(row + VF_LANES)
            a = add_product(a, upper[0], weights)
            b = add_product(b, upper[depth], weights)
            c = add_product(c, upper[2 * depth], weights)
            d = add_product(d, lower[0], weights)
            e = add_product(e, lower[depth], weights)
            f = add_product(f, lower[2 * depth], weights)
            upper, lower, row = upper + 1, lower + 1, row + width
        store_run(product + column, a)
        store_run(product + column + width, b)
        store_run(product + column + 2 * width, c)
        store_run(product + column + 3 * width, d)
        store_run(product + column + 4 * width, e)
        store_run(product + column + 5 * width, f)
        column += min(2 * VF_LANES, CHANNEL_UNIT)


cdef inline float *target_cell(const Layer *layer, Py_ssize_t y, Py_ssize_t x) noexcept nogil:
    return layer.target + (y + 1) * layer.target_pitch + (x + 1) * layer.n_out


cdef inline void winograd_gather(
    const float *window, Py_ssize_t pitch, Py_ssize_t width, float *points
) noexcept nogil:
    """Transform one vector of channels of a 6x6 window."""
    cdef Py_ssize_t k, step = SITES * width
    cdef float halfway[WINOGRAD_POINTS * VF_LANES]
    for k in range(6):
        to_points(window + k * pitch, width, halfway + k * 6 * VF_LANES, VF_LANES)
    for k in range(6):
        to_points(halfway + k * VF_LANES, 6 * VF_LANES, points + k * step, 6 * step)


cdef inline void winograd_scatter(
    const float *points, Py_ssize_t width, Outcome outcome, float *cells, Py_ssize_t pitch
) noexcept nogil:
    """Transform one vector of a site's products back into its 4x4 cells."""
    cdef Py_ssize_t k, step = SITES * width
    cdef float halfway[WINOGRAD_POINTS * VF_LANES]
    for k in range(6):
        from_points(points + k * step, 6 * step, halfway + k * VF_LANES, 6 * VF_LANES, REPLACE)
    for k in range(WINOGRAD_SIDE):
        from_points(halfway + k * 6 * VF_LANES, VF_LANES, cells + k * pitch, width, outcome)


cdef inline Py_ssize_t count_used(
    const Layer *layer, Py_ssize_t y, Py_ssize_t x, Py_ssize_t span
) noexcept nogil:
    cdef Py_ssize_t row, column, count = 0
    for row in range(span):
        for column in range(span):
            count += layer.used[(y + row) * layer.width + x + column]
    return count


cdef inline void clear_unused(
    const Layer *layer, Py_ssize_t y, Py_ssize_t x, Py_ssize_t span
) noexcept nogil:
    cdef Py_ssize_t row, column, k
    cdef float *cell
    if count_used(layer, y, x, span) == span * span:
        return
    for row in range(y, y + span):
        for column in range(x, x + span):
            if not layer.used[row * layer.width + column]:
                cell = target_cell(layer, row, column)
                for k in range(layer.n_out // VF_LANES):
                    vf_store(cell + k * VF_LANES, vf_set(0))


cdef inline void rectify_site(
    const Layer *layer, Py_ssize_t y, Py_ssize_t x, Py_ssize_t width
) noexcept nogil:
    """Add the biases, in proportion to each cell's level, and keep what is positive."""
    cdef Py_ssize_t row, column, k
    cdef const float *bias = layer.bias
    cdef const float *levels
    cdef float *cell
    cdef vf level, biased
    for row in range(y, y + WINOGRAD_SIDE):
        cell, levels = target_cell(layer, row, x), layer.level + row * layer.width + x
        for column in range(WINOGRAD_SIDE):
            level = vf_set(levels[column])
            for k in range(width // VF_LANES):
                biased = vf_fma(level, vf_load(bias + k * VF_LANES), vf_load(cell))
                put(cell, biased, RECTIFY)
                cell += VF_LANES


# A small number of channels is fixed at compile time, as the loops over it are short.
cdef struct Sixteen:
    char unused

cdef struct ThirtyTwo:
    char unused

cdef struct AnyNumber:
    char unused

ctypedef fused Channels:
    Sixteen
    ThirtyTwo
    AnyNumber


cdef void step_3x3(const Channels *kind, const Layer *layer, const Sites *sites) noexcept nogil:
    """Winograd's F(4x4, 3x3), which takes 36 products where the plain sum takes 144."""
    cdef Py_ssize_t width = layer.n_in
    if Channels is Sixteen:
        width = 16
    elif Channels is ThirtyTwo:
        width = 32
    cdef Py_ssize_t site, k, y, x, pitch = layer.source_pitch
    cdef Outcome outcome = ADD if layer.outcome == ADD else REPLACE
    cdef const float *at
    # Each point's products take the place of the point before, which halves the cache they need.
    cdef float *products = layer.gathered
    cdef float *gathered = products + SITES * width
    cdef float *cells
    for site in range(sites.count):
        at = layer.source + sites.row[site] * pitch + sites.column[site] * width
        for k in range(width // VF_LANES):
            winograd_gather(at + k * VF_LANES, pitch, width, gathered + site * width + k * VF_LANES)
    for k in range(WINOGRAD_POINTS):
        at = layer.weights + k * width * width
        multiply_sites(gathered + k * SITES * width, at, products + k * SITES * width, width, width)
    for site in range(sites.count):
        y, x = sites.row[site], sites.column[site]
        at, cells = products + site * width, target_cell(layer, y, x)
        for k in range(width // VF_LANES):
            winograd_scatter(at + k * VF_LANES, width, outcome, cells + k * VF_LANES, pitch)
        if layer.outcome == RECTIFY:
            rectify_site(layer, y, x, width)
        clear_unused(layer, y, x, WINOGRAD_SIDE)


cdef void step_same(const Layer *layer, const Sites *sites) noexcept nogil:
    if layer.n_in == 16:
        step_3x3(<Sixteen *> NULL, layer, sites)
    elif layer.n_in == 32:
        step_3x3(<ThirtyTwo *> NULL, layer, sites)
    else:
        step_3x3(<AnyNumber *> NULL, layer, sites)


cdef inline void copy_vectors(float *target, const float *source, Py_ssize_t count) noexcept nogil:
    """Copy a run too short to be worth a call of memcpy."""
    cdef Py_ssize_t k
    for k in range(count // CHANNEL_UNIT):
        memcpy(target + k * CHANNEL_UNIT, source + k * CHANNEL_UNIT, CHANNEL_UNIT * sizeof(float))


cdef inline void head_run(
    const float *window, Py_ssize_t pitch, const float *weights, float *cells
) noexcept nogil:
    """One run of channels of four cells side by side, each from a 4x4 window of the picture."""
    cdef Py_ssize_t _, x
    cdef ChannelRun taps, a, b, c, d
    taps.low = taps.high = vf_set(0)
    a = b = c = d = taps
    for _ in range(4):
        for x in range(4):
            taps.low = vf_load(weights)
            if VF_LANES < CHANNEL_UNIT:
                taps.high = vf_load(weights + VF_LANES)
            a, b = add_product(a, window[x], taps), add_product(b, window[x + 2], taps)
            c, d = add_product(c, window[x + 4], taps), add_product(d, window[x + 6], taps)
            weights += CHANNEL_UNIT
        window += pitch
    store_run(cells, a)
    store_run(cells + CHANNEL_UNIT, b)
    store_run(cells + 2 * CHANNEL_UNIT, c)
    store_run(cells + 3 * CHANNEL_UNIT, d)


cdef void step_head(const Layer *layer, const Sites *sites) noexcept nogil:
    cdef Py_ssize_t site, y, x, k, pitch = layer.source_pitch
    cdef Py_ssize_t run = min(2 * VF_LANES, CHANNEL_UNIT)
    cdef const float *window
    cdef float *cells
    for site in range(sites.count):
        x = sites.column[site]
        for y in range(sites.row[site], sites.row[site] + WINOGRAD_SIDE):
            window, cells = layer.source + 2 * (y * pitch + x), target_cell(layer, y, x)
            for k in range(CHANNEL_UNIT // run):
                head_run(window, pitch, layer.weights + k * run, cells + k * run)
        clear_unused(layer, sites.row[site], x, WINOGRAD_SIDE)


cdef void step_down(const Layer *layer, const Sites *sites) noexcept nogil:
    cdef Py_ssize_t site, run = 2 * layer.n_in, pitch = layer.source_pitch
    cdef const float *window
    cdef float *cell
    for site in range(sites.count):
        window = layer.source + (2 * sites.row[site] + 1) * pitch
        window += (2 * sites.column[site] + 1) * layer.n_in
        copy_vectors(layer.gathered + 2 * site * run, window, run)
        copy_vectors(layer.gathered + (2 * site + 1) * run, window + pitch, run)
    multiply_sites(layer.gathered, layer.weights, layer.products, 2 * run, layer.n_out)
    for site in range(sites.count):
        cell = target_cell(layer, sites.row[site], sites.column[site])
        copy_vectors(cell, layer.products + site * layer.n_out, layer.n_out)


cdef void step_up(const Layer *layer, const Sites *sites) noexcept nogil:
    cdef Py_ssize_t site, k, v, y, x, n_in = layer.n_in, n_out = layer.n_out
    cdef const float *at
    cdef float *cell
    for site in range(sites.count):
        y, x = sites.row[site] // 2 + 1, sites.column[site] // 2 + 1
        at = layer.source + y * layer.source_pitch + x * n_in
        copy_vectors(layer.gathered + site * n_in, at, n_in)
    multiply_sites(layer.gathered, layer.weights, layer.products, n_in, 4 * n_out)
    for site in range(sites.count):
        y, x = sites.row[site], sites.column[site]
        for k in range(2):
            cell, at = target_cell(layer, y + k, x), layer.products + (4 * site + 2 * k) * n_out
            for v in range(2 * n_out // VF_LANES):
                put(cell + v * VF_LANES, vf_load(at + v * VF_LANES), ADD)
        clear_unused(layer, y, x, 2)


cdef inline void visit_sites(
    const Layer *layer, SiteStep step, Py_ssize_t span, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """Run a step on each site, a square of ``span`` cells, that has a used cell.

    Sites are counted row by row, in groups of SITES, from group ``first`` to group ``stop``.
    """
    cdef Sites sites
    cdef Py_ssize_t _, n_across = layer.width // span
    cdef Py_ssize_t y = first * SITES // n_across * span, x = first * SITES % n_across * span
    sites.count = 0
    for _ in range(first * SITES, min(stop * SITES, layer.height // span * n_across)):
        if count_used(layer, y, x, span):
            sites.row[sites.count], sites.column[sites.count] = y, x
            sites.count += 1
            if sites.count == SITES:
                step(layer, &sites)
                sites.count = 0
        elif layer.outcome != ADD:
            clear_unused(layer, y, x, span)
        x += span
        if x == layer.width:
            y, x = y + span, 0
    if sites.count:
        step(layer, &sites)


cdef void apply_to_groups(
    const void *work, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t member
) noexcept nogil:
    cdef Layer layer = (<const Layer *> work)[0]
    cdef unsigned mode = flush_denormals()
    layer.gathered += member * workspace_size(layer.n_in, layer.n_out)
    layer.products = layer.gathered + 4 * SITES * layer.n_in
    if layer.kind == SAME_GRID:
        visit_sites(&layer, step_same, WINOGRAD_SIDE, first, stop)
    elif layer.kind == FINER_GRID:
        visit_sites(&layer, step_up, 2, first, stop)
    elif layer.n_in == 1:
        visit_sites(&layer, step_head, WINOGRAD_SIDE, first, stop)
    else:
        visit_sites(&layer, step_down, 1, first, stop)
    restore_denormals(mode)


cdef inline Py_ssize_t workspace_size(Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    return SITES * ((WINOGRAD_POINTS + 1) * n_in + 4 * n_out)


def apply_layer(
    Crew crew not None,
    LayerKind kind,
    Outcome outcome,
    const float[:, :, ::1] source,
    const float[:, ::1] weights,
    const unsigned char[:, ::1] used,
    float[:, :, ::1] target,
    const float[:, ::1] level=None,
    const float[::1] bias=None,
):
    """Write the cells of ``target``, whose sides within its border are multiples of four.

    The weights are (36 x channels, channels) in Winograd's form for the same grid. For a coarser
    grid they are (window x inputs, outputs), and replace the target; the window is 4x4 for one
    input and else 2x2. For a finer grid they are (inputs, 4 x outputs), and add to the target.
    A layer that rectifies first adds ``bias`` times the ``level`` of each cell.
    """
    cdef Py_ssize_t height = used.shape[0], width = used.shape[1]
    cdef Py_ssize_t n_in = source.shape[2], n_out = target.shape[2]
    cdef bint is_head = kind == COARSER_GRID and n_in == 1 and n_out == CHANNEL_UNIT
    if kind == SAME_GRID:
        expected = height, width, WINOGRAD_POINTS * n_in, n_out
    elif kind == COARSER_GRID:
        expected = 2 * height, 2 * width, 16 if is_head else 4 * n_in, n_out
    else:
        expected = height // 2, width // 2, n_in, 4 * n_out
    if (
        (source.shape[0] - 2, source.shape[1] - 2, weights.shape[0], weights.shape[1]) != expected
        or (target.shape[0] - 2, target.shape[1] - 2) != (height, width)
        or n_out % CHANNEL_UNIT
        or (n_in % CHANNEL_UNIT and not is_head)
        or (kind == SAME_GRID and n_in != n_out)
        or (height | width) % WINOGRAD_SIDE
    ):
        raise ValueError("The layer does not fit its features.")
    if outcome == RECTIFY and (
        level is None
        or bias is None
        or (level.shape[0], level.shape[1], bias.shape[0]) != (height, width, n_out)
    ):
        raise ValueError("The level or the bias does not fit the layer.")
    cdef Py_ssize_t n_floats = crew.size * workspace_size(n_in, n_out)
    cdef Scratch scratch = Scratch(n_floats)
    # A group of too few sites leaves rows of the matrix that are multiplied but not read.
    memset(scratch.floats, 0, n_floats * sizeof(float))
    cdef Layer layer = Layer(
        source=&source[0, 0, 0],
        weights=&weights[0, 0],
        used=&used[0, 0],
        level=NULL,
        bias=NULL,
        target=&target[0, 0, 0],
        gathered=scratch.floats,
        products=NULL,
        n_in=n_in,
        n_out=n_out,
        source_pitch=source.shape[1] * n_in,
        target_pitch=target.shape[1] * n_out,
        height=height,
        width=width,
        kind=kind,
        outcome=outcome,
    )
    if outcome == RECTIFY:
        layer.level, layer.bias = &level[0, 0], &bias[0]
    cdef Py_ssize_t span = 2 if kind == FINER_GRID else 1
    if kind == SAME_GRID or is_head:
        span = WINOGRAD_SIDE
    with nogil:
        crew.run(apply_to_groups, &layer, (height * width // (span * span) + SITES - 1) // SITES)
