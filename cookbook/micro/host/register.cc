// What resolver.AddCustom does in firmware. The wheel has that method inlined, so it cannot be called.
#include "hardswish_op.h"

using namespace tflite::micro;

extern "C" bool RegisterTableHardSwish(WheelResolver* resolver) {
  const unsigned count = resolver->count;
  // With another layout, these would not look like a list of operators that has room left.
  if (count == 0 || count >= kResolverCapacity || !resolver->entries[count - 1].invoke) return false;
  TFLMRegistration& entry = resolver->entries[resolver->count++];
  entry = *Register_TABLE_HARD_SWISH();
  entry.builtin_code = kCustomCode;
  entry.custom_name = kTableHardSwish;
  return true;
}
