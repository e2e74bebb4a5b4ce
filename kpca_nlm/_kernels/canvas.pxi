# Kernels on the flat, zero-bordered planes of kpca_nlm._arrays.canvas. A neighbour is a flat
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
