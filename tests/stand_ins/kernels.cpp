// The driver's calls for modules and launches. A kernel runs from its source, in the simulator.
#include <cstdint>
#include <cstring>
#include <map>

#include "gpu.h"

struct CUmod_st {
    bool is_bf16;
};

struct CUfunc_st {
    std::string name;
    bool is_bf16;
    const Argument* parameters = nullptr;
    size_t parameter_count = 0;
};

static uint32_t word_at(const void* image, size_t offset) {
    uint32_t word;
    memcpy(&word, static_cast<const char*>(image) + offset, sizeof word);
    return word;
}

// PTX, which is all that candle has, is refused as it is by a driver that is older than the toolkit.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    constexpr uint32_t FATBIN_MAGIC = 0xba55ed50;
    // A fatbin's header has 16 bytes, and its first entry names its architecture 28 bytes in.
    constexpr size_t FIRST_ARCHITECTURE = 16 + 28;
    Lock lock = lock_all();
    if (current_gpu->crash) return current_gpu->crash;
    if (word_at(image, 0) != FATBIN_MAGIC) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    // Only the f32 kernels are built for GPUs older than Ampere.
    *module = new CUmod_st{word_at(image, FIRST_ARCHITECTURE) >= 80};
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    *function = new CUfunc_st{name, module->is_bf16};
    (*function)->parameters = simulated_parameters(name, module->is_bf16, &(*function)->parameter_count);
    return (*function)->parameters ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static const char* run(CUfunction function, Dimensions grid, unsigned threads, const std::vector<std::string>& values) {
    std::vector<Argument> arguments(function->parameters, function->parameters + function->parameter_count);
    for (size_t place = 0; place < arguments.size(); place++) arguments[place].value = values[place].data();
    const char* name = function->name.c_str();
    return simulated_launch(name, function->is_bf16, &grid, threads, arguments.data(), arguments.size());
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned, unsigned,
                        unsigned, CUstream stream, void** arguments, void**) {
    Lock lock = lock_all();
    static std::map<std::string, size_t> launches;
    if (CUresult error = check_stream(stream)) return error;
    // A launch copies its arguments before it returns.
    std::vector<std::string> values;
    for (size_t place = 0; place < function->parameter_count; place++) {
        values.emplace_back(static_cast<const char*>(arguments[place]), function->parameters[place].size);
    }
    bool crashes = ++launches[function->name] == injected("STAND_IN_CRASH", function->name);
    stream->queue([=] { return crashes ? "as injected" : run(function, {x, y, z}, threads, values); });
    if (number_from("CUDA_LAUNCH_BLOCKING", 0)) {
        wait_until(lock, [stream, end = stream->queued()] { return stream->run_until(end); });
    }
    return stream->gpu->crash;
}
