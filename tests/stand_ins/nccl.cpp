// NCCL between the threads of one process. A sum runs when every rank's stream has reached it.
#include <nccl.h>

#include <cstring>
#include <map>

#include "gpu.h"

// One rank's part in a sum.
struct Term {
    CUstream stream;
    // How many operations of the stream come before it.
    size_t position;
    float* values;
};

struct Sum {
    std::map<int, Term> terms;
    size_t count = 0;
    bool is_done = false;
};

// The ranks that share an id.
struct Clique {
    int size = 0;
    int joined = 0;
    // By their number, from 1.
    std::map<size_t, Sum> sums;
};

struct ncclComm {
    Clique* clique;
    int rank;
    size_t sums = 0;
    ncclResult_t error = ncclSuccess;
    bool is_aborted = false;
};

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    Clique* clique = new Clique;
    memcpy(id->internal, &clique, sizeof clique);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
    Lock lock = lock_all();
    if (!current_gpu) return ncclInvalidUsage;
    log_call(std::string("NCCL_ALGO=") + (getenv("NCCL_ALGO") ? getenv("NCCL_ALGO") : ""));
    Clique* clique;
    memcpy(&clique, id.internal, sizeof clique);
    clique->size = size;
    if (rank != 1 || !injected("STAND_IN_NCCL", "never_joins")) clique->joined++;
    wait_until(lock, [=] { return clique->joined == size; });
    *communicator = new ncclComm{clique, rank};
    return ncclSuccess;
}

// Returns false if some rank has not queued its term, or cannot get to it.
static bool run(Sum& sum, int size) {
    if (sum.is_done) return true;
    if (int(sum.terms.size()) < size) return false;
    for (auto& [rank, term] : sum.terms) {
        if (!term.stream->run_until(term.position)) return false;
    }
    for (size_t place = 0; place < sum.count; place++) {
        float total = 0.0f;
        for (auto& [rank, term] : sum.terms) total += term.values[place];
        for (auto& [rank, term] : sum.terms) term.values[place] = total;
    }
    sum.is_done = true;
    return true;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t communicator, cudaStream_t stream) {
    Lock lock = lock_all();
    if (from != to || type != ncclFloat32 || operation != ncclSum) return ncclInvalidArgument;
    if (check_stream(stream)) return ncclUnhandledCudaError;
    size_t number = ++communicator->sums;
    Sum& sum = communicator->clique->sums[number];
    if (!sum.terms.empty() && sum.count != count) return ncclInvalidUsage;
    sum.count = count;

    bool fails = communicator->rank == 1 && number == injected("STAND_IN_NCCL", "error");
    bool stalls = communicator->rank == 1 && number == injected("STAND_IN_NCCL", "stalls");
    if (!fails && !stalls) sum.terms[communicator->rank] = {stream, stream->queued(), static_cast<float*>(to)};
    stream->operations.push_back([=, &sum] {
        if (fails) communicator->error = ncclRemoteError;
        // As in the real library, an abort lets the stream go on with values that were never summed.
        return communicator->is_aborted || run(sum, communicator->clique->size);
    });
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
    Lock lock = lock_all();
    *error = communicator->error;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
    Lock lock = lock_all();
    log_call("ncclCommAbort");
    communicator->is_aborted = true;
    // The real call takes a while, during which the program's other threads go on.
    auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
    wait_until(lock, [=] { return std::chrono::steady_clock::now() > end; });
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t) { return ncclSuccess; }
