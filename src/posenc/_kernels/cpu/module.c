/* The Python module. views.c says how arrays are passed.
 *
 * A job returns False, having written nothing, for arguments that the kernel does not take, wrong
 * ones included. Python then finds another way, or explains what is wrong. */
#include "binding.h"

#include <stdlib.h>

/* Handing over the GIL costs more than a job below this size does. */
#define RELEASE_GIL_BYTES 65536

static const Loops *usable[4], *loops;

typedef struct {
    Plan plan;
    PyObject *arguments; /* keeps the arrays that Python gave */
} OwnedPlan;

static void free_plan(PyObject *capsule) {
    OwnedPlan *owned = PyCapsule_GetPointer(capsule, NULL);
    Py_XDECREF(owned->arguments);
    for (int i = 0; i < 4; i++) free(owned->plan.memory[i]);
    free(owned);
}

/* plan(words, word_count, exponent, sign, words_of, source, bounds, groups, gathers,
 *      has_coordinates, gain, offset), with the arrays of `Plan` as bytes. */
static PyObject *new_plan(PyObject *self, PyObject *args) {
    const char *arrays[5];
    Py_ssize_t sizes[5];
    Plan plan = {0};
    (void)self;
    if (!PyArg_ParseTuple(args, "y#nidy#y#y#y#ppdd", &arrays[0], &sizes[0], &plan.word_count,
                          &plan.exponent, &plan.sign, &arrays[1], &sizes[1], &arrays[2], &sizes[2],
                          &arrays[3], &sizes[3], &arrays[4], &sizes[4], &plan.gathers,
                          &plan.has_coordinates, &plan.gain, &plan.offset))
        return NULL;
    plan.words = (const unsigned char *)arrays[0];
    plan.words_of = (const int32_t *)arrays[1];
    plan.source = (const int32_t *)arrays[2];
    plan.bounds = (const int32_t *)arrays[3];
    plan.groups = (const ColumnGroup *)arrays[4];
    plan.pairs = sizes[1] / 4;
    plan.width = sizes[2] / 4;
    plan.coordinates = sizes[3] / 4 - 1;
    plan.group_count = sizes[4] / (Size)sizeof(ColumnGroup);

    OwnedPlan *owned = calloc(1, sizeof *owned);
    if (!owned) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(owned, NULL, free_plan);
    if (!capsule) {
        free(owned);
        return NULL;
    }
    *owned = (OwnedPlan){plan, Py_NewRef(args)};
    if (finish_plan(&owned->plan)) return capsule;
    Py_DECREF(capsule);
    return PyErr_NoMemory();
}

static Plan *plan_in(PyObject *object) {
    return PyCapsule_CheckExact(object) ? PyCapsule_GetPointer(object, NULL) : NULL;
}

static Size bytes_in(const View *view) { return element_count(view) * size_of(view->dtype); }

static PyThreadState *begin(Size bytes) {
    return bytes < RELEASE_GIL_BYTES ? NULL : PyEval_SaveThread();
}

static PyObject *end(PyThreadState *state, Holdings *held, int taken, int had_memory) {
    if (state) PyEval_RestoreThread(state);
    release(held);
    return had_memory ? PyBool_FromLong(taken) : PyErr_NoMemory();
}

#define START(expected)                                                          \
    Holdings held;                                                               \
    Threads threads;                                                             \
    (void)self;                                                                  \
    held.count = 0;                                                              \
    held.positions = NULL;                                                       \
    if (nargs != expected || !read_threads(args[expected - 1], &threads))        \
    return PyErr_Format(PyExc_TypeError, "expected %d arguments", expected)
#define REQUIRE(condition) \
    if (!(condition)) return end(NULL, &held, 0, 1)

