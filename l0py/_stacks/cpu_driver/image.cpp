#include "image.h"

#include "memory.h"
#include "ring.h"

namespace cpu_driver {

Image::~Image() {
    if (opencl) cl->clReleaseMemObject(opencl);
}

static bool opencl_has(const cl_image_format& format, cl_mem_object_type type) {
    cl_uint count = 0;
    cl->clGetSupportedImageFormats(opencl_context, CL_MEM_READ_WRITE, type, 0, nullptr, &count);
    std::vector<cl_image_format> formats(count);
    cl->clGetSupportedImageFormats(opencl_context, CL_MEM_READ_WRITE, type, count, formats.data(), nullptr);
    return std::any_of(formats.begin(), formats.end(),
                       [&](auto& other) { return !memcmp(&other, &format, sizeof format); });
}

static void choose_format(Image& image, const ze_image_format_t& format) {
    // In the order of ze_image_format_layout_t, whose later members are packed and media formats.
    constexpr struct {
        uint32_t channels, bytes;
    } layouts[] = {{1, 1}, {1, 2}, {1, 4}, {2, 1}, {4, 1}, {2, 2}, {4, 2}, {2, 4}, {4, 4}};
    // By ze_image_format_type_t, then for channels of 1, 2 and 4 bytes.
    constexpr cl_channel_type types[][3] = {
        {CL_UNSIGNED_INT8, CL_UNSIGNED_INT16, CL_UNSIGNED_INT32},
        {CL_SIGNED_INT8, CL_SIGNED_INT16, CL_SIGNED_INT32},
        {CL_UNORM_INT8, CL_UNORM_INT16, 0},
        {CL_SNORM_INT8, CL_SNORM_INT16, 0},
        {0, CL_HALF_FLOAT, CL_FLOAT},
    };
    REQUIRE(format.type < std::size(types), INVALID_ENUMERATION, ENUMERATION, "unknown format type %u",
            format.type);
    if (format.layout >= std::size(layouts)) FAIL(UNSUPPORTED_IMAGE_FORMAT);
    auto [channels, bytes] = layouts[format.layout];
    std::string swizzle;
    for (uint32_t source : {format.x, format.y, format.z, format.w}) {
        REQUIRE(source <= ZE_IMAGE_FORMAT_SWIZZLE_D, INVALID_ENUMERATION, ENUMERATION, "unknown swizzle %u",
                source);
        swizzle += "RGBA01XD"[source];
    }
    swizzle.resize(channels);
    cl_channel_order order = swizzle == "R"      ? CL_R
                             : swizzle == "RG"   ? CL_RG
                             : swizzle == "RGBA" ? CL_RGBA
                             : swizzle == "BGRA" ? CL_BGRA
                                                 : 0;
    image.format = {order, types[format.type][bytes / 2]};
    image.pixel_size = channels * bytes;
}

// Checks an image descriptor, fills in `image` from it, and returns the matching OpenCL descriptor.
static cl_image_desc plan_image(Image& image, const ze_image_desc_t* desc) {
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_IMAGE_DESC).flags, 0x3);
    REQUIRE(desc->type <= ZE_IMAGE_TYPE_BUFFER, INVALID_ENUMERATION, ENUMERATION, "unknown image type %u",
            desc->type);
    REQUIRE(desc->miplevels == 0, INVALID_ARGUMENT, IMAGE_LIMITS, "miplevels must be 0");
    cl_image_desc plan{};
    switch (desc->type) {
    case ZE_IMAGE_TYPE_1D: plan.image_type = CL_MEM_OBJECT_IMAGE1D, image.dimensions = 1; break;
    case ZE_IMAGE_TYPE_2D: plan.image_type = CL_MEM_OBJECT_IMAGE2D, image.dimensions = 2; break;
    case ZE_IMAGE_TYPE_3D: plan.image_type = CL_MEM_OBJECT_IMAGE3D, image.dimensions = 3; break;
    case ZE_IMAGE_TYPE_1DARRAY: plan.image_type = CL_MEM_OBJECT_IMAGE1D_ARRAY, image.dimensions = 1; break;
    case ZE_IMAGE_TYPE_2DARRAY: plan.image_type = CL_MEM_OBJECT_IMAGE2D_ARRAY, image.dimensions = 2; break;
    default: FAIL(UNSUPPORTED_FEATURE);
    }
    image.arrayed = desc->type == ZE_IMAGE_TYPE_1DARRAY || desc->type == ZE_IMAGE_TYPE_2DARRAY;
    size_t limit = device_info<size_t>(image.dimensions == 3 ? CL_DEVICE_IMAGE3D_MAX_WIDTH
                                                             : CL_DEVICE_IMAGE2D_MAX_WIDTH);
    size_t given[] = {desc->width, desc->height, desc->depth};
    for (uint32_t axis = 0; axis < image.dimensions; ++axis) {
        REQUIRE(given[axis] && given[axis] <= limit, INVALID_SIZE, IMAGE_LIMITS,
                "an extent of %zu is not within 1 to %zu", given[axis], limit);
        image.extent[axis] = given[axis];
    }
    plan.image_width = image.extent[0];
    plan.image_height = image.extent[1];
    plan.image_depth = image.extent[2];
    if (image.arrayed) {
        size_t layers = desc->arraylevels, most = device_info<size_t>(CL_DEVICE_IMAGE_MAX_ARRAY_SIZE);
        REQUIRE(layers && layers <= most, INVALID_SIZE, IMAGE_LIMITS, "%zu layers are not within 1 to %zu",
                layers, most);
        plan.image_array_size = image.extent[image.dimensions] = layers;
    }
    image.writable = desc->flags & ZE_IMAGE_FLAG_KERNEL_WRITE;
    choose_format(image, desc->format);
    if (!opencl_has(image.format, plan.image_type)) FAIL(UNSUPPORTED_IMAGE_FORMAT);
    return plan;
}

namespace api {

void zeImageGetProperties(ze_device_handle_t device, const ze_image_desc_t* desc,
                          ze_image_properties_t* out) {
    get<Device>(device);
    Image image;
    plan_image(image, desc);
    BLANK(out, ZE_STRUCTURE_TYPE_IMAGE_PROPERTIES).samplerFilterFlags = ZE_IMAGE_SAMPLER_FILTER_FLAG_POINT;
    if (desc->format.type > ZE_IMAGE_FORMAT_TYPE_SINT)
        out->samplerFilterFlags |= ZE_IMAGE_SAMPLER_FILTER_FLAG_LINEAR;
}

void zeImageCreate(ze_context_handle_t handle, ze_device_handle_t device, const ze_image_desc_t* desc,
                   ze_image_handle_t* out) {
    auto context = get<Context>(handle);
    context->member(device);
    auto image = std::make_shared<Image>();
    cl_image_desc plan = plan_image(*image, desc);
    size_t size = image->extent[0] * image->extent[1] * image->extent[2] * image->pixel_size;
    if (size > std::min<uint64_t>(MAX_ALLOCATION, device_info<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE)))
        FAIL(OUT_OF_DEVICE_MEMORY);
    std::string fresh(size, char(FRESH_BYTE));
    image->opencl = cl->clCreateImage(opencl_context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                                      &image->format, &plan, fresh.data(), nullptr);
    if (!image->opencl) FAIL(OUT_OF_DEVICE_MEMORY);
    publish(image, context, out);
}

void zeImageDestroy(ze_image_handle_t handle) {
    auto image = get<Image>(handle);
    destroy(*image);
    await_last_submissions(*image);
}

}  // namespace api
}  // namespace cpu_driver
