// Compiles the kernels' own source as C++, once for f32 activations and once for bf16.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "bf16.h"
#include "instructions.h"
#include "memory.h"
#include "registry.h"
#include "tensor_cores.h"
#include "threads.h"

// What the kernels use of CUDA's language, besides threads and tensor cores.
struct alignas(16) int4 {
    int x, y, z, w;
};
using std::max;
using std::min;
static float rsqrtf(float value) { return 1.0f / sqrtf(value); }
#define __fdividef(dividend, divisor) ((dividend) / (divisor))
#define __device__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))

// Blocks run one after another, so a static variable is shared by just one block's threads. All of
// them go into one section, whose bounds the linker provides.
#define __shared__ static __attribute__((section("shared_memory")))
extern char __start_shared_memory[];
extern char __stop_shared_memory[];

// Fills all shared memory with NaN, so that no block can rely on what an earlier one left there.
static void poison_shared_memory() {
    memset(__start_shared_memory, POISON, __stop_shared_memory - __start_shared_memory);
}

// Declares a kernel, registers it when the library is loaded, and begins its definition.
#define DECLARE_KERNEL(name, threads, blocks, ...)                               \
    static void name(__VA_ARGS__);                                               \
    static bool name##_registered = register_kernel(#name, BF16, threads, name); \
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
#undef BF16
}  // namespace in_bf16
}  // namespace
