"""The SPIR-V extensions that the CPU runtimes can read.

Given any other, Intel's runtime calls exit(), and PoCL fails without a reason or crashes. Both read far more
than the few that they report, and SYCL's modules depend on that.
"""


def _names(**vendors: str) -> frozenset[str]:
    return frozenset(f"SPV_{vendor}_{name}" for vendor, names in vendors.items() for name in names.split())


POCL = _names(
    KHR="""bfloat16 bit_instructions cooperative_matrix expect_assume float_controls integer_dot_product
    linkonce_odr no_integer_wrap_decoration non_semantic_info shader_clock subgroup_rotate
    uniform_group_instructions""",
    EXT="""arithmetic_fence image_raw10_raw12 optnone relaxed_printf_string_address_space
    shader_atomic_float16_add shader_atomic_float_add shader_atomic_float_min_max""",
    INTEL="""2d_block_io arbitrary_precision_fixed_point arbitrary_precision_floating_point
    arbitrary_precision_integers arithmetic_fence bfloat16_arithmetic bfloat16_conversion bindless_images
    cache_controls complex_float_mul_div debug_module float_controls2 fp_fast_math_mode fp_max_error
    function_pointers global_variable_decorations global_variable_host_access hw_thread_queries
    inline_assembly int4 joint_matrix kernel_attributes loop_fuse masked_gather_scatter maximum_registers
    media_block_io memory_access_aliasing optimization_hints optnone predicated_io runtime_aligned
    split_barrier subgroup_matrix_multiply_accumulate subgroup_requirements subgroups
    tensor_float32_conversion ternary_bitwise_function token_type unstructured_loop_controls
    usm_storage_classes variable_length_array""",
)
INTEL_CPU = POCL | _names(
    KHR="abort float_controls2 fma poison_freeze untyped_pointers",
    EXT="long_vector ocp_microscaling_types shader_image_int64",
    INTEL="""16bit_atomics device_barrier float4 fp_conversions long_composites rounded_divide_sqrt sigmoid
    subgroup_buffer_prefetch""",
)
