// As much of TFLite Micro's API as the operator uses, laid out as in one build of the Python wheel.
// All of it is private to that build: wheel.py insists on its version, and tests it when loading.
#pragma once

#include <stddef.h>
#include <stdint.h>

void MicroPrintf(const char* format, ...);

namespace tflite::micro {

enum TfLiteStatus { kTfLiteOk, kTfLiteError };
enum : uint8_t { kTfLiteInt8 = 9 };

struct TfLiteIntArray { int size; int data[8]; };  // really of any length
union TfLitePtrUnion { int8_t* int8; };
struct TfLiteNode { TfLiteIntArray *inputs, *outputs, *intermediates; void* user_data; };
struct TfLiteEvalTensor { TfLitePtrUnion data; TfLiteIntArray* dims; uint8_t type; };
struct TfLiteTensor {
  void* quantization[2];
  struct { float scale; int32_t zero_point; } params;
  TfLitePtrUnion data;
  TfLiteIntArray* dims;
  size_t bytes;
  uint8_t type;
};

struct MicroInterpreterContext { void DeallocateTempTfLiteTensor(TfLiteTensor*); };
struct MicroContext : MicroInterpreterContext {
  TfLiteTensor* AllocateTempInputTensor(const TfLiteNode*, int);
  TfLiteTensor* AllocateTempOutputTensor(const TfLiteNode*, int);
};

struct TfLiteContext;
void* MicroContextAllocatePersistentBuffer(TfLiteContext*, size_t);
struct TfLiteContext {
  MicroContext* impl;
  static constexpr auto AllocatePersistentBuffer = MicroContextAllocatePersistentBuffer;
};
inline MicroContext* GetMicroContext(TfLiteContext* context) { return context->impl; }

const TfLiteEvalTensor* GetEvalInput(const TfLiteContext*, const TfLiteNode*, int);
TfLiteEvalTensor* GetEvalOutput(const TfLiteContext*, const TfLiteNode*, int);
int ElementCount(const TfLiteIntArray&);

struct TFLMRegistration {
  void* (*init)(TfLiteContext*, const char*, size_t);
  void (*free)(TfLiteContext*, void*);
  TfLiteStatus (*prepare)(TfLiteContext*, TfLiteNode*);
  TfLiteStatus (*invoke)(TfLiteContext*, TfLiteNode*);
  void (*reset)(TfLiteContext*, void*);
  int32_t builtin_code;
  const char* custom_name;
};

constexpr int32_t kCustomCode = 32;
constexpr unsigned kResolverCapacity = 200;
struct WheelResolver { void* vtable; TFLMRegistration entries[kResolverCapacity]; unsigned count; };

}  // namespace tflite::micro
