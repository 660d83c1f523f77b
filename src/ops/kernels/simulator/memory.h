// A GPU's memory. New memory holds NaN, and a write next to a buffer is found when it is freed.
#pragma once

#include <map>

constexpr size_t ALIGNMENT = 256, MARGIN = 4096;

// Sizes by address.
static std::map<char*, size_t> allocations;

static char* allocate(size_t bytes) {
    size_t padded = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT + 2 * MARGIN;
    char* start = static_cast<char*>(memset(aligned_alloc(ALIGNMENT, padded), 0xff, padded)) + MARGIN;
    allocations[start] = bytes;
    return start;
}

// Returns its size.
static size_t release(char* start) {
    size_t bytes = allocations.extract(start).mapped();
    for (const char* margin : {start - MARGIN, start + bytes}) {
        if (size_t(std::count(margin, margin + MARGIN, '\xff')) != MARGIN) {
            fputs("a kernel wrote outside its buffer\n", stderr);
            abort();
        }
    }
    free(start - MARGIN);
    return bytes;
}

static bool is_allocated(const void* address, size_t bytes) {
    char* start = const_cast<char*>(static_cast<const char*>(address));
    auto after = allocations.upper_bound(start);
    return after != allocations.begin() && start + bytes <= std::prev(after)->first + std::prev(after)->second;
}
