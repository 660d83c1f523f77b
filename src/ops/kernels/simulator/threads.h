// CUDA's threads, barriers and shuffles on the host. A block's threads are fibers of one host thread.
//
// Each runs as far as it can before the next one starts, forwards in even blocks and backwards in odd ones. So a
// missing barrier gives a wrong result, and one that some threads never reach gives an error.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <functional>
#include <memory>

#include "simulator.h"

static Dimensions threadIdx, blockIdx;
// The first rule that the running kernel broke.
static const char* violation;

static void require(bool holds, const char* rule) {
    if (!holds && !violation) violation = rule;
}

struct Barrier {
    unsigned arrived, generation;
};

struct Fiber {
    static constexpr size_t STACK = 64 << 10;
    std::unique_ptr<char[]> stack;
    // `swapcontext` would make a system call at every switch, so it only starts a fiber.
    jmp_buf place;
    bool finished;
    const Barrier* barrier;
    unsigned awaited;
};

struct Warp {
    Barrier barrier;
    // Two sets, so that a lane may offer its next value while another still reads the last.
    unsigned long long offers[2][32];
};

static Fiber fibers[1024];
static Warp warps[32];
static Barrier block_barrier;
static unsigned block_threads;
static jmp_buf scheduler;
static std::function<void()> kernel_body;

[[gnu::noinline]] static void yield() {
    if (!_setjmp(fibers[threadIdx.x].place)) _longjmp(scheduler, 1);
}

[[gnu::noinline]] static void resume(unsigned thread) {
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) _longjmp(fibers[thread].place, 1);
}

[[gnu::noinline]] static void start(unsigned thread) {
    ucontext_t context;
    getcontext(&context);
    fibers[thread].stack.reset(new char[Fiber::STACK]);
    context.uc_stack = {fibers[thread].stack.get(), 0, Fiber::STACK};
    void (*forever)() = [] {
        for (;;) {
            yield();
            kernel_body();
            fibers[threadIdx.x].finished = true;
        }
    };
    makecontext(&context, forever, 0);
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) setcontext(&context);
}

// The last to arrive yields too, so that it does not always go first.
static void wait_at(Barrier& barrier, unsigned threads) {
    fibers[threadIdx.x].barrier = &barrier;
    fibers[threadIdx.x].awaited = barrier.generation;
    if (++barrier.arrived == threads) barrier = {0, barrier.generation + 1};
    yield();
}

static void run_block(unsigned threads, bool backwards) {
    block_threads = threads, block_barrier = {};
    for (Warp& warp : warps) warp.barrier = {};
    for (unsigned thread = 0; thread < threads; thread++) {
        if (!fibers[thread].stack) start(thread);
        fibers[thread].finished = false, fibers[thread].barrier = nullptr;
    }
    auto can_run = [](Fiber& fiber) {
        return !fiber.finished && (!fiber.barrier || fiber.barrier->generation != fiber.awaited);
    };
    // A warp goes on until it meets the block's barrier, and the scan starts again, so warps drift far apart.
    for (unsigned turn = 0; turn < threads / 32;) {
        unsigned first = backwards ? threads - 32 - 32 * turn : 32 * turn, generation = block_barrier.generation;
        bool moved = false;
        for (unsigned lane = 0; lane < 32; lane++) {
            unsigned thread = first + (backwards ? 31 - lane : lane);
            if (can_run(fibers[thread])) resume(thread), moved = true;
        }
        turn = generation != block_barrier.generation ? 0 : turn + !moved;
    }
    for (unsigned thread = 0; thread < threads; thread++) {
        require(fibers[thread].finished, "threads wait at a barrier that others never reach");
        if (!fibers[thread].finished) fibers[thread].stack.reset();
    }
}

static void __syncthreads() { wait_at(block_barrier, block_threads); }

// Every lane offers a value, and gets that of `source`.
template <class T> T exchange(T value, unsigned source) {
    Warp& warp = warps[threadIdx.x / 32];
    unsigned long long* offers = warp.offers[warp.barrier.generation % 2];
    memcpy(&offers[threadIdx.x % 32], &value, sizeof value);
    wait_at(warp.barrier, 32);
    memcpy(&value, &offers[source % 32], sizeof value);
    return value;
}

static float __shfl_sync(unsigned lanes, float value, int source) {
    require(lanes == 0xffffffffu, "only whole warps are simulated");
    return exchange(value, source);
}

static float __shfl_xor_sync(unsigned lanes, float value, int distance) {
    return __shfl_sync(lanes, value, threadIdx.x % 32 ^ distance);
}
