// The driver's calls for allocating and copying.
#include <algorithm>
#include <cstdlib>
#include <map>

#include "gpu.h"

// Sizes by address.
static auto& allocations = *new std::map<CUdeviceptr, size_t>;
static auto& pinned = *new std::map<const void*, size_t>;

static void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
    Lock lock = lock_all();
    if (CUresult error = check_stream(stream)) return error;
    CUcontext gpu = stream->gpu;
    if (bytes > gpu->pooled_bytes + gpu->free_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    size_t from_pool = std::min(bytes, gpu->pooled_bytes);
    gpu->pooled_bytes -= from_pool;
    gpu->free_bytes -= bytes - from_pool;
    *address = reinterpret_cast<CUdeviceptr>(simulated_allocate(bytes));
    allocations[*address] = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    Lock lock = lock_all();
    stream->gpu->pooled_bytes += allocations.extract(address).mapped();
    stream->queue([address] {
        simulated_free(static_cast<char*>(pointer(address)));
        return nullptr;
    });
    return stream->gpu->crash;
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
    Lock lock = lock_all();
    *address = malloc(bytes);
    pinned[*address] = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) {
    Lock lock = lock_all();
    pinned.erase(address);
    free(address);
    return CUDA_SUCCESS;
}

// Pinned memory is read only when the copy runs. Any other is read at once.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
    Lock lock = lock_all();
    if (pinned.count(from)) {
        stream->queue([=] { return simulated_copy(pointer(to), from, bytes, true, false); });
    } else {
        std::string staged(static_cast<const char*>(from), bytes);
        stream->queue([=] { return simulated_copy(pointer(to), staged.data(), bytes, true, false); });
    }
    return check_stream(stream);
}

// A copy into pageable memory blocks until it is done.
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    Lock lock = lock_all();
    log_call("download " + std::to_string(bytes));
    stream->queue([=] { return simulated_copy(to, pointer(from), bytes, false, true); });
    wait_until(lock, [stream, end = stream->queued()] { return stream->run_until(end); });
    return check_stream(stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    Lock lock = lock_all();
    stream->queue([=] { return simulated_copy(pointer(to), pointer(from), bytes, true, true); });
    return check_stream(stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    Lock lock = lock_all();
    if (value != 0) return CUDA_ERROR_NOT_SUPPORTED;
    stream->queue([=] { return simulated_copy(pointer(to), nullptr, bytes, true, false); });
    return check_stream(stream);
}
