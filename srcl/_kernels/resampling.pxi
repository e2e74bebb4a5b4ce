# Reading parts of a photograph, (row, column, 3) with any strides, into three float32 planes.

from libc.math cimport ceil, floor

ctypedef fused Level:
    unsigned char
    unsigned short
    float


@cython.final
cdef class Triangles(Workspace):
    """The weights of a triangle filter along one axis, which is widened when it shrinks a span.

    It reads only every ``step``th pixel, while that leaves three for each result.
    """

    cdef Py_ssize_t n_samples, n_taps
    cdef Py_ssize_t *samples  # The pixel that each one reads. The border is repeated.
    cdef Py_ssize_t *firsts  # Each result's first sample.
    cdef float *weights

    def __cinit__(self, double start, double stop, Py_ssize_t size, Py_ssize_t length):
        cdef double ratio = (stop - start) / size
        if not (0 <= ratio < 1e9 and fabs(start) < 1e12):
            raise ValueError("The region to resample is not finite, or runs backwards.")
        cdef Py_ssize_t i, k, step = max(<Py_ssize_t>(ratio / 3), 1)
        cdef Py_ssize_t first = <Py_ssize_t>floor(start) - <Py_ssize_t>ratio - 2 * step
        cdef double centre, total, reach = max(ratio / step, 1.0)
        cdef float *weights
        self.n_taps = <Py_ssize_t>ceil(2 * reach)
        self.firsts, self.weights = self.indices(size), self.floats(size * self.n_taps)
        for i in range(size):
            centre = (start + (i + 0.5) * ratio - first - 0.5) / step
            self.firsts[i] = <Py_ssize_t>floor(centre - reach) + 1
            weights, total = self.weights + i * self.n_taps, 0
            for k in range(self.n_taps):
                weights[k] = max(reach - fabs(self.firsts[i] + k - centre), 0.0)
                total += weights[k]
            for k in range(self.n_taps):
                weights[k] /= total
        self.n_samples = self.firsts[size - 1] + self.n_taps
        self.samples = self.indices(self.n_samples)
        for i in range(self.n_samples):
            self.samples[i] = min(max(first + i * step, 0), length - 1)


cdef void read_row(
    const Level *row,
    const Py_ssize_t *columns,
    Py_ssize_t count,
    const Py_ssize_t *strides,
    float *line,
) noexcept nogil:
    """Write the pixels of these rising columns, each with its three channels together."""
    cdef Py_ssize_t x, channel
    cdef Py_ssize_t across = strides[1] // <Py_ssize_t>sizeof(Level)
    cdef Py_ssize_t deep = strides[2] // <Py_ssize_t>sizeof(Level)
    for x in range(count):
        for channel in range(3):
            line[3 * x + channel] = row[columns[x] * across + channel * deep]


def resample(const Level[:, :, :] image, box, float white, float[:, :, ::1] planes):
    """Filter a box of the image to the planes' size, and divide it by ``white``."""
    cdef Py_ssize_t y, x, k, channel, height = planes.shape[1], width = planes.shape[2]
    cdef Triangles down = Triangles(box[0], box[2], height, image.shape[0])
    cdef Triangles across = Triangles(box[1], box[3], width, image.shape[1])
    cdef Py_ssize_t length = 3 * across.n_samples, n_read = down.firsts[0]
    cdef float *recent = down.floats(down.n_taps * length)
    cdef float *blend = down.floats(length)
    cdef const float *line
    cdef float weight, red, green, blue
    with nogil:
        for y in range(height):
            memset(blend, 0, length * sizeof(float))
            for k in range(down.firsts[y], down.firsts[y] + down.n_taps):
                if k >= n_read:
                    read_row(
                        &image[down.samples[k], 0, 0],
                        across.samples,
                        across.n_samples,
                        image.strides,
                        recent + k % down.n_taps * length,
                    )
                    n_read = k + 1
                weight = down.weights[y * down.n_taps + k - down.firsts[y]]
                line = recent + k % down.n_taps * length
                for x in range(length):
                    blend[x] += weight * line[x]
            for x in range(width):
                red = green = blue = 0
                line = blend + 3 * across.firsts[x]
                for k in range(across.n_taps):
                    weight = across.weights[x * across.n_taps + k]
                    red += weight * line[3 * k]
                    green += weight * line[3 * k + 1]
                    blue += weight * line[3 * k + 2]
                planes[0, y, x], planes[1, y, x], planes[2, y, x] = red, green, blue
            for channel in range(3):
                for x in range(width):
                    planes[channel, y, x] /= white


def sample_pixels(
    const Level[:, :, :] image,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] columns,
    float white,
    float[:, :, ::1] planes,
):
    """Average equal squares of the pixels where the rows and columns cross, over ``white``."""
    cdef Py_ssize_t y, x, k, channel, width = planes.shape[2], length = 3 * columns.shape[0]
    cdef Py_ssize_t side = rows.shape[0] // planes.shape[1]
    cdef Workspace workspace = Workspace()
    cdef float *line = workspace.floats(length)
    cdef float *sums = workspace.floats(length)
    cdef float *target
    with nogil:
        for y in range(planes.shape[1]):
            read_row(&image[rows[side * y], 0, 0], &columns[0], side * width, image.strides, sums)
            for k in range(side * y + 1, side * (y + 1)):
                read_row(&image[rows[k], 0, 0], &columns[0], side * width, image.strides, line)
                for x in range(length):
                    sums[x] += line[x]
            for channel in range(3):
                target = &planes[channel, y, 0]
                for x in range(width):
                    target[x] = sums[3 * side * x + channel]
                for k in range(1, side):
                    for x in range(width):
                        target[x] += sums[3 * (side * x + k) + channel]
                for x in range(width):
                    target[x] /= white * side * side


def interpolate(
    const float[:, :] plane,
    const double[::1] origin,
    double scale,
    const double[:, ::1] points,
    double[::1] values,
):
    """Write the bilinear value at each ``origin + scale * (row, column)``.

    It is 0 beyond the outer pixels' centres.
    """
    cdef Py_ssize_t i, y, x
    cdef double down, across, upper, lower
    for i in range(points.shape[0]):
        down, across = origin[0] + scale * points[i, 0], origin[1] + scale * points[i, 1]
        values[i] = 0
        if 0 <= down <= plane.shape[0] - 1 and 0 <= across <= plane.shape[1] - 1:
            y = min(<Py_ssize_t>down, plane.shape[0] - 2)
            x = min(<Py_ssize_t>across, plane.shape[1] - 2)
            upper = plane[y, x] + (across - x) * (plane[y, x + 1] - plane[y, x])
            lower = plane[y + 1, x] + (across - x) * (plane[y + 1, x + 1] - plane[y + 1, x])
            values[i] = upper + (down - y) * (lower - upper)