/* rows(plan, positions or an integer start, out, whether out is new, threads) */
static PyObject *rows(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    START(5);
    Plan *shared = plan_in(args[0]);
    const Loops *chosen = loops;
    View out, given;
    Positions positions;
    REQUIRE(shared && read_view(&held, args[2], 1, &out) && has_float_rows(&out) && is_dense(&out));
    REQUIRE(out.shape[out.ndim - 1] == shared->width);
    const Size count = element_count(&out) / shared->width;
    if (!read_start(args[1], count, &positions)) {
        REQUIRE(read_view(&held, args[1], 0, &given));
        REQUIRE(element_count(&given) == count * shared->coordinates);
        REQUIRE(read_positions(&held, &given, &positions));
    }
    REQUIRE(takes_positions(chosen, shared, positions));
    if (!prepare_plan(chosen, shared, positions, count > 2 && out.dtype != FLOAT64))
        return end(NULL, &held, 0, 0);
    /* A copy, since another thread may prepare more of the plan while this one works. */
    const Plan plan = *shared;
    if (args[3] == Py_True) prefer_huge_pages(out.data, bytes_in(&out));
    PyThreadState *state = begin(bytes_in(&out));
    int done = fill_rows(chosen, &plan, positions, count, out.dtype, out.data, threads);
    return end(state, &held, 1, done);
}

/* Reads dense int64 positions of shape (batch or 1, length). */
static const int64_t *read_rows(Holdings *held, PyObject *object, Size batch, Size length,
                                Size *step) {
    View v;
    if (!read_view(held, object, 0, &v) || v.dtype != INTEGER64 || v.ndim != 2 || !is_dense(&v))
        return NULL;
    *step = v.shape[0] == 1 ? 0 : length;
    return v.shape[1] == length && (!*step || v.shape[0] == batch) ? (const int64_t *)v.data : NULL;
}

/* gather(line, first, queries, keys, out, threads), as `Gather` describes. */
static PyObject *gather(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    START(6);
    const Loops *chosen = loops;
    Gather g;
    REQUIRE(read_view(&held, args[0], 0, &g.line) && g.line.ndim == 2 && has_float_rows(&g.line));
    REQUIRE(read_view(&held, args[4], 1, &g.out) && g.out.ndim == 4 && is_dense(&g.out));
    REQUIRE(g.line.dtype == g.out.dtype && g.line.shape[0] == g.out.shape[1]);
    const Size batch = g.out.shape[0], columns = g.out.shape[3];
    REQUIRE((g.queries = read_rows(&held, args[2], batch, g.out.shape[2], &g.query_step)));
    REQUIRE((g.keys = read_rows(&held, args[3], batch, columns, &g.key_step)));
    g.first = PyLong_AsLongLong(args[1]);
    const Size count = g.key_step ? batch * columns : columns;
    Size *runs = malloc((size_t)count * sizeof(Size));
    if (!runs) return end(NULL, &held, 0, 0);
    for (Size row = 0; row < count; row += columns) find_runs(g.keys + row, columns, runs + row);
    g.runs = runs;
    prefer_huge_pages(g.out.data, bytes_in(&g.out));
    PyThreadState *state = begin(bytes_in(&g.out));
    fill_bias(chosen, &g, threads);
    free(runs);
    return end(state, &held, 1, 1);
}

