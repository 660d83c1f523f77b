// The GPUs and streams that the stand-ins for CUDA, cuBLAS and NCCL share. The simulator does their arithmetic.
//
// A stream runs nothing until somebody waits for it, and then only as much as that wait needs. So a missing
// synchronisation gives a wrong result, and a crash shows long after its launch, as it does on a real GPU.
//
// The simulator's variables describe the GPUs. These inject faults:
//   STAND_IN_DRIVER=VERSION       the driver's CUDA version, such as 11040
//   STAND_IN_FAIL=FUNCTION:CODE   cuInit or cuDevicePrimaryCtxRetain returns this error
//   STAND_IN_CRASH=KERNEL:N       the Nth launch of this kernel reads an illegal address when it runs
//   STAND_IN_FULL_AT_GEMM=N       at the Nth GEMM, cuBLAS needs memory and another program has taken all that is free
//   STAND_IN_NCCL=FAULT:N         rank 1's Nth sum reports an `error`, or `stalls` in silence; or it `never_joins`
// STAND_IN_LOG names a file that gets a line for each call that a test may ask about.
#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "../../src/ops/kernels/simulator/simulator.h"

// A GPU with its primary context.
struct CUctx_st {
    size_t free_bytes;
    // Memory that was freed in a stream. That stream's allocations can use it, and all else only after a wait.
    size_t pooled_bytes = 0;
    // After a crash, every call returns this.
    CUresult crash = CUDA_SUCCESS;
    std::vector<CUstream> streams;
};

struct CUstream_st {
    CUcontext gpu;
    // An operation returns false if it cannot run yet.
    std::deque<std::function<bool()>> operations;
    // How many operations have run.
    size_t done = 0;

    size_t queued() const { return done + operations.size(); }

    // Queues work on the simulator. If it breaks a rule, the GPU crashes.
    void queue(std::function<const char*()> work);

    // Runs operations until `count` are done, and returns whether that was possible.
    bool run_until(size_t count);
};

// Every call holds this lock, except while it sleeps.
using Lock = std::unique_lock<std::mutex>;
Lock lock_all();

// Sleeps until `holds` returns true.
void wait_until(Lock& lock, const std::function<bool()>& holds);

extern thread_local CUcontext current_gpu;

// Returns the error of a call that queues work on `stream`: the wrong current GPU, or an earlier crash.
CUresult check_stream(CUstream stream);

size_t number_from(const char* variable, size_t otherwise);

// If `variable` is `NAME:N` for this name, returns N, and else 0.
size_t injected(const char* variable, const std::string& name);

void log_call(const std::string& line);
