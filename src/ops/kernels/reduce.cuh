// Sums and maxima across threads. Every thread that takes part gets the same bits.
constexpr unsigned WHOLE_WARP = 0xffffffffu;

struct Add {
    DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Max {
    DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Over each group of `LANES` neighbours. The whole warp must call it.
template <int LANES = 32, class Join> DEVICE float across_lanes(float value, Join join) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        value = join(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    }
    return value;
}

template <class Join> DEVICE float across_block(float value, Join join) {
    __shared__ float by_warp[WARPS];
    value = across_lanes(value, join);
    __syncthreads();
    if (lane() == 0) by_warp[warp()] = value;
    __syncthreads();
    value = by_warp[0];
    for (int other = 1; other < WARPS; other++) value = join(value, by_warp[other]);
    return value;
}

// Each warp brings sums for the same 256 columns. Thread `t` gets the total of column `t`.
DEVICE float across_warps(const Eight& sums) {
    __shared__ __align__(16) float by_warp[WARPS][THREADS];
    store(&by_warp[warp()][8 * lane()], 8, sums);
    __syncthreads();
    float total = 0.0f;
    for (int other = 0; other < WARPS; other++) total += by_warp[other][threadIdx.x];
    return total;
}