/* Reads (operation, xs, outs, width, axis) into everything but the table. */
static int read_operands(Holdings *held, PyObject *const *args, Application *a) {
    Size operation, width, axis;
    if (!read_size(args[0], &operation) || !read_size(args[3], &width)) return 0;
    if (!read_size(args[4], &axis) || !PyList_Check(args[1]) || !PyList_Check(args[2])) return 0;
    const Size count = PyList_Size(args[1]);
    if (count < 1 || count > MAX_ARRAYS || PyList_Size(args[2]) != count) return 0;
    a->loops = loops;
    a->operation = (Operation)(operation & ~INVERSE);
    a->inverse = operation >= INVERSE;
    a->count = (int)count;
    for (int k = 0; k < count; k++) {
        View *x = &a->x[k], *out = &a->out[k];
        if (!read_view(held, PyList_GetItem(args[1], k), 0, x) || !has_float_rows(x)) return 0;
        if (!read_view(held, PyList_GetItem(args[2], k), 1, out) || !has_float_rows(out)) return 0;
        if (x->ndim != a->x[0].ndim || x->dtype != a->x[0].dtype) return 0;
        if (out->ndim != x->ndim || out->dtype != x->dtype) return 0;
        if (memcmp(x->shape, out->shape, (size_t)x->ndim * sizeof(Size))) return 0;
        if (axis < 0 && k == 0) axis += x->ndim;
        if (axis < 0 || axis >= x->ndim - 1 || x->shape[x->ndim - 1] != width) return 0;
        if (x->shape[axis] != a->x[0].shape[axis]) return 0;
    }
    a->axis = (int)axis;
    a->length = a->x[0].shape[axis];
    a->batch = 1;
    a->table = NULL;
    return 1;
}

/* Whether a table for `batch` rows, or for one that all share, fits every x. */
static int fits_batch(Application *a, Size batch) {
    a->batch = batch;
    if (a->x[0].ndim < 3) return 0;
    for (int k = 0; k < a->count; k++)
        if (batch != 1 && a->x[k].shape[a->axis == 0] != batch) return 0;
    return 1;
}

/* Whether the first `ndim` axes of a table are (length) or (batch or 1, length). */
static int fits(Application *a, const View *table, int ndim) {
    if (ndim < 1 || ndim > 2 || table->shape[ndim - 1] != a->length) return 0;
    return ndim == 1 || fits_batch(a, table->shape[0]);
}

static PyObject *run(Holdings *held, const Application *a, PyObject *known, Threads threads) {
    const Size width = a->x[0].shape[a->x[0].ndim - 1];
    Size outputs;
    if (!read_size(known, &outputs) || (outputs == UNCHECKED && !outputs_are_safe(a)) ||
        (a->operation == ADD ? a->table_width != width : a->table_width > width))
        return end(NULL, held, 0, 1);
    if (outputs == FRESH)
        for (int k = 0; k < a->count; k++) prefer_huge_pages(a->out[k].data, bytes_in(&a->out[k]));
    PyThreadState *state = begin(bytes_in(&a->x[0]));
    return end(state, held, 1, apply(a, threads));
}

/* apply_at(operation, xs, outs, width, axis, plan, positions or None, start, outputs, threads) */
static PyObject *apply_at(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    START(10);
    Application a;
    View given;
    Size start;
    Plan *shared = plan_in(args[5]);
    REQUIRE(shared && read_operands(&held, args, &a));
    if (args[6] != Py_None) {
        REQUIRE(read_size(args[7], &start) && start == 0 && read_view(&held, args[6], 0, &given));
        REQUIRE(fits(&a, &given, given.ndim - shared->has_coordinates));
        REQUIRE(element_count(&given) == a.batch * a.length * shared->coordinates);
        REQUIRE(read_positions(&held, &given, &a.positions));
    } else if (!read_start(args[7], a.length, &a.positions)) {
        REQUIRE(read_view(&held, args[7], 0, &given));
        REQUIRE(given.ndim == 0 || fits_batch(&a, given.shape[0]));
        REQUIRE(read_starts(&held, &given, a.length, shared->coordinates, &a.positions));
    }
    REQUIRE(takes_positions(a.loops, shared, a.positions));
    if (!prepare_plan(a.loops, shared, a.positions, a.length > 2 && a.x[0].dtype != FLOAT64))
        return end(NULL, &held, 0, 0);
    const int from_zero = !a.positions.values && a.positions.start == 0;
    if (from_zero && a.operation == ADD && a.x[0].dtype != FLOAT64)
        a.table = first_rows(a.loops, shared, a.length);
    const Plan plan = *shared;
    a.plan = &plan;
    a.table_width = plan.width;
    return run(&held, &a, args[8], threads);
}

