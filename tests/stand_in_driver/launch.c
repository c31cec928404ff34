// Checks a launch, works out how long it lasts, executes it, and queues that time.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "driver.h"

enum { MAX_BLOCK_DEPTH = 64, MAX_GRID_X = INT32_MAX, MAX_GRID_Y_OR_Z = 65535 };
// Each link of `multiply_and_add` is one fused multiply-add on each of this many chains.
enum { CHAINS = 8, FLOAT32_LANES_PER_SM = 128, ARITHMETIC_LATENCY = 3 * MICROSECOND };

typedef struct {
    const Kernel *kernel;
    const CUlaunchConfig *shape;
    void **arguments;
} Launch;

static uint64_t block_threads(const CUlaunchConfig *shape) {
    return (uint64_t)shape->blockDimX * shape->blockDimY * shape->blockDimZ;
}

static double grid_threads(const CUlaunchConfig *shape) {
    return (double)shape->gridDimX * shape->gridDimY * shape->gridDimZ * block_threads(shape);
}

// The first 8 bytes of an argument, which are all of an integer or a pointer.
static uint64_t argument(const Launch *launch, int index) {
    uint64_t value = 0;
    size_t bytes = launch->kernel->parameter_bytes[index];
    memcpy(&value, launch->arguments[index], bytes < sizeof value ? bytes : sizeof value);
    return value;
}

static CUresult check_launch(const Launch *launch) {
    const CUlaunchConfig *shape = launch->shape;
    if (grid_threads(shape) == 0) {
        return refuse(CUDA_ERROR_INVALID_VALUE, "the launch has no threads");
    }
    if (block_threads(shape) > MAX_THREADS_PER_BLOCK || shape->blockDimZ > MAX_BLOCK_DEPTH) {
        return refuse(CUDA_ERROR_INVALID_VALUE, "the block is too large");
    }
    if (shape->gridDimX > MAX_GRID_X || shape->gridDimY > MAX_GRID_Y_OR_Z ||
        shape->gridDimZ > MAX_GRID_Y_OR_Z) {
        return refuse(CUDA_ERROR_INVALID_VALUE, "the grid is too large");
    }
    if ((int64_t)shape->sharedMemBytes + launch->kernel->shared_bytes > MAX_SHARED_PER_BLOCK) {
        return refuse(CUDA_ERROR_INVALID_VALUE, "the block needs too much shared memory");
    }
    if (blocks_per_multiprocessor(launch->kernel, block_threads(shape), 0) == 0) {
        return refuse(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the block needs too many registers");
    }
    return CUDA_SUCCESS;
}

// hold(links, sink) is one thread that follows a chain of dependent operations.
static double hold_time(const Launch *launch) {
    int64_t links = argument(launch, 0);
    return fmax(links, 0) * setting("MOCK_LINK_NS", 2.3);
}

// multiply_and_add(factor, links, sink) keeps every lane busy, in the precision of `factor`.
static double arithmetic_time(const Launch *launch) {
    int64_t links = argument(launch, 1);
    double operations = CHAINS * fmax(links, 0) * grid_threads(launch->shape);
    double lanes = FLOAT32_LANES_PER_SM * card().multiprocessors;
    if (launch->kernel->parameter_bytes[0] == sizeof(double)) {
        lanes /= card().float64_slowdown;
    }
    double cycles_per_nanosecond = setting("MOCK_MHZ", DEFAULT_MHZ) / MICROSECOND;
    return ARITHMETIC_LATENCY + operations / lanes / cycles_per_nanosecond;
}

static bool is_called(const Kernel *kernel, const char *name, int least_parameters) {
    return strcmp(kernel->name, name) == 0 && kernel->parameter_count >= least_parameters;
}

static Nanoseconds kernel_time(const Launch *launch) {
    if (is_called(launch->kernel, "hold", 2)) {
        return llround(hold_time(launch));
    }
    if (is_called(launch->kernel, "multiply_and_add", 3)) {
        return llround(arithmetic_time(launch));
    }
    double for_threads = setting("MOCK_THREAD_NS", 0) * grid_threads(launch->shape);
    return llround(setting("MOCK_KERNEL_US", 10) * MICROSECOND + for_threads);
}

// Runs the kernel, and returns the fault that it causes, if any.
static CUresult execute(const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    note_memory_changed();
    for (int i = 0; i < kernel->parameter_count; i++) {
        if (is_dangling(argument(launch, i))) {
            return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "argument %d of %s points to freed memory",
                          i, kernel->name);
        }
    }
    const char *faulty = setting_text("MOCK_FAULT_IN");
    if (faulty && strstr(kernel->symbol, faulty)) {
        return (CUresult)setting("MOCK_FAULT", CUDA_ERROR_ILLEGAL_ADDRESS);
    }
    // These two only spend time.
    if (!executor.launch || is_called(kernel, "hold", 2) ||
        is_called(kernel, "multiply_and_add", 3)) {
        return CUDA_SUCCESS;
    }
    const CUlaunchConfig *at = launch->shape;
    unsigned shape[] = {at->gridDimX,  at->gridDimY,  at->gridDimZ,      at->blockDimX,
                        at->blockDimY, at->blockDimZ, at->sharedMemBytes};
    return executor.launch(kernel->library, kernel->symbol, shape, launch->arguments);
}

static void log_launch(const Launch *launch, Nanoseconds duration) {
    const CUlaunchConfig *shape = launch->shape;
    log_line("LAUNCH name=%s grid=%u,%u,%u block=%u,%u,%u shared=%u stream=%" PRIuPTR
             " ns=%" PRId64,
             launch->kernel->name, shape->gridDimX, shape->gridDimY, shape->gridDimZ,
             shape->blockDimX, shape->blockDimY, shape->blockDimZ, shape->sharedMemBytes,
             (uintptr_t)shape->hStream, duration);
    if (setting_text("MOCK_TRACE")) {
        for (int i = 0; i < launch->kernel->parameter_count; i++) {
            log_line("ARGUMENT index=%d bytes=%d value=%#" PRIx64, i,
                     launch->kernel->parameter_bytes[i], argument(launch, i));
        }
    }
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *shape, CUfunction function, void **arguments,
                          UNUSED void **extra) {
    ENTER();
    Launch launch = {(const Kernel *)function, shape, arguments};
    TRY(check_context());
    TRY(check_launch(&launch));

    clock_stop();
    Nanoseconds duration = kernel_time(&launch);
    log_launch(&launch, duration);
    CUresult fault = execute(&launch);
    clock_resume();

    Nanoseconds watchdog = llround(setting("MOCK_WATCHDOG_MS", 0) * MILLISECOND);
    if (watchdog > 0 && duration > watchdog) {
        duration = watchdog;
        fault = CUDA_ERROR_LAUNCH_TIMEOUT;
    }
    Nanoseconds end = queue_work(duration);
    if (fault != CUDA_SUCCESS) {
        fault_at(end, fault);
    }
    return CUDA_SUCCESS;
}
