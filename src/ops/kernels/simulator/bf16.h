// CUDA's bf16 type, which is the upper half of an f32.
#pragma once

#include <cmath>
#include <cstring>

struct __nv_bfloat16 {
    static constexpr unsigned short NAN_BITS = 0x7fff;

    unsigned short bits;

    __nv_bfloat16() = default;

    // Rounds to the nearest bf16, with ties going to the even one.
    explicit __nv_bfloat16(float value) {
        unsigned word;
        memcpy(&word, &value, sizeof word);
        unsigned is_odd = (word >> 16) & 1;
        unsigned rounded = word + 0x7fff + is_odd;
        // Rounding could turn a NaN into an infinity or a zero.
        bits = std::isnan(value) ? NAN_BITS : rounded >> 16;
    }

    explicit operator float() const {
        unsigned word = unsigned(bits) << 16;
        float value;
        memcpy(&value, &word, sizeof value);
        return value;
    }
};
