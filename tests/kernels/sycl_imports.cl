// Calls the bfloat16 conversions as a module from DPC++ does.
ushort __devicelib_ConvertFToBF16INTEL(const float* value);
float __devicelib_ConvertBF16ToFINTEL(const ushort* bits);
void __devicelib_ConvertFToBF16INTELVec3(const float* values, ushort* bits);
void __devicelib_ConvertBF16ToFINTELVec3(const ushort* bits, float* values);

kernel void round_four(global float* values, global ushort* bits) {
    size_t i = 4 * get_global_id(0);
    bits[i] = __devicelib_ConvertFToBF16INTEL(values + i);
    values[i] = __devicelib_ConvertBF16ToFINTEL(bits + i);
    __devicelib_ConvertFToBF16INTELVec3(values + i + 1, bits + i + 1);
    __devicelib_ConvertBF16ToFINTELVec3(bits + i + 1, values + i + 1);
}
