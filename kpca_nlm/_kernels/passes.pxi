# The steps before and after despeckle's non-local means, each in one pass over (z, y, x) views.

from cython cimport view

ctypedef const float[:, :, ::view.contiguous] Slices
ctypedef float[:, :, ::view.contiguous] WritableSlices
ctypedef const unsigned char[:, :, ::view.contiguous] SliceMask


cdef inline bint same_shape(const Py_ssize_t *first, const Py_ssize_t *second) noexcept:
    return first[0] == second[0] and first[1] == second[1] and first[2] == second[2]


def set_precisions(Slices removed, float h, float least, WritableSlices precisions):
    """Write ``log2(e) / max(h * removed, least)**2``."""
    cdef Py_ssize_t z, y, x, width = removed.shape[2]
    cdef const float *source
    cdef float *target
    cdef float scale
    if not same_shape(removed.shape, precisions.shape):
        raise ValueError("The planes do not fit the picture.")
    with nogil:
        for z in range(removed.shape[0]):
            for y in range(removed.shape[1]):
                source, target = &removed[z, y, 0], &precisions[z, y, 0]
                for x in range(width):
                    scale = max(h * source[x], least)
                    target[x] = <float> 1.442695041 / (scale * scale)


def take_change(Slices estimate, SliceMask changing, float low, float high, WritableSlices values):
    """Replace each value by its step to the estimate, or by 0 where it is not changing.

    An estimate passes ``low`` or ``high`` no further than its value does.
    """
    cdef Py_ssize_t z, y, x, width = values.shape[2]
    cdef const float *source
    cdef const unsigned char *used
    cdef float *target
    cdef float own
    if not (same_shape(estimate.shape, values.shape) and same_shape(changing.shape, values.shape)):
        raise ValueError("The planes do not fit the picture.")
    with nogil:
        for z in range(values.shape[0]):
            for y in range(values.shape[1]):
                source, used, target = &estimate[z, y, 0], &changing[z, y, 0], &values[z, y, 0]
                for x in range(width):
                    own = target[x]
                    target[x] = used[x] * (min(max(source[x], min(own, low)), max(own, high)) - own)
