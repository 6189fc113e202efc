// The C peer of the launch and replay benchmarks. It makes the driver calls that l0py makes.
#include <level_zero/ze_api.h>

#define TRY(call)                    \
    do {                             \
        ze_result_t result = (call); \
        if (result) return result;   \
    } while (0)

typedef struct {
    void *x, *y;
    float a;
    int32_t n;
} Arguments;

ze_result_t launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel, const Arguments* each,
                   int count) {
    const ze_group_count_t groups = {1, 1, 1};
    for (const Arguments* end = each + count; each < end; each++) {
        TRY(zeKernelSetArgumentValue(kernel, 0, sizeof each->x, &each->x));
        TRY(zeKernelSetArgumentValue(kernel, 1, sizeof each->y, &each->y));
        TRY(zeKernelSetArgumentValue(kernel, 2, sizeof each->a, &each->a));
        TRY(zeKernelSetArgumentValue(kernel, 3, sizeof each->n, &each->n));
        TRY(zeCommandListAppendLaunchKernel(list, kernel, &groups, NULL, 0, NULL));
    }
    return ZE_RESULT_SUCCESS;
}

// Launches with the arguments that the kernel has.
ze_result_t repeat(ze_command_list_handle_t list, ze_kernel_handle_t kernel, int count) {
    const ze_group_count_t groups = {1, 1, 1};
    while (count--) TRY(zeCommandListAppendLaunchKernel(list, kernel, &groups, NULL, 0, NULL));
    return ZE_RESULT_SUCCESS;
}

ze_result_t replay(ze_command_queue_handle_t queue, ze_command_list_handle_t list, ze_fence_handle_t fence,
                   int count) {
    while (count--) {
        TRY(zeFenceReset(fence));
        TRY(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
        TRY(zeFenceHostSynchronize(fence, UINT64_MAX));
    }
    return ZE_RESULT_SUCCESS;
}
