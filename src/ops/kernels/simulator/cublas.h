// `cublasGemmEx` as its manual describes it: column-major, with f32 sums.
#pragma once

#include <vector>

#include "memory.h"
#include "simulator.h"
#include "tensor_cores.h"

// Whether `operand` can be a matrix of this shape, after any transposition.
static bool holds(const Operand& operand, int rows, int columns) {
    if (operand.transposed) std::swap(rows, columns);
    size_t element_size = operand.bf16 ? 2 : 4;
    size_t bytes = (size_t(columns - 1) * operand.leading + rows) * element_size;
    bool is_aligned = size_t(operand.address) % element_size == 0;
    return operand.leading >= rows && is_aligned && is_allocated(operand.address, bytes);
}

static float value_at(const Operand& operand, size_t row, size_t column) {
    size_t index = operand.transposed ? row * operand.leading + column : column * operand.leading + row;
    if (operand.bf16) return float(static_cast<__nv_bfloat16*>(operand.address)[index]);
    return static_cast<float*>(operand.address)[index];
}

static void multiply(const Gemm& gemm) {
    auto [a, b, c, m, n, k, beta] = gemm;
    require(m > 0 && n > 0 && k > 0, "a product is empty");
    require(a.bf16 == b.bf16 && (a.bf16 || !c.bf16) && !c.transposed, "cuBLAS has no product of these types");
    require(holds(a, m, k) && holds(b, k, n) && holds(c, m, n),
            "a product's operand does not fit its stride or its buffer");
    if (violation) return;
    std::vector<float> left(size_t(m) * k), sums(m);
    for (size_t at = 0; at < left.size(); at++) left[at] = value_at(a, at % m, at / m);
    for (int column = 0; column < n; column++) {
        // With a beta of zero, C need not hold numbers.
        for (int row = 0; row < m; row++) sums[row] = beta == 0.0f ? 0.0f : beta * value_at(c, row, column);
        for (int step = 0; step < k; step++) {
            float factor = value_at(b, step, column);
            for (int row = 0; row < gemm.m; row++) sums[row] += left[size_t(step) * m + row] * factor;
        }
        for (size_t row = 0, start = size_t(column) * c.leading; row < sums.size(); row++) {
            if (c.bf16) static_cast<__nv_bfloat16*>(c.address)[start + row] = __nv_bfloat16(sums[row]);
            else static_cast<float*>(c.address)[start + row] = sums[row];
        }
    }
}
