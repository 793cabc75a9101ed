#include "hardswish_op.h"

#include <float.h>

#include "hardswish.h"

namespace tflite {
namespace micro {
namespace {

constexpr size_t kTableBytes = 256;

TfLiteStatus Refuse(const char* why) {
  MicroPrintf("%s: %s", kTableHardSwish, why);
  return kTfLiteError;
}

bool HasUsableScale(const TfLiteTensor& tensor) {
  const int zero = tensor.params.zero_point;
  return tensor.params.scale > 0 && tensor.params.scale <= FLT_MAX && zero >= -128 && zero <= 127;
}

bool HaveOneShape(const TfLiteIntArray& one, const TfLiteIntArray& other) {
  bool same = one.size == other.size;
  for (int axis = 0; same && axis < one.size; ++axis) same = one.data[axis] == other.data[axis];
  return same;
}

TfLiteStatus MakeTable(const TfLiteTensor* input, const TfLiteTensor* output, int8_t* table) {
  if (!table || !input || !output) return Refuse("a tensor is missing, or the arena is too small");
  if (input->type != kTfLiteInt8 || output->type != kTfLiteInt8) {
    return Refuse("its tensors must be int8");
  }
  if (!HaveOneShape(*input->dims, *output->dims)) return Refuse("its tensors must have one shape");
  if (!HasUsableScale(*input) || !HasUsableScale(*output)) {
    return Refuse("each tensor needs a scale above 0, and a zero point from -128 to 127");
  }
  hardswish_make_table(table, input->params.scale, input->params.zero_point, output->params.scale,
                       output->params.zero_point);
  return kTfLiteOk;
}

// Once for each node. What it returns lives in the arena, and comes back as node->user_data.
void* Init(TfLiteContext* context, const char*, size_t) {
  return context->AllocatePersistentBuffer(context, kTableBytes);
}

// Once, when shapes and scales are known. All checking and all floating point happens here.
TfLiteStatus Prepare(TfLiteContext* context, TfLiteNode* node) {
  if (node->inputs->size != 1 || node->outputs->size != 1) {
    return Refuse("it takes one input and one output");
  }
  MicroContext* micro_context = GetMicroContext(context);
  TfLiteTensor* input = micro_context->AllocateTempInputTensor(node, 0);
  TfLiteTensor* output = micro_context->AllocateTempOutputTensor(node, 0);
  const TfLiteStatus status = MakeTable(input, output, static_cast<int8_t*>(node->user_data));
  if (input) micro_context->DeallocateTempTfLiteTensor(input);
  if (output) micro_context->DeallocateTempTfLiteTensor(output);
  return status;
}

TfLiteStatus Eval(TfLiteContext* context, TfLiteNode* node) {
  const TfLiteEvalTensor* input = GetEvalInput(context, node, 0);
  TfLiteEvalTensor* output = GetEvalOutput(context, node, 0);
  hardswish_apply(static_cast<const int8_t*>(node->user_data), input->data.int8, output->data.int8,
                  ElementCount(*input->dims));
  return kTfLiteOk;
}

}  // namespace

TFLMRegistration* Register_TABLE_HARD_SWISH() {
  static TFLMRegistration registration = {Init, nullptr, Prepare, Eval, nullptr, 0, nullptr};
  return &registration;
}

}  // namespace micro
}  // namespace tflite
