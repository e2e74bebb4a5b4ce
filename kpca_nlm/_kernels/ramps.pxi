# From the last layer of despeckle's network to its estimate of each pixel.

cdef enum:
    RAMP_RUN = 32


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
    cdef Py_ssize_t y, run, x, at
    cdef const float *cell
    cdef const float *picture
    cdef const unsigned char *tissue
    cdef float *mean
    cdef float own, gain
    cdef float bases[RAMP_RUN]
    cdef float starts[RAMP_RUN]
    cdef float ends[RAMP_RUN]
    for y in range(first, stop):
        cell = ramps.cells + y // 2 * ramps.cell_pitch + 2 * (y % 2)
        for run in range(ramps.width // RAMP_RUN):
            for x in range(RAMP_RUN // 2):
                memcpy(bases + 2 * x, cell, 2 * sizeof(float))
                memcpy(starts + 2 * x, cell + 4, 2 * sizeof(float))
                memcpy(ends + 2 * x, cell + 8, 2 * sizeof(float))
                cell += CHANNEL_UNIT
            at = y * ramps.width + run * RAMP_RUN
            picture, tissue, mean = ramps.picture + at, ramps.tissue + at, ramps.mean + at
            for x in range(RAMP_RUN):
                own = ramps.slope * (picture[x] - mean[x])
                gain = bases[x] + (min(own, ends[x]) - min(own, starts[x]))
                bases[x] = mean[x] + gain * tissue[x]
            memcpy(mean, bases, sizeof(bases))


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
        or width % RAMP_RUN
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
