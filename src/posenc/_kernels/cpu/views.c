/* Arrays and positions from Python objects.
 *
 * An array is an object with the buffer protocol, where uint16 stands for bfloat16. Tensors have
 * none, so they come as (address, shape, strides in elements or None if dense, dtype). */
#include "binding.h"

#include <stdlib.h>

#define MAX_POSITION (INT64_C(1) << 53)

void release(Holdings *held) {
    while (held->count) PyBuffer_Release(&held->buffers[--held->count]);
    free(held->positions);
}

static int decline(void) {
    PyErr_Clear();
    return 0;
}

int read_size(PyObject *object, Size *size) {
    if (!PyLong_CheckExact(object)) return 0;
    *size = PyLong_AsSsize_t(object);
    return *size == -1 && PyErr_Occurred() ? decline() : 1;
}

static int read_sizes(PyObject *tuple, int count, Size *sizes) {
    if (!PyTuple_Check(tuple) || PyTuple_Size(tuple) != count) return 0;
    for (int i = 0; i < count; i++)
        if (!read_size(PyTuple_GetItem(tuple, i), &sizes[i])) return 0;
    return 1;
}

int read_threads(PyObject *tuple, Threads *threads) {
    Size both[2];
    if (!read_sizes(tuple, 2, both)) return 0;
    *threads = (Threads){(int)smaller(both[0], MAX_THREADS), both[1] != 0};
    return 1;
}

static int read_tensor(PyObject *tuple, View *view) {
    Size dtype;
    if (PyTuple_Size(tuple) != 4 || !read_size(PyTuple_GetItem(tuple, 3), &dtype)) return 0;
    PyObject *shape = PyTuple_GetItem(tuple, 1), *strides = PyTuple_GetItem(tuple, 2);
    if (!PyTuple_Check(shape) || PyTuple_Size(shape) > MAX_DIMS) return 0;
    view->data = PyLong_AsVoidPtr(PyTuple_GetItem(tuple, 0));
    if (!view->data) return decline();
    view->dtype = (Dtype)dtype;
    view->ndim = (int)PyTuple_Size(shape);
    if (!read_sizes(shape, view->ndim, view->shape)) return 0;
    if (strides != Py_None && !read_sizes(strides, view->ndim, view->strides)) return 0;
    Size dense = 1;
    for (int d = view->ndim - 1; d >= 0; dense *= view->shape[d--])
        view->strides[d] = (strides == Py_None ? dense : view->strides[d]) * size_of(view->dtype);
    return 1;
}

static int read_buffer(Holdings *held, PyObject *object, int writable, View *view) {
    Py_buffer *buffer = &held->buffers[held->count];
    if (PyObject_GetBuffer(object, buffer, writable ? PyBUF_RECORDS : PyBUF_RECORDS_RO))
        return decline();
    held->count++;
    if (buffer->ndim > MAX_DIMS || !buffer->format[0] || buffer->format[1]) return 0;
    switch (buffer->format[0]) {
    case 'd': view->dtype = FLOAT64; break;
    case 'f': view->dtype = FLOAT32; break;
    case 'e': view->dtype = FLOAT16; break;
    case 'H': view->dtype = BFLOAT16; break;
    case 'i':
    case 'l':
    case 'q': view->dtype = buffer->itemsize == 8 ? INTEGER64 : INTEGER32; break;
    default: return 0;
    }
    view->data = buffer->buf;
    view->ndim = buffer->ndim;
    for (int d = 0; d < view->ndim; d++) {
        view->shape[d] = buffer->shape[d];
        view->strides[d] = buffer->strides[d];
    }
    return 1;
}

/* Empty and unaligned arrays are declined. */
int read_view(Holdings *held, PyObject *object, int writable, View *view) {
    int is_tensor = PyTuple_CheckExact(object);
    if (!(is_tensor ? read_tensor(object, view) : read_buffer(held, object, writable, view)))
        return 0;
    uintptr_t offsets = (uintptr_t)view->data;
    for (int d = 0; d < view->ndim; d++) offsets |= (uintptr_t)view->strides[d];
    return !(offsets & (uintptr_t)(size_of(view->dtype) - 1)) && element_count(view) > 0;
}

