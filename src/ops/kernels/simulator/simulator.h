// What the simulator offers to `cuda/simulator.rs`, and to the stand-ins for NVIDIA's libraries in `tests/stand_ins`.
//
// A function that returns a string returns the rule that the call broke, or null.
#pragma once

#include <cstddef>

struct Dimensions {
    unsigned x, y, z;
};

struct Argument {
    // 'a' for an address, 'i' for an integer, 'f' for a float, 'r' for a record.
    char kind;
    size_t size;
    const void* value;
};

// A column-major matrix.
struct Operand {
    void* address;
    int leading, bf16, transposed;
};

// `c = a · b + beta · c`, where `c` is [m, n] and the depth is `k`.
struct Gemm {
    Operand a, b, c;
    int m, n, k;
    float beta;
};

extern "C" {
void* simulated_allocate(size_t bytes);

// Returns the size that the allocation had.
size_t simulated_free(char* address);

// Either side may be the host's. With no source, it writes zeros.
const char* simulated_copy(void* to, const void* from, size_t bytes, bool to_gpu, bool from_gpu);

const char* simulated_gemm(const Gemm* gemm);

// Returns the kinds and sizes of a kernel's parameters, or null if there is no such kernel.
const Argument* simulated_parameters(const char* name, bool bf16, size_t* count);

const char* simulated_launch(const char* name, bool bf16, const Dimensions* grid, unsigned threads,
                             const Argument* arguments, size_t count);
}
