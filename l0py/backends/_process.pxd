cdef bint forked  # This is a forked child of a process that had started a driver.
cdef bint leaking  # Destructors must leave the drivers alone.

cdef int refuse_fork() except -1
