// Records which rule of CUDA or cuBLAS a call has broken, so that the caller gets it as an error.
#pragma once

// The first rule that the current call broke, or null.
static const char* violation;

// Records `complaint` as the violation, unless the condition holds or there already is one.
static void require(bool condition, const char* complaint) {
    if (!condition && !violation) {
        violation = complaint;
    }
}
