// Stands in for TFLite Micro's headers, which no package has. Python runs the real interpreter.
#pragma once
#include <stdint.h>
#include <stdio.h>

#define MicroPrintf(...) (printf(__VA_ARGS__), puts(""), fflush(stdout))

struct Tensor {
  struct { char* raw; } data;
  size_t bytes;
  struct { float scale; int zero_point; } params;
};
extern "C" {
__attribute__((used)) inline Tensor* (*host_tensor)(int is_output, size_t at);
__attribute__((used)) inline int (*host_invoke)(const unsigned char* model);
}

namespace tflite {
inline void InitializeTarget() {}
inline const unsigned char* GetModel(const unsigned char* data) { return data; }

template <unsigned kOperators>
struct MicroMutableOpResolver {
  unsigned added = 0;
#define ADDS(name) int Add##name() { return ++added > kOperators; }
  ADDS(Add) ADDS(Conv2D) ADDS(DepthwiseConv2D) ADDS(HardSwish) ADDS(Logistic) ADDS(Mean) ADDS(Mul)
  ADDS(Pad) ADDS(Transpose) ADDS(Reshape) ADDS(Sum)
};

struct MicroInterpreter {
  const unsigned char* model;
  template <typename Resolver>
  MicroInterpreter(const unsigned char* model, Resolver&, uint8_t*, size_t) : model(model) {}
  int AllocateTensors() { return 0; }
  size_t arena_used_bytes() { return 0; }
  int Invoke() { return host_invoke(model); }
  Tensor* input(size_t at) { return host_tensor(0, at); }
  Tensor* output(size_t at) { return host_tensor(1, at); }
};
}  // namespace tflite
