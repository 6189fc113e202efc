/* The parts of _locks.pyx that need C's macros. Where Python has a GIL, they compile to plain code or none. */
#pragma once
#include <Python.h>

/* C forbids a jump into the scope of this type. So a lock that an error could skip, because it isn't the
 * first statement of its block, fails to compile in every build. */
#define L0PY_FORBID_JUMPS(object) typedef char l0py_lock_comes_first[1 + !(object)] __attribute__((unused))

#ifdef Py_GIL_DISABLED

/* Python's shutdown stops daemon threads for good, and one of them may just have been handed the lock. */
#define L0PY_LOCK_UNTIL_RETURN(object)                                                \
    L0PY_FORBID_JUMPS(object);                                                        \
    PyCriticalSection l0py_section __attribute__((cleanup(PyCriticalSection_End)));   \
    PyCriticalSection_Begin(&l0py_section, Py_IsFinalizing() ? Py_None : (PyObject *)(object))

/* This puts the object into the state that CPython itself gives it once its two counts are merged. */
static inline void l0py_disown(PyObject *object) {
    if (_Py_IsOwnedByCurrentThread(object) && !object->ob_ref_shared) {
        object->ob_ref_shared = _Py_REF_SHARED((Py_ssize_t)object->ob_ref_local, _Py_REF_MERGED);
        object->ob_ref_local = 0;
        object->ob_tid = 0;
    }
}

#define l0py_add_one(counter) __atomic_add_fetch(counter, 1, __ATOMIC_RELAXED)
#define l0py_set_if_zero(word, value) __sync_bool_compare_and_swap(word, 0, value)
#define l0py_publish(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)

#else

#define L0PY_LOCK_UNTIL_RETURN(object) L0PY_FORBID_JUMPS(object)

#define l0py_disown(object) ((void)0)
#define l0py_add_one(counter) (++*(counter))
#define l0py_set_if_zero(word, value) (*(word) ? 0 : (*(word) = (value), 1))
#define l0py_publish(word, value) (*(word) = (value))

#endif
