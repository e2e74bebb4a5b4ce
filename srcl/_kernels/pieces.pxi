# The connected pieces of a mask, found as runs along its rows.

from libc.string cimport memchr


cdef struct PixelRun:
    int row, start, stop
    Py_ssize_t parent  # An earlier run of the same piece, or this one.
    Py_ssize_t size  # Of the piece, in its first run.


cdef inline Py_ssize_t first_run(PixelRun *runs, Py_ssize_t run) noexcept nogil:
    while runs[run].parent != run:
        runs[run].parent = runs[runs[run].parent].parent
        run = runs[run].parent
    return run


cdef inline void join_runs(PixelRun *runs, Py_ssize_t one, Py_ssize_t other) noexcept nogil:
    one, other = first_run(runs, one), first_run(runs, other)
    if one != other:
        runs[max(one, other)].parent = min(one, other)
        runs[min(one, other)].size += runs[max(one, other)].size


@cython.final
cdef class Pieces(Workspace):
    """The pieces of a mask of zeros and ones. With ``diagonal``, pixels join at corners too."""

    cdef PixelRun *runs
    cdef Py_ssize_t count

    def __cinit__(self, const unsigned char[:, ::1] mask, bint diagonal):
        cdef Py_ssize_t y, x, k, above = 0, row_start, most = 1, width = mask.shape[1]
        cdef const unsigned char *line
        cdef const unsigned char *found
        cdef PixelRun *run
        for y in range(mask.shape[0]):
            line = &mask[y, 0]
            most += line[0]
            for x in range(1, width):
                most += line[x] > line[x - 1]
        self.runs = <PixelRun *>self.allocate(most * sizeof(PixelRun))
        for y in range(mask.shape[0]):
            line, row_start = &mask[y, 0], self.count
            found = <const unsigned char *>memchr(line, 1, width)
            while found != NULL:
                run = self.runs + self.count
                run.row, run.start, run.parent = y, found - line, self.count
                found = <const unsigned char *>memchr(found, 0, width - run.start)
                run.stop = width if found == NULL else found - line
                run.size = run.stop - run.start
                while above < row_start and self.runs[above].stop + diagonal <= run.start:
                    above += 1
                k = above
                while k < row_start and self.runs[k].start < run.stop + diagonal:
                    join_runs(self.runs, k, self.count)
                    k += 1
                self.count += 1
                found = <const unsigned char *>memchr(line + run.stop, 1, width - run.stop)
            above = row_start

    def paint_largest(self, unsigned char[:, ::1] target):
        """Set the pixels of the largest piece, or of the first of several as large."""
        cdef Py_ssize_t run, largest = 0
        for run in range(self.count):
            if self.runs[run].size > self.runs[largest].size:
                largest = run
        self.paint(largest, target)

    def paint_at_border(self, unsigned char[:, ::1] target):
        """Set the pixels of the pieces that touch the border, which then count as one."""
        cdef Py_ssize_t k, outer = -1
        cdef PixelRun run
        for k in range(self.count):
            run = self.runs[k]
            if run.row in (0, target.shape[0] - 1) or run.start == 0 or run.stop == target.shape[1]:
                outer = k if outer < 0 else outer
                join_runs(self.runs, outer, k)
        if outer >= 0:
            self.paint(first_run(self.runs, outer), target)

    cdef void paint(self, Py_ssize_t first, unsigned char[:, ::1] target) noexcept:
        cdef Py_ssize_t k
        cdef PixelRun run
        for k in range(first, self.count):
            if first_run(self.runs, k) == first:
                run = self.runs[k]
                memset(&target[run.row, run.start], 1, run.stop - run.start)
