// Copies to, from and between images.
#include "command_list.h"
#include "image.h"
#include "system_memory.h"

namespace cpu_driver {

struct Box {
    // A null region is the whole image.
    Box(Append& append, ze_image_handle_t handle, const ze_image_region_t* region)
        : image(append.use<Image>(handle)), extent(image->extent) {
        if (!region) return;
        origin = {region->originX, region->originY, region->originZ};
        extent = {region->width, region->height, region->depth};
        bool flat = image->dimensions + image->arrayed < 3;
        REQUIRE(extent[2] || !flat, INVALID_SIZE, IMAGE_REGION, "the region has a depth of 0");
        if (!extent[0] || !extent[1] || !extent[2]) {
            warn("the region is empty, and Intel's driver refuses that for an image");
            FAIL(INVALID_ARGUMENT);
        }
        for (int axis = 0; axis < 3; ++axis)
            REQUIRE(origin[axis] + extent[axis] <= image->extent[axis], INVALID_SIZE, IMAGE_REGION,
                    "%zu pixels from %zu along %c are not within the image's %zu", extent[axis], origin[axis],
                    "xyz"[axis], image->extent[axis]);
    }

    bool overlaps(const Box& other) const {
        for (int axis = 0; axis < 3; ++axis)
            if (origin[axis] >= other.origin[axis] + other.extent[axis] ||
                other.origin[axis] >= origin[axis] + extent[axis])
                return false;
        return image == other.image;
    }

    Ref<Image> image;
    std::array<size_t, 3> origin{}, extent;
};

enum class Direction { TO_MEMORY, FROM_MEMORY };

// A pitch of 0 means that rows, or slices, follow each other without a gap.
static void transfer(Append append, Direction direction, ze_image_handle_t image,
                     const ze_image_region_t* region, const void* memory, size_t pitch, size_t slice_pitch) {
    Box box(append, image, region);
    auto [width, height, depth] = box.extent;
    size_t row = width * box.image->pixel_size;
    if (!pitch) pitch = row;
    if (!slice_pitch || depth == 1) slice_pitch = pitch * height;
    REQUIRE(pitch >= row && slice_pitch >= pitch * height, INVALID_SIZE, IMAGE_PITCH,
            "a pitch is smaller than the region");
    size_t size = (depth - 1) * slice_pitch + (height - 1) * pitch + row;
    auto allocation = locate(memory, size);
    append.touch(allocation);
    Source source(memory, direction == Direction::FROM_MEMORY ? size : 0, allocation);
    // OpenCL treats the layers of a 1D array as slices, whereas Level Zero treats them as rows.
    if (box.image->arrayed && box.image->dimensions == 1) slice_pitch = pitch;
    if (!box.image->arrayed && box.image->dimensions < 3) slice_pitch = 0;
    append.finish([=](cl_command_queue queue) {
        cl_mem opencl = box.image->opencl;
        auto origin = box.origin.data(), extent = box.extent.data();
        check_opencl(direction == Direction::TO_MEMORY
                         ? cl->clEnqueueReadImage(queue, opencl, CL_TRUE, origin, extent, pitch, slice_pitch,
                                                  const_cast<void*>(memory), 0, nullptr, nullptr)
                         : cl->clEnqueueWriteImage(queue, opencl, CL_TRUE, origin, extent, pitch, slice_pitch,
                                                   source.bytes(), 0, nullptr, nullptr),
                     "copy the image");
    });
}

static void copy_image(Append append, ze_image_handle_t destination, const ze_image_region_t* to_region,
                       ze_image_handle_t source, const ze_image_region_t* from_region) {
    Box to(append, destination, to_region), from(append, source, from_region);
    REQUIRE(to.extent == from.extent, INVALID_ARGUMENT, SAME_SHAPE, "the two regions differ in size");
    REQUIRE(!memcmp(&to.image->format, &from.image->format, sizeof(cl_image_format)), INVALID_ARGUMENT,
            SAME_SHAPE, "the two images differ in format");
    REQUIRE(!to.overlaps(from), OVERLAPPING_REGIONS, OVERLAP, "the source and the destination overlap");
    append.finish([to, from](cl_command_queue queue) {
        check_opencl(cl->clEnqueueCopyImage(queue, from.image->opencl, to.image->opencl, from.origin.data(),
                                            to.origin.data(), to.extent.data(), 0, nullptr, nullptr),
                     "copy the image");
    });
}

namespace api {

void zeCommandListAppendImageCopy(ze_command_list_handle_t list, ze_image_handle_t destination,
                                  ze_image_handle_t source, ze_event_handle_t signal, uint32_t wait_count,
                                  ze_event_handle_t* waits) {
    copy_image({list, signal, wait_count, waits}, destination, nullptr, source, nullptr);
}

void zeCommandListAppendImageCopyRegion(ze_command_list_handle_t list, ze_image_handle_t destination,
                                        ze_image_handle_t source, const ze_image_region_t* to_region,
                                        const ze_image_region_t* from_region, ze_event_handle_t signal,
                                        uint32_t wait_count, ze_event_handle_t* waits) {
    copy_image({list, signal, wait_count, waits}, destination, to_region, source, from_region);
}

void zeCommandListAppendImageCopyToMemory(ze_command_list_handle_t list, void* memory,
                                          ze_image_handle_t image, const ze_image_region_t* region,
                                          ze_event_handle_t signal, uint32_t wait_count,
                                          ze_event_handle_t* waits) {
    transfer({list, signal, wait_count, waits}, Direction::TO_MEMORY, image, region, memory, 0, 0);
}

void zeCommandListAppendImageCopyFromMemory(ze_command_list_handle_t list, ze_image_handle_t image,
                                            const void* memory, const ze_image_region_t* region,
                                            ze_event_handle_t signal, uint32_t wait_count,
                                            ze_event_handle_t* waits) {
    transfer({list, signal, wait_count, waits}, Direction::FROM_MEMORY, image, region, memory, 0, 0);
}

void zeCommandListAppendImageCopyToMemoryExt(ze_command_list_handle_t list, void* memory,
                                             ze_image_handle_t image, const ze_image_region_t* region,
                                             uint32_t pitch, uint32_t slice_pitch, ze_event_handle_t signal,
                                             uint32_t wait_count, ze_event_handle_t* waits) {
    transfer({list, signal, wait_count, waits}, Direction::TO_MEMORY, image, region, memory, pitch,
             slice_pitch);
}

void zeCommandListAppendImageCopyFromMemoryExt(ze_command_list_handle_t list, ze_image_handle_t image,
                                               const void* memory, const ze_image_region_t* region,
                                               uint32_t pitch, uint32_t slice_pitch, ze_event_handle_t signal,
                                               uint32_t wait_count, ze_event_handle_t* waits) {
    transfer({list, signal, wait_count, waits}, Direction::FROM_MEMORY, image, region, memory, pitch,
             slice_pitch);
}

}  // namespace api
}  // namespace cpu_driver
