// The interface of the simulated GPU. Its users are `cuda/simulator.rs`, and the stand-ins for
// NVIDIA's libraries in `tests/stand_ins`.
//
// A function that returns a string returns the rule that the call broke, or null if it broke none.
#pragma once

#include <cstddef>

// The size of a grid, or an index into it.
struct Dimensions {
    unsigned x, y, z;
};

// An argument of a kernel. With no value, it describes a parameter.
struct Argument {
    // 'a' for an address, 'i' for an integer, 'f' for a float, and 'r' for a record (a struct).
    char kind;
    size_t size;
    const void* value;
};

// A column-major matrix.
struct Operand {
    void* address;
    // The leading dimension, which is the distance between the starts of two columns.
    int leading;
    // Whether the values are bf16. Otherwise they are f32.
    int bf16;
    int transposed;
};

// The matmul `c = a · b + beta · c`. After any transposition, `a` is [m, k] and `b` is [k, n].
struct Gemm {
    Operand a, b, c;
    int m, n, k;
    float beta;
};

extern "C" {
// Returns new memory, which is full of NaN.
void* simulated_allocate(size_t bytes);

// Frees an allocation, and returns the size that it had.
size_t simulated_free(char* address);

// Copies bytes. Either side may be on the host. If `from` is null, it writes zeros.
const char* simulated_copy(void* to, const void* from, size_t bytes, bool to_gpu, bool from_gpu);

// Does what `cublasGemmEx` does.
const char* simulated_gemm(const Gemm* gemm);

// Returns the kinds and sizes of a kernel's parameters, and writes their number to `count`.
// Returns null if there is no such kernel.
const Argument* simulated_parameters(const char* name, bool bf16, size_t* count);

// Runs a kernel to its end, with `threads` threads in each block and with `count` arguments.
const char* simulated_launch(const char* name, bool bf16, const Dimensions* grid, unsigned threads,
                             const Argument* arguments, size_t count);
}
