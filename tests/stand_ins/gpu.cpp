#include "gpu.h"

#include <cstdio>
#include <cstdlib>
#include <thread>

thread_local CUcontext current_gpu;

Lock lock_all() {
    // It is never destroyed, since other threads may still use it while the process ends.
    static auto* mutex = new std::mutex;
    return Lock(*mutex);
}

void wait_until(Lock& lock, const std::function<bool()>& holds) {
    while (!holds()) {
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        lock.lock();
    }
}

void CUstream_st::queue(std::function<const char*()> work) {
    operations.push_back([this, work] {
        if (gpu->crash) return true;
        if (const char* rule = work()) {
            log_call(std::string("crash ") + rule);
            gpu->crash = CUDA_ERROR_ILLEGAL_ADDRESS;
        }
        return true;
    });
}

bool CUstream_st::run_until(size_t count) {
    while (done < count) {
        if (!operations.front()()) return false;
        operations.pop_front();
        done++;
    }
    return true;
}

CUresult check_stream(CUstream stream) {
    return stream->gpu == current_gpu ? stream->gpu->crash : CUDA_ERROR_INVALID_CONTEXT;
}

size_t number_from(const char* variable, size_t otherwise) {
    const char* text = getenv(variable);
    return text ? std::stoull(text) : otherwise;
}

size_t injected(const char* variable, const std::string& name) {
    const char* text = getenv(variable);
    std::string prefix = name + ":";
    return text && std::string(text).rfind(prefix, 0) == 0 ? std::stoull(text + prefix.size()) : 0;
}

void log_call(const std::string& line) {
    static FILE* log = getenv("STAND_IN_LOG") ? fopen(getenv("STAND_IN_LOG"), "a") : nullptr;
    if (!log) return;
    fprintf(log, "%s\n", line.c_str());
    fflush(log);
}
