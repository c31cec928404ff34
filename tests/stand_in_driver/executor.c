// Hands launches to the PTX executor, through stand_in_executor.py in the calling interpreter.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "driver.h"

#define EXPORTED __attribute__((visibility("default")))

Executor executor;

EXPORTED void stand_in_set_executor(const Executor *given) {
    executor = *given;
}

// Gives where the allocation of a device pointer lies in this process, and its size or else 0.
EXPORTED size_t stand_in_allocation(CUdeviceptr pointer, CUdeviceptr *start, void **host) {
    size_t size = find_allocation(pointer, start);
    *host = host_address(*start);
    return size;
}

// The caller must not hold the driver's lock, since importing may call the driver.
void start_executor(void) {
    static bool started;
    if (started || !setting_text("MOCK_EXECUTE")) {
        return;
    }
    started = true;
    int (*take_interpreter)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    void (*release_interpreter)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    int (*run)(const char *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleString");
    int state = take_interpreter();
    run("__import__('stand_in_executor').install()");
    release_interpreter(state);
}
