// Runs the golden inputs, and compares the outputs with those that the host's interpreter gave.
#ifndef COOKBOOK_SELF_TEST_H
#define COOKBOOK_SELF_TEST_H

#include "tensorflow/lite/micro/micro_interpreter.h"

// Call it after AllocateTensors. It prints what differs, and overwrites the inputs.
// An int8 output may be off by `steps`. The reference kernels need none.
bool ModelSelfTest(tflite::MicroInterpreter& interpreter, int steps = 0);

#endif
