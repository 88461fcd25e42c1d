/* What the two files that talk to Python share. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "kernel.h"

/* The buffers and the copy of the positions that one call holds. */
typedef struct {
    Py_buffer buffers[2 * MAX_ARRAYS + 2];
    int count;
    double *positions;
} Holdings;

void release(Holdings *);

/* These return 0 for anything that the kernel does not take, with no exception set. */
int read_size(PyObject *, Size *);
int read_threads(PyObject *, Threads *);
int read_view(Holdings *, PyObject *, int writable, View *);
int read_start(PyObject *, Size count, Positions *);
int read_starts(Holdings *, const View *, Size length, Size coordinates, Positions *);
int read_positions(Holdings *, const View *, Positions *);

Size element_count(const View *);
int is_dense(const View *);
int has_float_rows(const View *);
