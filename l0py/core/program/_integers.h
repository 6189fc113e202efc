/* Reads a small int straight from its object, which saves a call for each number in a launch. */
#pragma once
#include <Python.h>

static inline int l0py_read_integer(PyObject *value, int64_t *result) {
    PyLongObject *integer = (PyLongObject *)value;
#if PY_VERSION_HEX >= 0x030C0000
    if (PyUnstable_Long_IsCompact(integer)) {
        *result = PyUnstable_Long_CompactValue(integer);
        return 1;
    }
#else
    if (Py_SIZE(integer) == 1) {
        *result = integer->ob_digit[0];
        return 1;
    }
#endif
    int overflow;
    *result = PyLong_AsLongLongAndOverflow(value, &overflow);
    return !overflow;
}
