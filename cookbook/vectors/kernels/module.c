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
    if (dots_available(kernels) == 1) return Py_BuildValue("(s)", kernels[0].name);
    return Py_BuildValue("(ss)", kernels[0].name, kernels[1].name);
}

enum { VECTORS, CODES, SCALES, RESIDUALS, CENTER, SPREAD, QUERY, IDS, SCORES, BUFFERS };

static int sizes_agree(const Py_buffer *b, size_t rows, size_t dim, size_t k) {
    const size_t f = sizeof(float);
    const size_t expected[BUFFERS] = {
        rows * dim * f, rows * dim, rows * f, rows * f, dim * f, dim * f, dim * f,
        k * sizeof(int64_t), k * f,
    };
    for (int i = 0; i < BUFFERS; i++)
        if ((size_t)b[i].len != expected[i]) return 0;
    return dim >= 1 && dim <= TOP_K_MAX_DIM && k >= 1 && k <= rows;
}

static PyObject *py_top_k(PyObject *self, PyObject *args) {
    const char *name;
    Py_buffer b[BUFFERS];
    if (!PyArg_ParseTuple(args, "sy*y*y*y*y*y*y*w*w*", &name, &b[VECTORS], &b[CODES], &b[SCALES],
                          &b[RESIDUALS], &b[CENTER], &b[SPREAD], &b[QUERY], &b[IDS], &b[SCORES]))
        return NULL;

    const gallery g = {
        b[SCALES].len / sizeof(float), b[QUERY].len / sizeof(float), b[VECTORS].buf, b[CODES].buf,
        b[SCALES].buf, b[RESIDUALS].buf, b[CENTER].buf, b[SPREAD].buf,
    };
    const size_t k = b[SCORES].len / sizeof(float);
    dots_fn *dots = find_kernel(name);
    PyObject *result = NULL;

    if (!dots) {
        PyErr_Format(PyExc_ValueError, "this CPU has no kernel '%s'", name);
    } else if (!sizes_agree(b, g.rows, g.dim, k)) {
        PyErr_SetString(PyExc_ValueError, "the buffers' sizes do not agree");
    } else {
        size_t rescored;
        Py_BEGIN_ALLOW_THREADS
        rescored = top_k(&g, b[QUERY].buf, k, dots, b[IDS].buf, b[SCORES].buf);
        Py_END_ALLOW_THREADS
        result = rescored ? PyLong_FromSize_t(rescored) : PyErr_NoMemory();
    }
    for (int i = 0; i < BUFFERS; i++) PyBuffer_Release(&b[i]);
    return result;
}

static PyMethodDef methods[] = {
    {"kernels", py_kernels, METH_NOARGS, "The kernels that this CPU can run, fastest first."},
    {"top_k", py_top_k, METH_VARARGS, "Fill ids and scores; return the number of rows rescored."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_scan", NULL, 0, methods};

PyMODINIT_FUNC PyInit__scan(void) { return PyModule_Create(&module); }
