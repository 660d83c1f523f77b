// A GPU made of the host: a library that runs the kernels' own source, for `cuda/simulator.rs` to load.
//
// The kernel that the variable SIMULATED_BROKEN_KERNEL names leaves out its first block.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>

#include "cublas.h"
#include "simulator.h"

template <class T> constexpr char kind_of() {
    return std::is_pointer_v<T> ? 'a' : std::is_integral_v<T> ? 'i' : std::is_floating_point_v<T> ? 'f' : 'r';
}

template <class T> T read(const Argument& argument) {
    require(argument.kind == kind_of<T>() && argument.size == sizeof(T), "an argument has the wrong type");
    T value = violation ? T() : *static_cast<const T*>(argument.value);
    if constexpr (std::is_pointer_v<T>) require(!value || is_allocated(value, 0), "an address lies in no buffer");
    return value;
}

struct Kernel {
    unsigned threads;
    // The kind and size of each parameter. They have no values.
    std::vector<Argument> parameters;
    std::function<std::function<void()>(const Argument*)> bind;
};

// By name, and whether activations are bf16.
static std::map<std::pair<std::string, bool>, Kernel> kernels;

template <class... T, size_t... PLACE>
std::function<void()> bound(void (*kernel)(T...), const Argument* arguments, std::index_sequence<PLACE...>) {
    return std::bind(kernel, read<T>(arguments[PLACE])...);
}

template <class... T> bool enrol(const char* name, bool bf16, unsigned threads, void (*kernel)(T...)) {
    auto bind = [kernel](const Argument* arguments) {
        return bound(kernel, arguments, std::index_sequence_for<T...>());
    };
    kernels[{name, bf16}] = {threads, {Argument{kind_of<T>(), sizeof(T), nullptr}...}, bind};
    return true;
}

// Shared memory is poisoned at the start of every block, by the bounds that the linker gives its section.
extern char __start_shared_memory[], __stop_shared_memory[];

struct alignas(16) int4 {
    int x, y, z, w;
};
using std::min;
static float rsqrtf(float value) { return 1.0f / sqrtf(value); }
#define __expf expf
#define __device__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("shared_memory")))
#define KERNEL(name, threads, ...)                                   \
    static void name(__VA_ARGS__);                                   \
    static bool name##_enrolled = enrol(#name, BF16, threads, name); \
    static void name(__VA_ARGS__)

namespace {
namespace in_f32 {
#define BF16 0
#include "../all.cu"
#undef BF16
}  // namespace in_f32

namespace in_bf16 {
#define BF16 1
#include "../all.cu"
}  // namespace in_bf16
}  // namespace

static std::mutex one_at_a_time;

// Returns the rule that `work` broke, if any.
template <class Work> const char* checked(Work work) {
    std::lock_guard<std::mutex> lock(one_at_a_time);
    violation = nullptr;
    work();
    return violation;
}

extern "C" {
void* simulated_allocate(size_t bytes) {
    std::lock_guard<std::mutex> lock(one_at_a_time);
    return allocate(bytes);
}

size_t simulated_free(char* address) {
    std::lock_guard<std::mutex> lock(one_at_a_time);
    return release(address);
}

const char* simulated_copy(void* to, const void* from, size_t bytes, bool to_gpu, bool from_gpu) {
    return checked([&] {
        require((!to_gpu || is_allocated(to, bytes)) && (!from_gpu || is_allocated(from, bytes)),
                "a copy passes the end of a buffer");
        if (!violation) from ? memcpy(to, from, bytes) : memset(to, 0, bytes);
    });
}

const char* simulated_gemm(const Gemm* gemm) {
    return checked([&] { multiply(*gemm); });
}

const Argument* simulated_parameters(const char* name, bool bf16, size_t* count) {
    auto kernel = kernels.find({name, bf16});
    if (kernel == kernels.end()) return nullptr;
    *count = kernel->second.parameters.size();
    return kernel->second.parameters.data();
}

const char* simulated_launch(const char* name, bool bf16, const Dimensions* grid, unsigned threads,
                             const Argument* arguments, size_t count) {
    return checked([&] {
        auto kernel = kernels.find({name, bf16});
        require(kernel != kernels.end(), "there is no such kernel");
        require(grid->x && grid->y && grid->z && grid->x < 1u << 31 && grid->y < 1u << 16 && grid->z < 1u << 16,
                "the grid is empty or too large");
        if (violation) return;
        require(threads == kernel->second.threads, "the block is not of the size that the kernel was written for");
        require(count == kernel->second.parameters.size(), "the number of arguments is wrong");
        if (violation) return;
        kernel_body = kernel->second.bind(arguments);
        const char* broken = getenv("SIMULATED_BROKEN_KERNEL");
        size_t blocks = size_t(grid->x) * grid->y * grid->z, first = broken && !strcmp(broken, name);
        for (size_t block = first; block < blocks && !violation; block++) {
            blockIdx = {unsigned(block % grid->x), unsigned(block / grid->x % grid->y),
                        unsigned(block / grid->x / grid->y)};
            memset(__start_shared_memory, 0xff, __stop_shared_memory - __start_shared_memory);
            run_block(threads, block % 2);
        }
    });
}
}
