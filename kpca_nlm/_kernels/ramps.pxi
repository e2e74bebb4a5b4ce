# From the last layer of despeckle's network to its estimate of each pixel.

cdef struct Ramps:
    const float *cells  # from the first one within the border
    const float *picture
    const unsigned char *tissue
    float *mean
    Py_ssize_t width, cell_pitch
    float slope


cdef void add_ramp_rows(
    const void *work, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t _member
) noexcept nogil:
    cdef Ramps ramps = (<const Ramps *> work)[0]
    cdef Py_ssize_t y, x, k, at
    cdef const float *cell
    cdef float own, gain
    for y in range(first, stop):
        cell = ramps.cells + y // 2 * ramps.cell_pitch + 2 * (y % 2)
        for x in range(ramps.width // 2):
            for k in range(2):
                at = y * ramps.width + 2 * x + k
                own = ramps.slope * (ramps.picture[at] - ramps.mean[at])
                gain = cell[k] + (min(own, cell[8 + k]) - min(own, cell[4 + k]))
                ramps.mean[at] += gain if ramps.tissue[at] else 0
            cell += CHANNEL_UNIT


def add_ramps(
    Crew crew not None,
    const float[:, :, ::1] cells,
    const float[:, ::1] picture,
    const unsigned char[:, ::1] tissue,
    float slope,
    float[:, ::1] mean,
):
    """Turn the tissue's local mean into its estimate, from cells without their top border.

    A cell holds a base for each of its 2x2 pixels, then the starts and the ends of four ramps.
    With ``d = slope * (picture - mean)``, a pixel gains ``base + min(d, end) - min(d, start)``.
    """
    cdef Py_ssize_t height = mean.shape[0], width = mean.shape[1]
    if (
        (picture.shape[0], picture.shape[1]) != (height, width)
        or (tissue.shape[0], tissue.shape[1]) != (height, width)
        or 2 * cells.shape[0] < height
        or 2 * cells.shape[1] - 4 < width
        or cells.shape[2] != CHANNEL_UNIT
    ):
        raise ValueError("The cells do not fit the picture.")
    if height == 0:
        return
    cdef Ramps ramps = Ramps(
        cells=&cells[0, 1, 0],
        picture=&picture[0, 0],
        tissue=&tissue[0, 0],
        mean=&mean[0, 0],
        width=width,
        cell_pitch=cells.shape[1] * CHANNEL_UNIT,
        slope=slope,
    )
    with nogil:
        crew.run(add_ramp_rows, &ramps, height)
