// A GPU's memory, made to expose mistakes.
//
// New memory holds NaN, so a kernel that reads what was never written gives a wrong result. Each
// buffer lies between two margins, and a write to them is found when the buffer is freed.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

// The alignment that CUDA gives to an allocation.
constexpr size_t ALIGNMENT = 256;
constexpr size_t MARGIN = 4096;
// A float that is made of these bytes is NaN, in both f32 and bf16.
constexpr char POISON = '\xff';

// The size of each live buffer, by its address.
static std::map<char*, size_t> allocations;

static char* allocate(size_t bytes) {
    size_t rounded_bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    size_t total_bytes = rounded_bytes + 2 * MARGIN;
    char* memory = static_cast<char*>(aligned_alloc(ALIGNMENT, total_bytes));
    memset(memory, POISON, total_bytes);
    char* buffer = memory + MARGIN;
    allocations[buffer] = bytes;
    return buffer;
}

static bool is_untouched(const char* margin) {
    return size_t(std::count(margin, margin + MARGIN, POISON)) == MARGIN;
}

// Frees a buffer, and returns its size.
static size_t release(char* buffer) {
    size_t bytes = allocations.at(buffer);
    allocations.erase(buffer);
    if (!is_untouched(buffer - MARGIN) || !is_untouched(buffer + bytes)) {
        fputs("a kernel wrote outside its buffer\n", stderr);
        abort();
    }
    free(buffer - MARGIN);
    return bytes;
}

// Returns whether all `bytes` from `address` on lie in one live buffer.
static bool is_allocated(const void* address, size_t bytes) {
    char* start = const_cast<char*>(static_cast<const char*>(address));
    auto next_allocation = allocations.upper_bound(start);
    if (next_allocation == allocations.begin()) {
        return false;
    }
    auto [buffer, buffer_bytes] = *std::prev(next_allocation);
    return start + bytes <= buffer + buffer_bytes;
}
