// bfloat16.cl for devices with the feature "bfloat16_conversion". Others refuse this module.
#define L0PY_BFLOAT16_HARDWARE
#include "bfloat16.cl"
