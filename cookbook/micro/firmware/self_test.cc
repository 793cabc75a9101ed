#include "self_test.h"

#include <string.h>

#include "model_data.h"
#include "tensorflow/lite/micro/micro_log.h"

extern const unsigned kGoldenCases;
extern const unsigned char kGoldenData[];

namespace {

constexpr float kFloatTolerance = 1e-3f;  // relative, and absolute near zero

// Catches a header and a model that come from different runs.
template <typename Tensor>
bool IsAsDescribed(const Tensor* tensor, const ModelTensor& described) {
  const bool same = tensor && tensor->bytes == described.bytes &&
                    tensor->params.scale == described.scale &&
                    tensor->params.zero_point == described.zero_point;
  if (!same) MicroPrintf("%s is not as model_data.h describes it", described.name);
  return same;
}

unsigned CountWrong(const unsigned char* found, const unsigned char* golden,
                    const ModelTensor& tensor, int steps) {
  unsigned wrong = 0;
  if (tensor.type == ModelType::kFloat32) {
    for (size_t at = 0; at < tensor.bytes; at += sizeof(float)) {
      float ours, theirs;  // copied, because the golden bytes are not aligned
      memcpy(&ours, found + at, sizeof ours);
      memcpy(&theirs, golden + at, sizeof theirs);
      const float room = kFloatTolerance * (1 + (theirs < 0 ? -theirs : theirs));
      wrong += !(ours >= theirs - room && ours <= theirs + room);
    }
    return wrong;
  }
  const int allowed = tensor.type == ModelType::kInt8 ? steps : 0;
  for (size_t at = 0; at < tensor.bytes; ++at) {
    const int gap = static_cast<int8_t>(found[at]) - static_cast<int8_t>(golden[at]);
    wrong += gap > allowed || -gap > allowed;
  }
  return wrong;
}

}  // namespace

bool ModelSelfTest(tflite::MicroInterpreter& interpreter, int steps) {
  const unsigned char* golden = kGoldenData;
  bool passed = true;
  for (unsigned test = 0; test < kGoldenCases; ++test) {
    for (size_t at = 0; at < kModelInputCount; ++at) {
      if (!IsAsDescribed(interpreter.input(at), kModelInputs[at])) return false;
      memcpy(interpreter.input(at)->data.raw, golden, kModelInputs[at].bytes);
      golden += kModelInputs[at].bytes;
    }
    if (interpreter.Invoke() != 0) {
      MicroPrintf("case %u: Invoke failed", test);
      return false;
    }
    for (size_t at = 0; at < kModelOutputCount; ++at) {
      const ModelTensor& output = kModelOutputs[at];
      if (!IsAsDescribed(interpreter.output(at), output)) return false;
      const auto* found = reinterpret_cast<const unsigned char*>(interpreter.output(at)->data.raw);
      if (const unsigned wrong = CountWrong(found, golden, output, steps)) {
        MicroPrintf("case %u: %u values of %s are wrong", test, wrong, output.name);
        passed = false;
      }
      golden += output.bytes;
    }
  }
  return passed;
}
