// The TFLite Micro operator. Register it with:
//
//     resolver.AddCustom(tflite::micro::kTableHardSwish, tflite::micro::Register_TABLE_HARD_SWISH());
#ifndef COOKBOOK_HARDSWISH_OP_H
#define COOKBOOK_HARDSWISH_OP_H

#ifdef COOKBOOK_IN_WHEEL
#include "wheel_api.h"  // the Python wheel has no headers
#else
#include "tensorflow/lite/micro/kernels/kernel_util.h"
#include "tensorflow/lite/micro/micro_context.h"
#include "tensorflow/lite/micro/micro_log.h"
#include "tensorflow/lite/micro/micro_utils.h"
#endif

// TFLite Micro has moved its types into this namespace. Inside it, the old names are found too.
namespace tflite {
namespace micro {

constexpr char kTableHardSwish[] = "TableHardSwish";
TFLMRegistration* Register_TABLE_HARD_SWISH();

}  // namespace micro
}  // namespace tflite
#endif
