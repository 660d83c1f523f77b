// Lists the kernels that are compiled for aligned and for unaligned rows, after their helpers.

#include "eight.cuh"
#include "reduce.cuh"
#include "dropout.cuh"
#include "tile.cuh"
#include "patch.cuh"

#include "activation.cuh"
#include "add_norm.cuh"
#include "attention.cuh"
#include "cached_attention.cuh"
#include "column_sums.cuh"
#include "embedding.cuh"
#include "gate.cuh"
#include "muon.cuh"
#include "norm_backward.cuh"
#include "optimiser.cuh"
#include "relative_positions.cuh"