Size element_count(const View *view) {
    Size count = 1;
    for (int d = 0; d < view->ndim; d++) count *= view->shape[d];
    return count;
}

int is_dense(const View *view) {
    Size step = size_of(view->dtype);
    for (int d = view->ndim - 1; d >= 0; step *= view->shape[d--])
        if (view->shape[d] != 1 && view->strides[d] != step) return 0;
    return 1;
}

/* Whether the view holds floats, side by side along its last axis. */
int has_float_rows(const View *view) {
    int last = view->ndim - 1;
    return view->dtype <= BFLOAT16 && last >= 0 &&
           (view->shape[last] == 1 || view->strides[last] == size_of(view->dtype));
}

int read_start(PyObject *object, Size count, Positions *positions) {
    if (!PyLong_CheckExact(object)) return 0;
    int overflow;
    const long long start = PyLong_AsLongLongAndOverflow(object, &overflow);
    *positions = (Positions){NULL, (double)start, fabs((double)start) + (double)count, 0};
    return !overflow && start >= -MAX_POSITION && start <= MAX_POSITION - (count - 1);
}

static double *allocate_positions(Holdings *held, Size count) {
    return count > PTRDIFF_MAX / 8 ? NULL : (held->positions = malloc((size_t)count * 8));
}

static int64_t integer_at(const char *at, Dtype dtype) {
    return dtype == INTEGER64 ? *(const int64_t *)at : *(const int32_t *)at;
}

/* `length` consecutive positions from each integer in a view of at most one axis. */
int read_starts(Holdings *held, const View *view, Size length, Size coordinates,
                Positions *positions) {
    const Size count = element_count(view);
    if (view->dtype <= BFLOAT16 || view->ndim > 1) return 0;
    double *next = allocate_positions(held, count * length * coordinates);
    *positions = (Positions){next, 0, 0, 0};
    for (Size i = 0; next && i < count; i++) {
        const int64_t start = integer_at(view->data + (i ? i * view->strides[0] : 0), view->dtype);
        if (start < -MAX_POSITION || start > MAX_POSITION - (length - 1)) return 0;
        positions->farthest = fmax(positions->farthest, fabs((double)start) + (double)length);
        for (Size j = 0; j < length; j++)
            for (Size c = 0; c < coordinates; c++) *next++ = (double)(start + j);
    }
    return next != NULL;
}

static int read_position(const char *at, Dtype dtype, Positions *all, double *position) {
    if (dtype > BFLOAT16) {
        const int64_t whole = integer_at(at, dtype);
        if (whole < -MAX_POSITION || whole > MAX_POSITION) return 0;
        *position = (double)whole;
    } else {
        *position = dtype == FLOAT64 ? *(const double *)at : *(const float *)at;
        if (!isfinite(*position)) return 1;
        if (fabs(*position) > (double)MAX_POSITION) return 0;
        all->has_fractions |= *position != (double)(int64_t)*position;
    }
    if (fabs(*position) > all->farthest) all->farthest = fabs(*position);
    return 1;
}

/* Copies the positions, so that all are checked before anything is written. */
int read_positions(Holdings *held, const View *view, Positions *positions) {
    if (view->dtype == FLOAT16 || view->dtype == BFLOAT16) return 0;
    const Size count = element_count(view);
    if (!allocate_positions(held, count)) return 0;
    const int last = view->ndim - 1;
    const Size length = last < 0 ? 1 : view->shape[last], step = last < 0 ? 0 : view->strides[last];
    Positions all = {held->positions, 0, 0, 0};
    Size index[MAX_DIMS], offset = 0;
    for (int d = 0; d < last; d++) index[d] = 0;
    for (double *line = held->positions; line < held->positions + count; line += length) {
        for (Size i = 0; i < length; i++)
            if (!read_position(view->data + offset + i * step, view->dtype, &all, line + i))
                return 0;
        for (int d = last - 1; d >= 0; d--) {
            offset += view->strides[d];
            if (++index[d] < view->shape[d]) break;
            offset -= view->strides[d] * view->shape[d];
            index[d] = 0;
        }
    }
    *positions = all;
    return 1;
}
