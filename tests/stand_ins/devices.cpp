// The driver's calls for devices and contexts.
#include <cstdio>
#include <map>

#include "gpu.h"

static size_t total_bytes() { return number_from("SIMULATED_MEMORY", 1 << 30); }
static int device_count() { return number_from("SIMULATED_CARDS", 1); }

CUresult cuInit(unsigned) {
    if (device_count() == 0) return CUDA_ERROR_NO_DEVICE;
    return CUresult(injected("STAND_IN_FAIL", "cuInit"));
}

CUresult cuDriverGetVersion(int* version) {
    *version = number_from("STAND_IN_DRIVER", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** words) {
    *words = "the stand-in's error";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
    *count = device_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    *device = ordinal;
    return ordinal < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
    snprintf(name, length, "stand-in GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = number_from("SIMULATED_GENERATION", 9); break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
        case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: *value = 1; break;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    Lock lock = lock_all();
    static std::map<CUdevice, CUcontext> contexts;
    if (size_t error = injected("STAND_IN_FAIL", "cuDevicePrimaryCtxRetain")) return CUresult(error);
    if (!contexts[device]) contexts[device] = new CUctx_st{number_from("SIMULATED_FREE_MEMORY", total_bytes())};
    *context = contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }

CUresult cuCtxGetCurrent(CUcontext* context) {
    *context = current_gpu;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current_gpu = context;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free_bytes, size_t* total) {
    Lock lock = lock_all();
    if (!current_gpu) return CUDA_ERROR_INVALID_CONTEXT;
    *free_bytes = current_gpu->free_bytes;
    *total = total_bytes();
    return current_gpu->crash;
}
