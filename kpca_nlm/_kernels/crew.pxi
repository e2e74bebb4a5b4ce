# Threads for kernels that take about a millisecond each. Waking a thread, and passing it the GIL,
# costs a good part of that, so helpers stay awake between kernels and never take the GIL.

cdef extern from "atomic.h" nogil:
    long counter_get(long *counter)
    void counter_set(long *counter, long value)
    long counter_add(long *counter, long step)  # Returns the value before.
    void spin_once()
    void yield_core()
    void sleep_briefly()

cdef enum:
    LARGEST_CREW = 16
    PARTS_PER_MEMBER = 16
    # A wait spins for some microseconds, offers its core for about a millisecond, and then sleeps.
    SPINS = 200
    YIELDS = 3000


ctypedef void (*Task)(
    const void *work, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t member
) noexcept nogil


cdef struct Counter:
    long value
    char rest_of_cache_line[120]


cdef inline void wait_a_little(Py_ssize_t *n_waits) noexcept nogil:
    n_waits[0] += 1
    if n_waits[0] < SPINS:
        spin_once()
    elif n_waits[0] < SPINS + YIELDS:
        yield_core()
    else:
        sleep_briefly()


cdef class Crew:
    """The thread that calls the kernels, and up to ``size - 1`` others that call `serve`.

    Each member has a share of a kernel's parts, and then takes those that the others have not
    begun. So a helper that comes late, or never, holds nothing up.
    """

    cdef readonly Py_ssize_t size
    cdef Task task
    cdef const void *work
    cdef Py_ssize_t count
    cdef Counter parts_left[LARGEST_CREW]
    cdef Counter n_unfinished, n_joined, is_dismissed

    def __cinit__(self, Py_ssize_t size):
        self.size = min(max(size, 1), <Py_ssize_t> LARGEST_CREW)

    def serve(self):
        """Help with each kernel until `dismiss` is called."""
        cdef Py_ssize_t n_waits = 0, member = counter_add(&self.n_joined.value, 1) + 1
        with nogil:
            while member < self.size and not counter_get(&self.is_dismissed.value):
                if self.take_parts(member):
                    n_waits = 0
                wait_a_little(&n_waits)

    def dismiss(self):
        counter_set(&self.is_dismissed.value, 1)

    cdef void run(self, Task task, const void *work, Py_ssize_t count) noexcept nogil:
        """Call the task on ranges that cover 0 to ``count``, and wait for them all."""
        cdef Py_ssize_t member, n_waits = 0
        if self.size == 1:
            task(work, 0, count, 0)
            return
        self.task, self.work, self.count = task, work, count
        counter_set(&self.n_unfinished.value, self.size * PARTS_PER_MEMBER)
        for member in range(self.size):
            counter_set(&self.parts_left[member].value, PARTS_PER_MEMBER)
        self.take_parts(0)
        while counter_get(&self.n_unfinished.value):
            wait_a_little(&n_waits)

    cdef bint take_parts(self, Py_ssize_t member) noexcept nogil:
        cdef Py_ssize_t k, owner, left, part, first, stop, n_parts = self.size * PARTS_PER_MEMBER
        cdef bint has_worked = False
        for k in range(self.size):
            owner = (member + k) % self.size
            while counter_get(&self.parts_left[owner].value) > 0:
                # The task is read only once a part is won, since it may be the next kernel's.
                left = counter_add(&self.parts_left[owner].value, -1)
                if left > 0:
                    part = (owner + 1) * PARTS_PER_MEMBER - left
                    first, stop = self.count * part // n_parts, self.count * (part + 1) // n_parts
                    if first < stop:
                        self.task(self.work, first, stop, member)
                    counter_add(&self.n_unfinished.value, -1)
                    has_worked = True
        return has_worked
