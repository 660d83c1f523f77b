// Gathers every kernel. It is compiled twice: with BF16=0, activations are stored as f32, and with
// BF16=1 as bf16.
//
// Each build holds most kernels in two versions. The usual one moves 16 bytes at a time with no
// branch, and so needs aligned rows. The one whose name ends in `_unaligned` takes any shape.
//
// No kernel uses atomics: each sum has one owner and a fixed order, so a run repeats to the bit.
#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <mma.h>

#include "instructions.cuh"
// The simulator has its own definition of this.
#define DECLARE_KERNEL(name, threads, blocks, ...) \
    extern "C" __global__ void __launch_bounds__(threads, blocks) name(__VA_ARGS__)
#endif

// KERNEL(name, threads, blocks, parameters...) declares a kernel whose blocks have `threads`
// threads. `blocks` of them must fit on a multiprocessor, which sets the budget of registers.

namespace aligned {
constexpr bool ALIGNED = true;
#define KERNEL(name, ...) DECLARE_KERNEL(name, __VA_ARGS__)
#include "layers.cuh"

#if BF16
#include "flash_attention.cuh"
#endif

// These read logits, whose rows are always aligned. They build on the softmax of `output.cuh`.
#include "output.cuh"

#include "best_tokens.cuh"
#include "ensemble.cuh"
#include "r_drop.cuh"
#include "sampling.cuh"
#include "shortlist.cuh"
#undef KERNEL
}  // namespace aligned

namespace unaligned {
constexpr bool ALIGNED = false;
// Loads of single values take more registers, so these get all that they want.
#define KERNEL(name, threads, blocks, ...) DECLARE_KERNEL(name##_unaligned, threads, 1, __VA_ARGS__)
#include "layers.cuh"
#undef KERNEL
}  // namespace unaligned
