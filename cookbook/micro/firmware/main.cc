// A whole program: it loads the model and runs the self-test. Your own loop goes at its end.
#include "model_data.h"
#include "self_test.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_log.h"
#include "tensorflow/lite/micro/system_setup.h"

// CMSIS-NN needs scratch buffers on top. Start large, and then set what the program prints.
#ifndef MODEL_ARENA_BYTES
#define MODEL_ARENA_BYTES kModelArenaBytes
#endif

alignas(16) static uint8_t arena[MODEL_ARENA_BYTES];

int main() {
  tflite::InitializeTarget();
  static tflite::MicroMutableOpResolver<kModelOperators> resolver;
  if (!RegisterModelOperators(resolver)) {
    MicroPrintf("FAIL: an operator could not be registered");
    return 1;
  }
  static tflite::MicroInterpreter interpreter(tflite::GetModel(kModelData), resolver, arena,
                                              sizeof arena);
  if (interpreter.AllocateTensors() != 0) {
    MicroPrintf("FAIL: the model does not load. Try a larger MODEL_ARENA_BYTES");
    return 1;
  }
  MicroPrintf("arena: %u bytes used", static_cast<unsigned>(interpreter.arena_used_bytes()));
  const bool passed = ModelSelfTest(interpreter);
  MicroPrintf("%s: the self-test", passed ? "PASS" : "FAIL");
  // Then, for each frame: fill interpreter.input(0), call Invoke, and read interpreter.output(0).
  return passed ? 0 : 1;
}
