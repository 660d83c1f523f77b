// CUDA's threads, barriers and shuffles on the host.
//
// Each thread of a block is a *fiber*: it has a stack of its own, and all fibers take turns on one
// host thread. A fiber runs as far as it can before the next one starts, so a missing barrier gives
// a wrong result. A barrier that some threads never reach gives an error.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <cstring>
#include <functional>
#include <memory>

#include "rules.h"
#include "simulator.h"

constexpr unsigned WARP_LANES = 32;
constexpr unsigned MOST_THREADS = 1024;

// These say which thread is running.
static Dimensions threadIdx;
static Dimensions blockIdx;

struct Barrier {
    // How many threads are waiting at it.
    unsigned arrived;
    // How often it has opened.
    unsigned generation;
};

struct Fiber {
    static constexpr size_t STACK_BYTES = 64 << 10;

    // It is null until the fiber is started.
    std::unique_ptr<char[]> stack;
    // Where the fiber goes on when it is resumed.
    jmp_buf continuation;
    bool finished;
    // The last barrier that the fiber reached, if any, and that barrier's generation at the time.
    const Barrier* barrier;
    unsigned generation;

    bool can_run() const {
        bool is_waiting = barrier && barrier->generation == generation;
        return !finished && !is_waiting;
    }
};

// What one lane brings to an instruction that the whole warp executes together.
struct Offer {
    unsigned registers[6];
};

struct Warp {
    Barrier barrier;
    // There are two sets, so that a lane may make its next offer while another still reads the last.
    Offer offers[2][WARP_LANES];
};

static Fiber fibers[MOST_THREADS];
static Warp warps[MOST_THREADS / WARP_LANES];
static Barrier block_barrier;
static unsigned block_threads;
// Where the scheduler goes on when a fiber yields.
static jmp_buf scheduler;
// The running kernel, bound to its arguments.
static std::function<void()> kernel_body;

// Switches from the running fiber to the scheduler.
[[gnu::noinline]] static void yield() {
    if (!_setjmp(fibers[threadIdx.x].continuation)) {
        _longjmp(scheduler, 1);
    }
}

// Switches from the scheduler to a fiber, and returns when that yields.
[[gnu::noinline]] static void resume(unsigned thread) {
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) {
        _longjmp(fibers[thread].continuation, 1);
    }
}

// What a fiber does. It never returns, so that one fiber serves every block of every kernel.
static void fiber_main() {
    for (;;) {
        yield();
        kernel_body();
        fibers[threadIdx.x].finished = true;
    }
}

// Gives a fiber its stack, and runs it to its first yield.
//
// A `ucontext` makes a system call at every switch, so it is only used to get onto the new stack.
[[gnu::noinline]] static void start(unsigned thread) {
    ucontext_t context;
    getcontext(&context);
    fibers[thread].stack.reset(new char[Fiber::STACK_BYTES]);
    context.uc_stack.ss_sp = fibers[thread].stack.get();
    context.uc_stack.ss_size = Fiber::STACK_BYTES;
    context.uc_stack.ss_flags = 0;
    makecontext(&context, fiber_main, 0);
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) {
        setcontext(&context);
    }
}

// Suspends the running fiber until `threads` fibers have arrived at the barrier.
static void wait_at(Barrier& barrier, unsigned threads) {
    Fiber& fiber = fibers[threadIdx.x];
    fiber.barrier = &barrier;
    fiber.generation = barrier.generation;
    barrier.arrived++;
    if (barrier.arrived == threads) {
        barrier.arrived = 0;
        barrier.generation++;
    }
    // The last to arrive yields too, so that it does not always go first.
    yield();
}

// The order in which a block's threads get their turns. A race may show in only one of them.
enum class Order { Forwards, Backwards };

// Returns which of `count` warps or lanes has the given turn.
static unsigned whose_turn(unsigned turn, unsigned count, Order order) {
    return order == Order::Forwards ? turn : count - 1 - turn;
}

// Resumes each lane of a warp that can run. Returns whether there was any.
static bool advance_warp(unsigned warp, Order order) {
    bool has_moved = false;
    for (unsigned turn = 0; turn < WARP_LANES; turn++) {
        unsigned thread = warp * WARP_LANES + whose_turn(turn, WARP_LANES, order);
        if (fibers[thread].can_run()) {
            resume(thread);
            has_moved = true;
        }
    }
    return has_moved;
}

static void prepare_block(unsigned threads) {
    block_threads = threads;
    block_barrier = {};
    for (Warp& warp : warps) {
        warp.barrier = {};
    }
    for (unsigned thread = 0; thread < threads; thread++) {
        if (!fibers[thread].stack) {
            start(thread);
        }
        fibers[thread].finished = false;
        fibers[thread].barrier = nullptr;
    }
}

// Runs `kernel_body` in each thread of one block.
static void run_block(unsigned threads, Order order) {
    prepare_block(threads);

    // A warp keeps its turn until it can go no further, and the turns begin again whenever the
    // block's barrier opens. So warps drift as far apart as the barriers allow.
    unsigned warp_count = threads / WARP_LANES;
    unsigned turn = 0;
    while (turn < warp_count) {
        unsigned generation = block_barrier.generation;
        bool has_moved = advance_warp(whose_turn(turn, warp_count, order), order);
        if (block_barrier.generation != generation) {
            turn = 0;
        } else if (!has_moved) {
            turn++;
        }
    }

    for (unsigned thread = 0; thread < threads; thread++) {
        Fiber& fiber = fibers[thread];
        require(fiber.finished, "threads wait at a barrier that others never reach");
        if (!fiber.finished) {
            // It is stuck inside the kernel, so the next block must start it anew.
            fiber.stack.reset();
        }
    }
}

static void __syncthreads() { wait_at(block_barrier, block_threads); }

// Offers `value` to the warp, and returns the offers of all its lanes.
template <class T> const Offer* gather(const T& value) {
    static_assert(sizeof value <= sizeof(Offer));
    Warp& warp = warps[threadIdx.x / WARP_LANES];
    Offer* offers = warp.offers[warp.barrier.generation % 2];
    memcpy(&offers[threadIdx.x % WARP_LANES], &value, sizeof value);
    wait_at(warp.barrier, WARP_LANES);
    return offers;
}

// Offers `value` to the warp, and returns the one that the lane `source` offers.
template <class T> T exchange(T value, unsigned source) {
    const Offer* offers = gather(value);
    memcpy(&value, &offers[source % WARP_LANES], sizeof value);
    return value;
}

template <class T> T __shfl_sync(unsigned lanes, T value, int source) {
    require(lanes == 0xffffffffu, "only whole warps are simulated");
    return exchange(value, source);
}

static float __shfl_xor_sync(unsigned lanes, float value, int distance) {
    unsigned lane = threadIdx.x % WARP_LANES;
    return __shfl_sync(lanes, value, lane ^ distance);
}
