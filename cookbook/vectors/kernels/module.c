/* cookbook.vectors._scan: checks buffer sizes, releases the GIL and calls the kernels. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

#include "top_k.h"

static dots_fn *find_kernel(const char *name) {
    dots_kernel kernels[DOTS_MAX_KERNELS];
    for (size_t i = dots_available(kernels); i-- > 0;)
        if (strcmp(kernels[i].name, name) == 0) return kernels[i].dots;
    return NULL;
}

static PyObject *py_kernels(PyObject *self, PyObject *unused) {
    dots_kernel kernels[DOTS_MAX_KERNELS];
    const size_t count = dots_available(kernels);
    PyObject *names = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(kernels[i].name);
        if (!name || PyTuple_SetItem(names, (Py_ssize_t)i, name) < 0) Py_CLEAR(names);
    }
    return names;
}

/* The last two are the ids and scores of `top_k`. For `ceilings`, the first of them is its output. */
enum { VECTORS, CODES, SCALES, RESIDUALS, CENTER, SPREAD, QUERY, OUT, SCORES, BUFFERS };

static int sizes_agree(const Py_buffer *b, size_t rows, size_t dim, size_t k, int buffers) {
    const size_t f = sizeof(float);
    const size_t expected[BUFFERS] = {
        rows * dim * f, rows * dim, rows * f, rows * f, dim * f, dim * f, dim * f,
        k * (buffers == BUFFERS ? sizeof(int64_t) : f), k * f,
    };
    for (int i = 0; i < buffers; i++)
        if ((size_t)b[i].len != expected[i]) return 0;
    return dim >= 1 && dim <= TOP_K_MAX_DIM && k >= 1 && k <= rows;
}

static PyObject *scan(PyObject *args, const char *format, int buffers) {
    const char *name;
    Py_buffer b[BUFFERS];
    if (!PyArg_ParseTuple(args, format, &name, &b[VECTORS], &b[CODES], &b[SCALES], &b[RESIDUALS],
                          &b[CENTER], &b[SPREAD], &b[QUERY], &b[OUT], &b[SCORES]))
        return NULL;

    const gallery g = {
        b[SCALES].len / sizeof(float), b[QUERY].len / sizeof(float), b[VECTORS].buf, b[CODES].buf,
        b[SCALES].buf, b[RESIDUALS].buf, b[CENTER].buf, b[SPREAD].buf,
    };
    const size_t k = buffers == BUFFERS ? b[SCORES].len / sizeof(float) : g.rows;
    dots_fn *dots = find_kernel(name);
    PyObject *result = NULL;

    if (!dots) {
        PyErr_Format(PyExc_ValueError, "this CPU has no kernel '%s'", name);
    } else if (!sizes_agree(b, g.rows, g.dim, k, buffers)) {
        PyErr_SetString(PyExc_ValueError, "the buffers' sizes do not agree");
    } else {
        size_t done;
        Py_BEGIN_ALLOW_THREADS
        done = buffers == BUFFERS ? top_k(&g, b[QUERY].buf, k, dots, b[OUT].buf, b[SCORES].buf)
                                  : (size_t)ceilings_of(&g, b[QUERY].buf, dots, b[OUT].buf);
        Py_END_ALLOW_THREADS
        result = done ? PyLong_FromSize_t(done) : PyErr_NoMemory();
    }
    for (int i = 0; i < buffers; i++) PyBuffer_Release(&b[i]);
    return result;
}

static PyObject *py_top_k(PyObject *self, PyObject *args) {
    return scan(args, "sy*y*y*y*y*y*y*w*w*", BUFFERS);
}

static PyObject *py_ceilings(PyObject *self, PyObject *args) {
    return scan(args, "sy*y*y*y*y*y*y*w*", BUFFERS - 1);
}

static PyMethodDef methods[] = {
    {"kernels", py_kernels, METH_NOARGS, "The kernels that this CPU can run, fastest first."},
    {"top_k", py_top_k, METH_VARARGS, "Fill ids and scores; return the number of rows rescored."},
    {"ceilings", py_ceilings, METH_VARARGS, "Fill an array with the most that each row can score."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_scan", NULL, 0, methods};

PyMODINIT_FUNC PyInit__scan(void) { return PyModule_Create(&module); }
