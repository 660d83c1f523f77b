// The GPU's instructions that CUDA's C++ has no function for. `simulator/instructions.h` has the
// same functions for the host.
//
// A *pair* is two bf16 values in one register, with the first in the lower half.

// Returns 2 to the power of `x`. Unlike `exp2f`, it spends no instructions on subnormal results.
__device__ __forceinline__ float approximate_exp2(float x) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}

#if BF16
// Rounds two values to the nearest bf16.
__device__ __forceinline__ unsigned pair_of(float first, float second) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

// Adds two pairs. Compute capability 8.0 can only multiply and add them, so this multiplies by one.
__device__ __forceinline__ unsigned add_pairs(unsigned left, unsigned right) {
    constexpr unsigned ONES = 0x3f803f80u;
    unsigned sum;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(left), "r"(ONES), "r"(right));
    return sum;
}

// Transposes an [8, 8] matrix, of which lane `l` holds pair `l % 4` of row `l / 4`. The whole warp
// must call it.
__device__ __forceinline__ unsigned transpose_pairs(unsigned pair) {
    unsigned transposed;
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(transposed) : "r"(pair));
    return transposed;
}

// Adds `left · rightᵀ` to `sums` on a tensor core. The whole warp must call it.
//
// Each register is a lane's pair of an [8, 8] quarter, laid out as for `transpose_pairs`.
//
//   sums   [16, 8]: two values of the upper half, and then two of the lower
//   left   [16, 16]: upper left, lower left, upper right, lower right
//   right  [8, 16]: left, right
__device__ __forceinline__ void multiply_add(float* sums, const unsigned (&left)[4],
                                             const unsigned (&right)[2]) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
}
#endif
