// A simulated GPU: a library that runs the kernels' source on the host, and checks CUDA's rules.
//
// If the variable SIMULATED_BROKEN_KERNEL names a kernel, that kernel leaves out its first block.
// Tests use it to see that a faulty GPU is noticed.
#include "simulator.h"

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>

#include "cublas.h"
#include "kernels.h"
#include "memory.h"
#include "registry.h"
#include "rules.h"
#include "threads.h"

// All state is global, so only one call runs at a time.
static std::mutex simulator_mutex;

// Runs `work` alone, and returns the rule that it broke, or null.
template <class Work> const char* checked(Work work) {
    std::lock_guard<std::mutex> lock(simulator_mutex);
    violation = nullptr;
    work();
    return violation;
}

static void copy(void* to, const void* from, size_t bytes, bool to_gpu, bool from_gpu) {
    bool destination_fits = !to_gpu || is_allocated(to, bytes);
    bool source_fits = !from_gpu || is_allocated(from, bytes);
    require(destination_fits && source_fits, "a copy passes the end of a buffer");
    if (violation) {
        return;
    }
    if (from) {
        memcpy(to, from, bytes);
    } else {
        memset(to, 0, bytes);
    }
}

// Returns whether a grid is within CUDA's limits.
static bool is_valid(const Dimensions& grid) {
    bool has_blocks = grid.x > 0 && grid.y > 0 && grid.z > 0;
    return has_blocks && grid.x < 1u << 31 && grid.y < 1u << 16 && grid.z < 1u << 16;
}

static bool is_broken(const char* name) {
    const char* broken_name = getenv("SIMULATED_BROKEN_KERNEL");
    if (!broken_name) {
        return false;
    }
    std::string broken = broken_name;
    return name == broken || name == broken + "_unaligned";
}

// Runs `kernel_body` in each block from `first_block` on, until one breaks a rule.
static void run_grid(const Dimensions& grid, unsigned threads, size_t first_block) {
    size_t blocks = size_t(grid.x) * grid.y * grid.z;
    for (size_t block = first_block; block < blocks && !violation; block++) {
        blockIdx.x = block % grid.x;
        blockIdx.y = block / grid.x % grid.y;
        blockIdx.z = block / grid.x / grid.y;
        poison_shared_memory();
        run_block(threads, block % 2 == 0 ? Order::Forwards : Order::Backwards);
    }
}

static void launch(const char* name, bool bf16, const Dimensions& grid, unsigned threads,
                   const Argument* arguments, size_t count) {
    const Kernel* kernel = find_kernel(name, bf16);
    require(kernel != nullptr, "there is no such kernel");
    require(is_valid(grid), "the grid is empty or too large");
    if (violation) {
        return;
    }
    require(threads == kernel->threads,
            "the block is not of the size that the kernel was written for");
    require(count == kernel->parameters.size(), "the number of arguments is wrong");
    if (violation) {
        return;
    }
    kernel_body = kernel->bind(arguments);
    run_grid(grid, threads, is_broken(name) ? 1 : 0);
}

extern "C" {
void* simulated_allocate(size_t bytes) {
    std::lock_guard<std::mutex> lock(simulator_mutex);
    return allocate(bytes);
}

size_t simulated_free(char* address) {
    std::lock_guard<std::mutex> lock(simulator_mutex);
    return release(address);
}

const char* simulated_copy(void* to, const void* from, size_t bytes, bool to_gpu, bool from_gpu) {
    return checked([&] { copy(to, from, bytes, to_gpu, from_gpu); });
}

const char* simulated_gemm(const Gemm* gemm) {
    return checked([&] { multiply(*gemm); });
}

const Argument* simulated_parameters(const char* name, bool bf16, size_t* count) {
    const Kernel* kernel = find_kernel(name, bf16);
    if (!kernel) {
        return nullptr;
    }
    *count = kernel->parameters.size();
    return kernel->parameters.data();
}

const char* simulated_launch(const char* name, bool bf16, const Dimensions* grid, unsigned threads,
                             const Argument* arguments, size_t count) {
    return checked([&] { launch(name, bf16, *grid, threads, arguments, count); });
}
}
