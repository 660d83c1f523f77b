// The functions of `instructions.cuh`, as NVIDIA's manual of PTX describes their instructions.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "bf16.h"
#include "threads.h"

static float approximate_exp2(float x) {
    float power = exp2f(x);
    return power < FLT_MIN ? 0.0f : power;
}

static unsigned pair_of(float first, float second) {
    return __nv_bfloat16(first).bits | unsigned(__nv_bfloat16(second).bits) << 16;
}

static float value_in(unsigned pair, unsigned index) {
    __nv_bfloat16 value;
    value.bits = pair >> (16 * index);
    return float(value);
}

static unsigned add_pairs(unsigned left, unsigned right) {
    float first = value_in(left, 0) + value_in(right, 0);
    float second = value_in(left, 1) + value_in(right, 1);
    return pair_of(first, second);
}

// Returns a value of the [8, 8] matrix that the lanes have offered in their register `index`.
static float offered_value(const Offer* offers, unsigned index, unsigned row, unsigned column) {
    unsigned pair = offers[4 * row + column / 2].registers[index];
    return value_in(pair, column % 2);
}

static unsigned transpose_pairs(unsigned pair) {
    const Offer* offers = gather(pair);
    unsigned row = threadIdx.x % WARP_LANES / 4;
    unsigned column = threadIdx.x % 4 * 2;
    return pair_of(offered_value(offers, 0, column, row), offered_value(offers, 0, column + 1, row));
}

static void multiply_add(float* sums, const unsigned (&left)[4], const unsigned (&right)[2]) {
    constexpr unsigned FIRST_OF_RIGHT = 4;
    Offer own;
    std::copy_n(left, 4, own.registers);
    std::copy_n(right, 2, own.registers + FIRST_OF_RIGHT);
    const Offer* offers = gather(own);

    unsigned row = threadIdx.x % WARP_LANES / 4;
    for (unsigned index = 0; index < 4; index++) {
        unsigned half = index / 2;
        unsigned column = threadIdx.x % 4 * 2 + index % 2;
        for (unsigned depth = 0; depth < 16; depth++) {
            float factor = offered_value(offers, half + depth / 8 * 2, row, depth % 8);
            float other = offered_value(offers, FIRST_OF_RIGHT + depth / 8, column, depth % 8);
            sums[index] += factor * other;
        }
    }
}
