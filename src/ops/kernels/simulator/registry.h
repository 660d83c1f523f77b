// The kernels by name, each with what is needed to check a launch and to make the call.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "memory.h"
#include "rules.h"
#include "simulator.h"

struct Kernel {
    // The size of block that the kernel was written for.
    unsigned threads;
    // The kind and size of each parameter.
    std::vector<Argument> parameters;
    // Checks a launch's arguments, and returns the kernel bound to them.
    std::function<std::function<void()>(const Argument*)> bind;
};

// The key is a kernel's name, and whether its activations are bf16.
static std::map<std::pair<std::string, bool>, Kernel> kernels;

// Returns the `Argument::kind` of a parameter's type.
template <class T> constexpr char kind_of() {
    if (std::is_pointer_v<T>) {
        return 'a';
    }
    if (std::is_integral_v<T>) {
        return 'i';
    }
    if (std::is_floating_point_v<T>) {
        return 'f';
    }
    return 'r';
}

// Returns an argument's value, after checking that it is a `T`.
template <class T> T read_argument(const Argument& argument) {
    bool has_right_type = argument.kind == kind_of<T>() && argument.size == sizeof(T);
    require(has_right_type, "an argument has the wrong type");
    if (violation) {
        return T();
    }
    T value = *static_cast<const T*>(argument.value);
    if constexpr (std::is_pointer_v<T>) {
        require(!value || is_allocated(value, 0), "an address lies in no buffer");
    }
    return value;
}

template <class... Parameters, size_t... INDEX>
std::function<void()> bind_arguments(void (*function)(Parameters...), const Argument* arguments,
                                     std::index_sequence<INDEX...>) {
    return std::bind(function, read_argument<Parameters>(arguments[INDEX])...);
}

// Adds a kernel. It returns a value so that a static initialiser can call it.
template <class... Parameters>
bool register_kernel(const char* name, bool bf16, unsigned threads,
                     void (*function)(Parameters...)) {
    Kernel kernel;
    kernel.threads = threads;
    kernel.parameters = {Argument{kind_of<Parameters>(), sizeof(Parameters), nullptr}...};
    kernel.bind = [function](const Argument* arguments) {
        return bind_arguments(function, arguments, std::index_sequence_for<Parameters...>());
    };
    kernels[{name, bf16}] = kernel;
    return true;
}

// Returns null if there is no such kernel.
static const Kernel* find_kernel(const char* name, bool bf16) {
    auto entry = kernels.find({name, bf16});
    return entry == kernels.end() ? nullptr : &entry->second;
}
