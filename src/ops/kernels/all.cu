// Gathers every kernel. It is compiled twice: with BF16=0, activations are stored as f32, and with
// BF16=1 as bf16.
//
// No kernel uses atomics: each sum has one owner and a fixed order, so a run repeats to the bit.
#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <mma.h>
// Declares a kernel whose blocks have `threads` threads. The simulator has its own definition.
// Asking for three or four resident blocks sets the budget of registers. Left to choose it, the
// compiler spills a few.
#define KERNEL(name, threads, ...) \
    extern "C" __global__ void __launch_bounds__(threads, 3 + BF16) name(__VA_ARGS__)
#endif

#include "eight.cuh"
#include "reduce.cuh"
#include "dropout.cuh"
#include "tile.cuh"

#include "activation.cuh"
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
