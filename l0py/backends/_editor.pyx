"""The part of the back ends' interface that changes the launches of a closed list."""

from l0py.backends._interface cimport Launch, NativeList


cdef class NativeEditor:
    """It serves the one list with which `NativeContext.create_mutable_list` returned it."""

    cdef object identify(self, NativeList commands, const Launch* launch):
        """An identity for the launch, which must be the next command, or None if it can't be changed."""
        raise NotImplementedError

    cdef bint change(
        self, NativeList commands, identity, const Launch* old, const Launch* new
    ) except -1:
        """Changes a launch's arguments and sizes, in a list that is closed and not in flight.

        If it returns False or raises, the list is fit only to be reset.
        """
        raise NotImplementedError

    def needs_plain_list(self, error: BaseException) -> bool:
        """Whether a launch failed with this error only because the list is mutable."""
        raise NotImplementedError
