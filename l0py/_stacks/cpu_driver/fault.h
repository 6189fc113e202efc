// Fault injection: makes a chosen call fail.
#pragma once

#include "violation.h"

namespace cpu_driver {

// Returns the error that this call must fail with, or success if it is not the chosen call.
ze_result_t injected_fault(const char* function);

}  // namespace cpu_driver
