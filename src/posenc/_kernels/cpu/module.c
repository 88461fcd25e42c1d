/* The Python module; _kernel.pyi describes its functions.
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
    PyObject *arrays; /* a bytearray with aligned copies of the arrays that Python gave */
} OwnedPlan;

static void free_plan(PyObject *capsule) {
    OwnedPlan *owned = PyCapsule_GetPointer(capsule, NULL);
    Py_XDECREF(owned->arrays);
    free(owned->plan.memory);
    free(owned);
}

static PyObject *new_plan(PyObject *self, PyObject *args) {
    const char *terms, *limbs, *source, *bounds, *sections;
    Py_ssize_t terms_size, limbs_size, source_size, bounds_size, sections_size;
    Plan plan = {0};
    (void)self;
    if (!PyArg_ParseTuple(args, "y#y#y#y#y#pddp", &terms, &terms_size, &limbs, &limbs_size, &source,
                          &source_size, &bounds, &bounds_size, &sections, &sections_size,
                          &plan.gathers, &plan.gain, &plan.offset, &plan.takes_fractions))
        return NULL;
    plan.section_count = sections_size / (Size)sizeof(Section);
    plan.pairs = limbs_size / (2 * LIMBS * 8);
    plan.width = source_size / 4;
    plan.coordinates = bounds_size / 4 - 1;
    if (terms_size != plan.pairs * 2 * TERMS * 8 || plan.coordinates > MAX_COORDINATES)
        return PyErr_Format(PyExc_SystemError, "the plan does not match the kernel; rebuild it");

    OwnedPlan *owned = calloc(1, sizeof *owned);
    if (!owned) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(owned, NULL, free_plan);
    if (!capsule) {
        free(owned);
        return NULL;
    }

    owned->arrays = PyByteArray_FromStringAndSize(
        NULL, 64 + terms_size + limbs_size + source_size + bounds_size + sections_size);
    if (!owned->arrays) {
        Py_DECREF(capsule);
        return NULL;
    }
    char *next = align_to_line(PyByteArray_AsString(owned->arrays));
    plan.terms = memcpy(next, terms, (size_t)terms_size);
    plan.limbs = memcpy(next += terms_size, limbs, (size_t)limbs_size);
    plan.source = memcpy(next += limbs_size, source, (size_t)source_size);
    plan.bounds = memcpy(next += source_size, bounds, (size_t)bounds_size);
    plan.sections = memcpy(next + bounds_size, sections, (size_t)sections_size);
    owned->plan = plan;
    if (finish_plan(loops, &owned->plan)) return capsule;
    Py_DECREF(capsule);
    return PyErr_NoMemory();
}

static const Plan *plan_in(PyObject *object) {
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

static PyObject *rows(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    START(5);
    const Plan *plan = plan_in(args[0]);
    const Loops *chosen = loops;
    View out, given;
    Positions positions;
    REQUIRE(plan && read_view(&held, args[2], 1, &out) && has_float_rows(&out) && is_dense(&out));
    REQUIRE(out.shape[out.ndim - 1] == plan->width);
    const Size count = element_count(&out) / plan->width;
    if (PyLong_CheckExact(args[1])) {
        REQUIRE(plan->coordinates == 1 && read_start(args[1], count, &positions));
    } else {
        REQUIRE(read_view(&held, args[1], 0, &given));
        REQUIRE(element_count(&given) == count * plan->coordinates);
        REQUIRE(read_positions(&held, &given, plan, &positions));
    }
    if (args[3] == Py_True) prefer_huge_pages(out.data, bytes_in(&out));
    PyThreadState *state = begin(bytes_in(&out));
    int done = fill_rows(chosen, plan, positions, count, out.dtype, out.data, threads);
    return end(state, &held, 1, done);
}

static PyObject *windows(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    START(3);
    const Loops *chosen = loops;
    View line, out;
    REQUIRE(read_view(&held, args[0], 0, &line) && line.ndim == 2 && has_float_rows(&line));
    REQUIRE(read_view(&held, args[1], 1, &out) && out.ndim == 3 && is_dense(&out));
    REQUIRE(line.dtype == out.dtype && line.shape[0] == out.shape[0]);
    REQUIRE(line.shape[1] == out.shape[1] + out.shape[2] - 1);
    prefer_huge_pages(out.data, bytes_in(&out));
    PyThreadState *state = begin(bytes_in(&out));
    fill_windows(chosen, &line, &out, threads);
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
    a->operation = (Operation)operation;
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
    return 1;
}

/* Whether the first `ndim` axes of a table are (length) or (batch or 1, length). */
static int fits(Application *a, const View *table, int ndim) {
    if (ndim < 1 || ndim > 2 || table->shape[ndim - 1] != a->length) return 0;
    if (ndim == 1) return 1;
    a->batch = table->shape[0];
    if (a->x[0].ndim < 3) return 0;
    for (int k = 0; k < a->count; k++)
        if (a->batch != 1 && a->x[k].shape[a->axis == 0] != a->batch) return 0;
    return 1;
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

static PyObject *apply_at(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    START(10);
    Application a;
    View given;
    Size coordinates;
    REQUIRE(read_operands(&held, args, &a) && (a.plan = plan_in(args[5])));
    REQUIRE(read_size(args[7], &coordinates));
    a.table_width = a.plan->width;
    if (PyLong_CheckExact(args[6])) {
        REQUIRE(coordinates == 0 && read_start(args[6], a.length, &a.positions));
    } else {
        REQUIRE(read_view(&held, args[6], 0, &given));
        REQUIRE(fits(&a, &given, given.ndim - (coordinates != 0)));
        REQUIRE(element_count(&given) == a.batch * a.length * a.plan->coordinates);
        REQUIRE(read_positions(&held, &given, a.plan, &a.positions));
    }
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

static PyObject *apply_by(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    START(10);
    Application a;
    Size pairs;
    REQUIRE(read_operands(&held, args, &a) && read_size(args[7], &pairs));
    REQUIRE(read_angles(&held, args[5], pairs, &a, &a.cos));
    REQUIRE(read_angles(&held, args[6], pairs, &a, &a.sin));
    REQUIRE(a.cos.shape[0] == a.sin.shape[0]);
    a.plan = NULL;
    a.table_width = 2 * pairs;
    return run(&held, &a, args[8], threads);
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
    {"windows", FAST(windows)},
    {"apply_at", FAST(apply_at)},
    {"apply_by", FAST(apply_by)},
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