static int read_angles(Holdings *held, PyObject *object, Size pairs, Application *a, View *view) {
    if (!read_view(held, object, 0, view) || !has_float_rows(view)) return 0;
    if (!fits(a, view, view->ndim - 1) || view->shape[view->ndim - 1] != pairs) return 0;
    if (view->ndim == 2) {
        view->strides[1] = view->strides[0];
        view->strides[2] = size_of(view->dtype);
        view->shape[1] = view->shape[0];
        view->shape[0] = 1;
    }
    view->ndim = 3;
    view->shape[2] = pairs;
    return 1;
}

/* apply_by(operation, xs, outs, width, axis, pairs, cos, sin, outputs, threads) */
static PyObject *apply_by(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    START(10);
    Application a;
    Size pairs;
    REQUIRE(read_operands(&held, args, &a) && read_size(args[5], &pairs));
    REQUIRE(read_angles(&held, args[6], pairs, &a, &a.cos));
    REQUIRE(read_angles(&held, args[7], pairs, &a, &a.sin));
    REQUIRE(a.cos.shape[0] == a.sin.shape[0]);
    a.plan = NULL;
    a.table_width = 2 * pairs;
    return run(&held, &a, args[8], threads);
}

/* largest(positions or one integer): the largest finite one without its fraction, or None. */
static PyObject *largest(PyObject *self, PyObject *object) {
    Holdings held = {.count = 0};
    View given;
    Positions positions;
    double most = -INFINITY;
    (void)self;
    if (read_start(object, 1, &positions)) return Py_NewRef(object);
    if (read_view(&held, object, 0, &given) && read_positions(&held, &given, &positions))
        for (Size i = 0, count = element_count(&given); i < count; i++)
            if (isfinite(positions.values[i])) most = fmax(most, positions.values[i]);
    release(&held);
    return isfinite(most) ? PyLong_FromDouble(most) : Py_NewRef(Py_None);
}

static PyObject *available(PyObject *self, PyObject *unused) {
    (void)self;
    (void)unused;
    PyObject *names = PyList_New(0);
    for (int i = 0; names && usable[i]; i++) {
        PyObject *name = PyUnicode_FromString(usable[i]->name);
        if (!name || PyList_Append(names, name)) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *choose(PyObject *self, PyObject *name) {
    (void)self;
    for (int i = 0; usable[i] && PyUnicode_Check(name); i++) {
        if (PyUnicode_CompareWithASCIIString(name, usable[i]->name) == 0) {
            loops = usable[i];
            Py_RETURN_NONE;
        }
    }
    return PyErr_Format(PyExc_ValueError, "no instruction set %R", name);
}

static PyObject *lend(PyObject *self, PyObject *args) {
    unsigned long long parallel, thread_number;
    (void)self;
    if (!PyArg_ParseTuple(args, "KK", &parallel, &thread_number)) return NULL;
    lend_threads((uintptr_t)parallel, (uintptr_t)thread_number);
    Py_RETURN_NONE;
}

#define FAST(function) (PyCFunction)(void (*)(void))function, METH_FASTCALL, NULL

static PyMethodDef methods[] = {
    {"plan", new_plan, METH_VARARGS, NULL},
    {"rows", FAST(rows)},
    {"gather", FAST(gather)},
    {"apply_at", FAST(apply_at)},
    {"apply_by", FAST(apply_by)},
    {"largest", largest, METH_O, NULL},
    {"available", available, METH_NOARGS, NULL},
    {"choose", choose, METH_O, NULL},
    {"lend", lend, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_size = -1, .m_methods = methods,
};

PyMODINIT_FUNC PyInit__kernel(void) {
    usable_loops(usable);
    loops = usable[0];
    prepare_pool();
    return PyModule_Create(&module);
}
