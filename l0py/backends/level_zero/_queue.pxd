from l0py.raw cimport capi as ze


cdef void** gather(bytearray room, tuple natives) except NULL
cdef ze.ze_command_queue_desc_t describe_queue(group, index, priority) except *
