// cuBLAS, and the part of cuRAND that candle calls when it opens a GPU. After a crash, their handles cannot be destroyed.
#include <cublas_v2.h>
#include <curand.h>

#include "gpu.h"

struct cublasContext {
    CUcontext gpu;
    CUstream stream = nullptr;
    cublasMath_t mode = CUBLAS_DEFAULT_MATH;
};

struct curandGenerator_st {
    CUcontext gpu;
};

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    // The runtime inside cuBLAS refuses a driver of an older major version.
    if (number_from("STAND_IN_DRIVER", CUDA_VERSION) / 1000 < CUDA_VERSION / 1000) return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = new cublasContext{current_gpu};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    return handle->gpu->crash ? CUBLAS_STATUS_INTERNAL_ERROR : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    handle->mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

// Plays another program, which takes all free memory at the chosen GEMM and leaves once cuBLAS has found some more.
static bool has_room(CUcontext gpu) {
    static size_t gemms, taken_bytes;
    static bool is_short;
    if (++gemms == number_from("STAND_IN_FULL_AT_GEMM", 0)) {
        is_short = true;
        taken_bytes = gpu->free_bytes;
        gpu->free_bytes = 0;
    }
    if (is_short && gpu->free_bytes > 0) {
        is_short = false;
        gpu->free_bytes += taken_bytes;
    }
    return !is_short;
}

static Operand operand(const void* address, cudaDataType type, int leading, cublasOperation_t operation) {
    return {const_cast<void*>(address), leading, type == CUDA_R_16BF, operation == CUBLAS_OP_T};
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t operation_a, cublasOperation_t operation_b, int m,
                            int n, int k, const void* alpha, const void* a, cudaDataType type_a, int leading_a,
                            const void* b, cudaDataType type_b, int leading_b, const void* beta, void* c,
                            cudaDataType type_c, int leading_c, cublasComputeType_t compute, cublasGemmAlgo_t) {
    Lock lock = lock_all();
    if (check_stream(handle->stream)) return CUBLAS_STATUS_EXECUTION_FAILED;
    // The simulator only has f32 sums, and no factor for the product.
    bool sums_in_f32 = compute == CUBLAS_COMPUTE_32F && handle->mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    if (!sums_in_f32 || *static_cast<const float*>(alpha) != 1.0f) return CUBLAS_STATUS_NOT_SUPPORTED;
    if (!has_room(handle->gpu)) {
        log_call("gemm refused");
        return CUBLAS_STATUS_EXECUTION_FAILED;
    }
    log_call("gemm queued");
    Gemm gemm = {operand(a, type_a, leading_a, operation_a),
                 operand(b, type_b, leading_b, operation_b),
                 operand(c, type_c, leading_c, CUBLAS_OP_N),
                 m,
                 n,
                 k,
                 *static_cast<const float*>(beta)};
    handle->stream->queue([gemm] { return simulated_gemm(&gemm); });
    return CUBLAS_STATUS_SUCCESS;
}

curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t) {
    *generator = new curandGenerator_st{current_gpu};
    return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandDestroyGenerator(curandGenerator_t generator) {
    return generator->gpu->crash ? CURAND_STATUS_PREEXISTING_FAILURE : CURAND_STATUS_SUCCESS;
}

curandStatus_t curandSetStream(curandGenerator_t, cudaStream_t) { return CURAND_STATUS_SUCCESS; }

curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t, unsigned long long) {
    return CURAND_STATUS_SUCCESS;
}
