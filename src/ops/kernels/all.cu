// Every kernel. It is compiled once with BF16=0 and once with BF16=1, which decides what an activation is.
//
// No kernel uses atomics: each sum has one owner and a fixed order, so a run repeats to the bit.
#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <mma.h>
// Asking for some blocks at once sets the budget of registers. Left to itself, the compiler spills a few.
#define KERNEL(name, threads, ...) extern "C" __global__ void __launch_bounds__(threads, 3 + BF16) name(__VA_ARGS__)
#endif

#include "eight.cuh"
#include "reduce.cuh"
#include "dropout.cuh"
#include "tile.cuh"

#include "add_norm.cuh"
#include "attention.cuh"
#include "cached_attention.cuh"
#include "embedding.cuh"
#include "linear.cuh"
#include "optimiser.cuh"
#include "output.cuh"

// These build on the softmax of `output.cuh`.
#include "best_tokens.cuh"
#include "ensemble.cuh"
#include "sampling.cuh"
