/* A quick proof that a caller's outputs are safe to write. `_arrays/out.py` has the full check. */
#include "kernel.h"

/* Whether each axis steps past all that the axes with shorter steps cover. */
static int has_distinct_elements(const View *v) {
    for (int d = 0; d < v->ndim; d++) {
        Size covered = size_of(v->dtype);
        for (int e = 0; e < v->ndim; e++)
            if (e != d && magnitude(v->strides[e]) <= magnitude(v->strides[d]))
                covered += magnitude(v->strides[e]) * (v->shape[e] - 1);
        if (v->shape[d] > 1 && magnitude(v->strides[d]) < covered) return 0;
    }
    return 1;
}

/* Whether all of `a` lies at lower addresses than all of `b`. */
static int below(const View *a, const View *b) {
    uintptr_t end = (uintptr_t)a->data + (uintptr_t)size_of(a->dtype), start = (uintptr_t)b->data;
    for (int d = 0; d < a->ndim; d++)
        if (a->strides[d] > 0) end += (uintptr_t)(a->strides[d] * (a->shape[d] - 1));
    for (int d = 0; d < b->ndim; d++)
        if (b->strides[d] < 0) start -= (uintptr_t)(-b->strides[d] * (b->shape[d] - 1));
    return end <= start;
}

static int apart(const View *a, const View *b) { return below(a, b) || below(b, a); }

static int same(const View *a, const View *b) {
    return a->data == b->data && !memcmp(a->strides, b->strides, (size_t)a->ndim * sizeof(Size));
}

int outputs_are_safe(const Application *a) {
    for (int k = 0; k < a->count; k++) {
        const View *out = &a->out[k];
        if (!has_distinct_elements(out)) return 0;
        if (!a->plan && !(apart(out, &a->cos) && apart(out, &a->sin))) return 0;
        for (int j = 0; j < a->count; j++) {
            if (j == k && same(out, &a->x[j])) continue;
            if (!apart(out, &a->x[j]) || (j != k && !apart(out, &a->out[j]))) return 0;
        }
    }
    return 1;
}
