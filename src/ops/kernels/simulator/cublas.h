// `cublasGemmEx` as its manual describes it: column-major, with f32 sums.
#pragma once

#include <vector>

#include "memory.h"
#include "tensor_cores.h"

struct Operand {
    void* address;
    int leading, bf16, transposed;

    size_t element_size() const { return bf16 ? 2 : 4; }

    // Whether it can be a matrix of this shape, after any transposition.
    bool holds(int rows, int columns) const {
        if (transposed) std::swap(rows, columns);
        size_t bytes = (size_t(columns - 1) * leading + rows) * element_size();
        return leading >= rows && size_t(address) % element_size() == 0 && is_allocated(address, bytes);
    }

    float at(size_t row, size_t column) const {
        size_t index = transposed ? row * leading + column : column * leading + row;
        return bf16 ? float(static_cast<__nv_bfloat16*>(address)[index]) : static_cast<float*>(address)[index];
    }
};

struct Gemm {
    Operand a, b, c;
    int m, n, k;
    float beta;
};

static void multiply(const Gemm& gemm) {
    auto [a, b, c, m, n, k, beta] = gemm;
    require(m > 0 && n > 0 && k > 0, "a product is empty");
    require(a.bf16 == b.bf16 && (a.bf16 || !c.bf16) && !c.transposed, "cuBLAS has no product of these types");
    require(a.holds(m, k) && b.holds(k, n) && c.holds(m, n),
            "a product's operand does not fit its stride or its buffer");
    if (violation) return;
    std::vector<float> left(size_t(m) * k), sums(m);
    for (size_t at = 0; at < left.size(); at++) left[at] = a.at(at % m, at / m);
    for (int column = 0; column < n; column++) {
        // With a beta of zero, C need not hold numbers.
        for (int row = 0; row < m; row++) sums[row] = beta == 0.0f ? 0.0f : beta * c.at(row, column);
        for (int step = 0; step < k; step++) {
            float factor = b.at(step, column);
            for (int row = 0; row < gemm.m; row++) sums[row] += left[size_t(step) * m + row] * factor;
        }
        for (size_t row = 0, start = size_t(column) * c.leading; row < sums.size(); row++) {
            if (c.bf16) static_cast<__nv_bfloat16*>(c.address)[start + row] = __nv_bfloat16(sums[row]);
            else static_cast<float*>(c.address)[start + row] = sums[row];
        }
    }
}
