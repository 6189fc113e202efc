from l0py.backends._interface cimport NativeMemory


cdef class DriverMemory(NativeMemory):
    cdef str kind  # It is device, host or shared.
    cdef size_t allocation_size  # The size of the driver's whole allocation, of which this can be a part.
    cdef bint advised_to_device  # It was ever given the advice `prefer_device`.
