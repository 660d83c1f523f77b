// Sums and maxima across threads.
//
// Each has a fixed order, so a run repeats to the bit, and all threads that take part agree.

// The mask of a shuffle in which all lanes take part.
constexpr unsigned WHOLE_WARP = 0xffffffffu;

struct Add {
    DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Max {
    DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Joins the values of each group of `LANES` neighbouring lanes. The whole warp must call it.
template <int LANES = WARP_SIZE, class Join> DEVICE float across_lanes(float value, Join join) {
    // Partners swap their values and join the same two, so every lane ends with the result.
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        float partners_value = __shfl_xor_sync(WHOLE_WARP, value, distance);
        value = join(value, partners_value);
    }
    return value;
}

// Joins the values of all threads of a block. The whole block must call it.
template <class Join> DEVICE float across_block(float value, Join join) {
    __shared__ float by_warp[WARPS];
    float warp_result = across_lanes(value, join);

    // A slow warp may still be reading what the previous call wrote.
    __syncthreads();
    if (lane() == 0) {
        by_warp[warp()] = warp_result;
    }
    __syncthreads();

    float result = by_warp[0];
    for (int other = 1; other < WARPS; other++) {
        result = join(result, by_warp[other]);
    }
    return result;
}

// Adds up the warps' sums of the same 256 columns, of which each lane brings eight.
//
// Thread `t` gets the total of column `t`. The whole block must call it.
DEVICE float across_warps(const Eight& sums) {
    __shared__ __align__(16) float by_warp[WARPS][THREADS];
    // A slow warp may still be reading what the previous call wrote.
    __syncthreads();
    store_whole(&by_warp[warp()][8 * lane()], sums);
    __syncthreads();

    float total = 0.0f;
    for (int other = 0; other < WARPS; other++) {
        total += by_warp[other][threadIdx.x];
    }
    return total;
}
