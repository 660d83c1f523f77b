// The driver's calls for streams and events.
#include "gpu.h"

// An event is complete when its stream has done this many operations. One that was never recorded has no stream.
struct CUevent_st {
    CUstream stream = nullptr;
    size_t position = 0;

    bool run() const { return !stream || stream->run_until(position); }
    CUresult status() const { return stream ? stream->gpu->crash : CUDA_SUCCESS; }
};

// Any wait makes the memory pool give back what it does not use.
static CUresult wait_for(Lock& lock, CUevent_st event) {
    wait_until(lock, [&] { return event.run(); });
    if (event.stream) {
        event.stream->gpu->free_bytes += event.stream->gpu->pooled_bytes;
        event.stream->gpu->pooled_bytes = 0;
    }
    return event.status();
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
    Lock lock = lock_all();
    if (!current_gpu) return CUDA_ERROR_INVALID_CONTEXT;
    *stream = new CUstream_st{current_gpu};
    current_gpu->streams.push_back(*stream);
    return current_gpu->crash;
}

// The stream lives on, since events may still refer to it.
CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; }

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    Lock lock = lock_all();
    return wait_for(lock, {stream, stream->queued()});
}

CUresult cuCtxSynchronize() {
    Lock lock = lock_all();
    if (!current_gpu) return CUDA_ERROR_INVALID_CONTEXT;
    for (CUstream stream : std::vector<CUstream>(current_gpu->streams)) wait_for(lock, {stream, stream->queued()});
    return current_gpu->crash;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
    *event = new CUevent_st;
    return current_gpu ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuEventDestroy(CUevent event) {
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    Lock lock = lock_all();
    *event = {stream, stream->queued()};
    return check_stream(stream);
}

CUresult cuEventSynchronize(CUevent event) {
    Lock lock = lock_all();
    return wait_for(lock, *event);
}

// A real GPU would have gone on meanwhile, so a query lets the stream run too.
CUresult cuEventQuery(CUevent event) {
    Lock lock = lock_all();
    return event->run() ? event->status() : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    Lock lock = lock_all();
    stream->operations.push_back([recorded = *event] { return recorded.run(); });
    return check_stream(stream);
}
