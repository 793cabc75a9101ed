/* cookbook.vectors._distances: checks buffer sizes, releases the GIL and calls the kernels. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "distances.h"

enum { BITS = METRICS };

static PyObject *py_fill(PyObject *self, PyObject *args) {
    int kind;
    Py_ssize_t dim, item;
    Py_buffer queries, rows, out;
    if (!PyArg_ParseTuple(args, "inny*y*w*", &kind, &dim, &item, &queries, &rows, &out)) return NULL;

    int fits = kind >= 0 && kind <= BITS && dim > 0 && dim <= queries.len / 8 &&
               (item == 8 || (item == 4 && kind != BITS));
    const size_t query_count = fits ? queries.len / (dim * 8) : 0;
    const size_t row_count = fits ? rows.len / (dim * item) : 0;
    fits = fits && out.len / sizeof(double) / query_count == row_count;
    if (fits) {
        const operands in = {queries.buf, rows.buf, query_count, row_count, dim, item == 8};
        Py_BEGIN_ALLOW_THREADS
        if (kind == BITS) differing_bits(queries.buf, query_count, rows.buf, row_count, dim, out.buf);
        else distances(kind, &in, out.buf);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&queries);
    PyBuffer_Release(&rows);
    PyBuffer_Release(&out);
    if (fits) return Py_BuildValue("");
    return PyErr_Format(PyExc_ValueError, "the metric or the buffers' sizes are wrong");
}

static PyMethodDef methods[] = {
    {"fill", py_fill, METH_VARARGS, "Fill a matrix with each query's distance to each row."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_distances", NULL, 0, methods};

PyMODINIT_FUNC PyInit__distances(void) { return PyModule_Create(&definition); }
