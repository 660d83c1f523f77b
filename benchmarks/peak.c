// Prints one core's peak f32 GFLOP/s: independent multiply-adds in the widest registers, with no memory traffic.
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX__)
#define BYTES 32
#else
#define BYTES 16
#endif
#define SUMS 12
#define ROUNDS 200000000L

typedef float Lanes __attribute__((vector_size(BYTES)));

int main(void) {
    volatile float unknown = 0.5f;
    Lanes sums[SUMS], factor = (Lanes){0} + unknown;
    for (int sum = 0; sum < SUMS; sum++) sums[sum] = factor + (float)sum;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (int sum = 0; sum < SUMS; sum++) sums[sum] = sums[sum] * factor + factor;
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
#pragma GCC unroll 12
    for (int sum = 0; sum < SUMS; sum++) unknown += sums[sum][0];
    double nanoseconds = (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
    printf("%f\n", 2.0 * ROUNDS * SUMS * (BYTES / 4) / nanoseconds);
}
