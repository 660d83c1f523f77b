// `cublasGemmEx` as its manual describes it: column-major, with f32 sums.
#pragma once

#include <utility>
#include <vector>

#include "bf16.h"
#include "memory.h"
#include "rules.h"
#include "simulator.h"

// Returns whether `operand` can be a matrix of this shape, which is that after any transposition.
static bool can_hold(const Operand& operand, int rows, int columns) {
    if (operand.transposed) {
        std::swap(rows, columns);
    }
    size_t element_size = operand.bf16 ? sizeof(__nv_bfloat16) : sizeof(float);
    size_t elements = size_t(columns - 1) * operand.leading + rows;
    bool is_aligned = size_t(operand.address) % element_size == 0;
    bool fits_buffer = is_allocated(operand.address, elements * element_size);
    return operand.leading >= rows && is_aligned && fits_buffer;
}

static size_t index_of(const Operand& operand, size_t row, size_t column) {
    return operand.transposed ? row * operand.leading + column : column * operand.leading + row;
}

static float read_value(const Operand& operand, size_t row, size_t column) {
    size_t index = index_of(operand, row, column);
    if (operand.bf16) {
        return float(static_cast<__nv_bfloat16*>(operand.address)[index]);
    }
    return static_cast<float*>(operand.address)[index];
}

static void write_value(const Operand& operand, size_t row, size_t column, float value) {
    size_t index = index_of(operand, row, column);
    if (operand.bf16) {
        static_cast<__nv_bfloat16*>(operand.address)[index] = __nv_bfloat16(value);
    } else {
        static_cast<float*>(operand.address)[index] = value;
    }
}

static void check_gemm(const Gemm& gemm) {
    auto [a, b, c, m, n, k, beta] = gemm;
    require(m > 0 && n > 0 && k > 0, "a matmul is empty");
    // The inputs have the same type, and the output has that type or f32.
    bool types_agree = a.bf16 == b.bf16 && (a.bf16 || !c.bf16);
    require(types_agree && !c.transposed, "cuBLAS has no matmul of these types");
    bool operands_fit = can_hold(a, m, k) && can_hold(b, k, n) && can_hold(c, m, n);
    require(operands_fit, "a matmul's operand does not fit its stride or its buffer");
}

// Computes a matmul, unless it breaks a rule.
static void multiply(const Gemm& gemm) {
    check_gemm(gemm);
    if (violation) {
        return;
    }
    auto [a, b, c, m, n, k, beta] = gemm;

    // With a dense f32 copy of `a`, the innermost loop is the same for every type and layout.
    std::vector<float> dense_a(size_t(m) * k);
    for (int depth = 0; depth < k; depth++) {
        for (int row = 0; row < m; row++) {
            dense_a[size_t(depth) * m + row] = read_value(a, row, depth);
        }
    }

    std::vector<float> sums(m);
    for (int column = 0; column < n; column++) {
        for (int row = 0; row < m; row++) {
            // With a beta of zero, `c` is not read, so it may hold NaN.
            sums[row] = beta == 0.0f ? 0.0f : beta * read_value(c, row, column);
        }
        for (int depth = 0; depth < k; depth++) {
            float factor = read_value(b, depth, column);
            for (int row = 0; row < m; row++) {
                sums[row] += dense_a[size_t(depth) * m + row] * factor;
            }
        }
        for (int row = 0; row < m; row++) {
            write_value(c, row, column, sums[row]);
        }
    }
}
