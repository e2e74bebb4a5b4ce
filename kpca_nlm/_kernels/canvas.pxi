# Kernels on the flat, zero-bordered planes of kpca_nlm._canvas. A neighbour is a flat
# offset, so one loop serves 2-D and 3-D, and a row is a whole number of vectors on any build.

from libc.stdlib cimport free, malloc

from srcl._runtime.simd cimport (
    VF_LANES,
    flush_denormals,
    restore_denormals,
    vf,
    vf_add,
    vf_div,
    vf_exp2,
    vf_fma,
    vf_fnma,
    vf_load,
    vf_max,
    vf_min,
    vf_mul,
    vf_select_lt,
    vf_set,
    vf_store,
    vf_sub,
)


cdef struct Box:
    Py_ssize_t start
    Py_ssize_t size[3]
    Py_ssize_t stride[3]


cdef Box read_box(tuple box) except *:
    cdef Box result
    (
        result.start,
        result.size[0], result.size[1], result.size[2],
        result.stride[0], result.stride[1],
    ) = box
    result.stride[2] = 1
    if min(result.size[0], result.size[1], result.size[2]) < 1 or result.size[2] % VF_LANES:
        raise ValueError("A box must be a whole number of vectors wide, and not empty.")
    return result


cdef inline Py_ssize_t box_rows(const Box *box) noexcept nogil:
    return box.size[0] * box.size[1]


cdef inline Py_ssize_t row_start(const Box *box, Py_ssize_t row) noexcept nogil:
    if box.size[0] == 1:
        return box.start + row * box.stride[1]
    return box.start + row // box.size[1] * box.stride[0] + row % box.size[1] * box.stride[1]


cdef inline Py_ssize_t whole_vectors(Py_ssize_t count) noexcept nogil:
    return (count + VF_LANES - 1) // VF_LANES * VF_LANES


cdef inline Box packed_box(const Box *box) noexcept nogil:
    """A box of the same size whose rows follow each other, for a workspace."""
    cdef Box packed = box[0]
    packed.start = 0
    packed.stride[1] = box.size[2]
    packed.stride[0] = box.size[1] * box.size[2]
    return packed


cdef int check_reach(const Box *box, Py_ssize_t reach, Py_ssize_t length) except -1:
    """Refuse to read or write outside a plane of this length."""
    if box.start < reach or row_start(box, box_rows(box) - 1) + box.size[2] + reach > length:
        raise ValueError("A kernel would reach outside its plane.")
    return 0


cdef class Scratch:
    """Floats that start on a cache line, and are freed with the object."""

    cdef void *memory
    cdef float *floats

    def __cinit__(self, Py_ssize_t count):
        self.memory = malloc(count * sizeof(float) + 64)
        if self.memory == NULL:
            raise MemoryError
        self.floats = <float *> ((<size_t> self.memory + 63) & ~(<size_t> 63))

    def __dealloc__(self):
        free(self.memory)


cdef void correlate_row(
    const float *source,
    Py_ssize_t step,
    const float *taps,
    Py_ssize_t n_taps,
    float *target,
    Py_ssize_t width,
) noexcept nogil:
    """Looks only ahead of the element that it writes, so source may be target."""
    cdef Py_ssize_t x = 0, k
    cdef const float *at
    cdef vf tap, a, b, c, d
    while x + 4 * VF_LANES <= width:
        a = b = c = d = vf_set(0)
        for k in range(n_taps):
            tap = vf_set(taps[k])
            at = source + x + k * step
            a = vf_fma(tap, vf_load(at), a)
            b = vf_fma(tap, vf_load(at + VF_LANES), b)
            c = vf_fma(tap, vf_load(at + 2 * VF_LANES), c)
            d = vf_fma(tap, vf_load(at + 3 * VF_LANES), d)
        vf_store(target + x, a)
        vf_store(target + x + VF_LANES, b)
        vf_store(target + x + 2 * VF_LANES, c)
        vf_store(target + x + 3 * VF_LANES, d)
        x += 4 * VF_LANES
    while x < width:
        a = vf_set(0)
        for k in range(n_taps):
            a = vf_fma(vf_set(taps[k]), vf_load(source + x + k * step), a)
        vf_store(target + x, a)
        x += VF_LANES


def smooth_box(
    tuple box,
    const float[::1] source,
    const float[::1] taps_z,
    const float[::1] taps_y,
    const float[::1] taps_x,
    float[::1] target,
):
    """Correlate with centred taps along each axis."""
    cdef Box tile = read_box(box)
    cdef Py_ssize_t n_z = taps_z.shape[0], n_y = taps_y.shape[0], n_x = taps_x.shape[0]
    cdef Py_ssize_t reach = n_z // 2 * tile.stride[0] + n_y // 2 * tile.stride[1] + n_x // 2
    cdef Py_ssize_t width = whole_vectors(tile.size[2] + n_x - 1), height = tile.size[1] + n_y - 1
    check_reach(&tile, reach + VF_LANES, min(source.shape[0], target.shape[0]))
    cdef Scratch scratch = Scratch((height + 1) * width)
    cdef float *line = scratch.floats
    cdef float *sheet = line + width
    cdef const float *rows
    cdef Py_ssize_t z, y, corner, step
    cdef unsigned mode
    with nogil:
        mode = flush_denormals()
        for z in range(tile.size[0]):
            corner = tile.start + z * tile.stride[0]
            rows, step = &source[corner - reach], tile.stride[1]
            if n_z > 1:
                for y in range(height):
                    correlate_row(
                        rows + y * step, tile.stride[0], &taps_z[0], n_z, sheet + y * width, width
                    )
                rows, step = sheet, width
            for y in range(tile.size[1]):
                correlate_row(rows + y * step, step, &taps_y[0], n_y, line, width)
                correlate_row(
                    line, 1, &taps_x[0], n_x, &target[corner + y * tile.stride[1]], tile.size[2]
                )
        restore_denormals(mode)
