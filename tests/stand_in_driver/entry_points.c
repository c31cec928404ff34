// How callers find the entry points, and the names of the errors that they return.
#include <string.h>

#include "driver.h"

typedef struct {
    const char *name;
    void *function;
} EntryPoint;

// cuda.h renames many functions, such as cuMemAlloc to cuMemAlloc_v2. The text keeps the plain
// name, which is the one that callers ask for.
#define ENTRY_POINT(function) {#function, (void *)function}

static const EntryPoint ENTRY_POINTS[] = {
    ENTRY_POINT(cuCtxGetCurrent),
    ENTRY_POINT(cuCtxGetDevice),
    ENTRY_POINT(cuCtxPopCurrent),
    ENTRY_POINT(cuCtxPushCurrent),
    ENTRY_POINT(cuCtxSetCurrent),
    ENTRY_POINT(cuCtxSynchronize),
    ENTRY_POINT(cuDeviceGet),
    ENTRY_POINT(cuDeviceGetAttribute),
    ENTRY_POINT(cuDeviceGetCount),
    ENTRY_POINT(cuDeviceGetName),
    ENTRY_POINT(cuDeviceGetUuid),
    ENTRY_POINT(cuDevicePrimaryCtxRelease),
    ENTRY_POINT(cuDevicePrimaryCtxReset),
    ENTRY_POINT(cuDevicePrimaryCtxRetain),
    ENTRY_POINT(cuDeviceTotalMem),
    ENTRY_POINT(cuDriverGetVersion),
    ENTRY_POINT(cuEventCreate),
    ENTRY_POINT(cuEventDestroy),
    ENTRY_POINT(cuEventElapsedTime),
    ENTRY_POINT(cuEventQuery),
    ENTRY_POINT(cuEventRecord),
    ENTRY_POINT(cuEventSynchronize),
    ENTRY_POINT(cuGetErrorName),
    ENTRY_POINT(cuGetErrorString),
    ENTRY_POINT(cuGetProcAddress),
    ENTRY_POINT(cuInit),
    ENTRY_POINT(cuKernelGetAttribute),
    ENTRY_POINT(cuLaunchKernelEx),
    ENTRY_POINT(cuLibraryGetGlobal),
    ENTRY_POINT(cuLibraryGetKernel),
    ENTRY_POINT(cuLibraryLoadData),
    ENTRY_POINT(cuLibraryUnload),
    ENTRY_POINT(cuMemAlloc),
    ENTRY_POINT(cuMemFree),
    ENTRY_POINT(cuMemFreeHost),
    ENTRY_POINT(cuMemGetAddressRange),
    ENTRY_POINT(cuMemGetInfo),
    ENTRY_POINT(cuMemHostAlloc),
    ENTRY_POINT(cuMemHostRegister),
    ENTRY_POINT(cuMemHostUnregister),
    ENTRY_POINT(cuMemcpyDtoD),
    ENTRY_POINT(cuMemcpyDtoDAsync),
    ENTRY_POINT(cuMemcpyDtoH),
    ENTRY_POINT(cuMemcpyDtoHAsync),
    ENTRY_POINT(cuMemcpyHtoD),
    ENTRY_POINT(cuMemcpyHtoDAsync),
    ENTRY_POINT(cuMemsetD8),
    ENTRY_POINT(cuMemsetD8Async),
    ENTRY_POINT(cuOccupancyMaxActiveBlocksPerMultiprocessor),
    ENTRY_POINT(cuStreamCreate),
    ENTRY_POINT(cuStreamDestroy),
    ENTRY_POINT(cuStreamSynchronize),
    ENTRY_POINT(cuStreamWaitEvent),
};

// cuda.core refuses a driver that lacks any entry point, even one that it never calls.
static CUresult unsupported(void) {
    ENTER();
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "the stand-in driver lacks this entry point");
}

static void *find_entry_point(const char *name) {
    for (size_t i = 0; i < COUNT_OF(ENTRY_POINTS); i++) {
        if (strcmp(ENTRY_POINTS[i].name, name) == 0) {
            return ENTRY_POINTS[i].function;
        }
    }
    return (void *)unsupported;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, UNUSED cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    bool too_new = version > driver_version();
    *function = too_new ? NULL : find_entry_point(name);
    if (status) {
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    }
    return too_new ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

#define ERROR_NAME(error) \
    case error:           \
        return #error;

static const char *error_name(CUresult error) {
    switch (error) {
#include "error_names.inc"  // The build writes an ERROR_NAME for each error in cuda.h.
    default:
        return "CUDA_ERROR_UNKNOWN";
    }
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error_name(error);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    if (error == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES) {
        *text = "too many resources requested for launch";
    } else {
        *text = "an error of the stand-in driver";
    }
    return CUDA_SUCCESS;
}
