// Device memory, pinned host memory, and copies. Data moves at once, and its time is queued.
#include <stdlib.h>
#include <string.h>

#include "driver.h"

// Device pointers carry this bit, so host code that dereferences one crashes, as with a card.
static const uint64_t DEVICE_TAG = 1ULL << 55;
enum { ADDRESS_BITS = 48, ALIGNMENT = 512, MIB = 1024 * 1024 };

// A rate in GB/s is also one in bytes per nanosecond.
enum { MEMORY_GB_PER_S = 330, LINK_GB_PER_S = 12, COPY_LATENCY = 2 * MICROSECOND };

typedef struct Region {
    uint64_t start;
    size_t size;
    struct Region *next;
} Region;

typedef struct {
    CUdeviceptr target;
    CUdeviceptr source;
    size_t size;
} Copy;

static Region *device_regions;
static Region *pinned_regions;
static size_t used;
static Copy last_copy;  // Its size is 0 if memory may have changed since.

static void add_region(Region **list, uint64_t start, size_t size) {
    Region *region = malloc(sizeof *region);
    *region = (Region){start, size, *list};
    *list = region;
}

static const Region *find_region(const Region *list, uint64_t start, size_t size) {
    for (const Region *region = list; region; region = region->next) {
        if (start >= region->start && start + size <= region->start + region->size) {
            return region;
        }
    }
    return NULL;
}

// Returns the size of the region, or 0 if none starts here.
static size_t remove_region(Region **list, uint64_t start) {
    for (Region **link = list; *link; link = &(*link)->next) {
        Region *region = *link;
        if (region->start == start) {
            size_t size = region->size;
            *link = region->next;
            free(region);
            return size;
        }
    }
    return 0;
}

void *host_address(CUdeviceptr pointer) {
    return (void *)(uintptr_t)(pointer & ~DEVICE_TAG);
}

static CUresult check_access(CUdeviceptr pointer, size_t size) {
    TRY(check_context());
    if (size > 0 && !find_region(device_regions, pointer, size)) {
        return refuse(CUDA_ERROR_INVALID_VALUE, "%llx + %zu is not allocated", pointer, size);
    }
    return CUDA_SUCCESS;
}

size_t total_memory(void) {
    return setting("MOCK_MB", 12288) * MIB;
}

// Returns the size of the allocation that a pointer is in, or 0 if there is none.
size_t find_allocation(CUdeviceptr pointer, CUdeviceptr *start) {
    const Region *region = find_region(device_regions, pointer, 1);
    *start = region ? region->start : 0;
    return region ? region->size : 0;
}

// Whether the value looks like a device pointer but lies in no allocation.
bool is_dangling(uint64_t value) {
    bool is_pointer = value >> ADDRESS_BITS == DEVICE_TAG >> ADDRESS_BITS;
    return is_pointer && !find_region(device_regions, value, 0);
}

void note_memory_changed(void) {
    last_copy.size = 0;
}

static CUresult free_allocation(CUdeviceptr pointer) {
    size_t size = remove_region(&device_regions, pointer);
    if (size == 0) {
        return refuse(CUDA_ERROR_INVALID_VALUE, "no allocation starts at %llx", pointer);
    }
    free(host_address(pointer));
    used -= size;
    note_memory_changed();
    return CUDA_SUCCESS;
}

void free_device_memory(void) {
    while (device_regions) {
        free_allocation(device_regions->start);
    }
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    ENTER();
    TRY(check_context());
    *total = total_memory();
    *available = *total - used;
    return CUDA_SUCCESS;
}

CUresult allocate(CUdeviceptr *pointer, size_t size) {
    TRY(check_context());
    if (size == 0) {
        return refuse(CUDA_ERROR_INVALID_VALUE, "the size is 0");
    }
    void *memory;
    if (used + size > total_memory() || posix_memalign(&memory, ALIGNMENT, size) != 0) {
        return refuse(CUDA_ERROR_OUT_OF_MEMORY, "%zu bytes, with %zu in use", size, used);
    }
    *pointer = (uintptr_t)memory | DEVICE_TAG;
    add_region(&device_regions, *pointer, size);
    used += size;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) {
    ENTER();
    return allocate(pointer, size);
}

CUresult cuMemFree(CUdeviceptr pointer) {
    ENTER();
    TRY(check_context());
    TRY(wait_for_device());  // The real driver synchronises here too.
    return free_allocation(pointer);
}

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *size, CUdeviceptr pointer) {
    ENTER();
    TRY(check_context());
    *size = find_allocation(pointer, start);
    return *size ? CUDA_SUCCESS : refuse(CUDA_ERROR_NOT_FOUND, "%llx is not allocated", pointer);
}

CUresult cuMemHostRegister(void *memory, size_t size, UNUSED unsigned flags) {
    ENTER();
    TRY(check_context());
    add_region(&pinned_regions, (uintptr_t)memory, size);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *memory) {
    ENTER();
    remove_region(&pinned_regions, (uintptr_t)memory);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **memory, size_t size, UNUSED unsigned flags) {
    ENTER();
    TRY(check_context());
    if (posix_memalign(memory, ALIGNMENT, size) != 0) {
        return refuse(CUDA_ERROR_OUT_OF_MEMORY, "%zu bytes of the host's memory", size);
    }
    add_region(&pinned_regions, (uintptr_t)*memory, size);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
    ENTER();
    remove_region(&pinned_regions, (uintptr_t)memory);
    free(memory);
    return CUDA_SUCCESS;
}

static void move_bytes(void *target, const void *source, size_t size) {
    clock_stop();
    memmove(target, source, size);
    clock_resume();
    note_memory_changed();
}

// A copy between the host and the device, which makes the host wait if it is blocking.
static CUresult transfer(void *target, const void *source, size_t size, bool blocking) {
    if (blocking) {
        TRY(wait_for_device());
    }
    move_bytes(target, source, size);
    Nanoseconds end = queue_work(COPY_LATENCY + size / LINK_GB_PER_S);
    return blocking ? wait_until(end) : CUDA_SUCCESS;
}

// An asynchronous copy blocks all the same unless the host's memory is pinned.
static bool is_pageable(const void *memory, size_t size) {
    return !find_region(pinned_regions, (uintptr_t)memory, size);
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t size) {
    ENTER();
    TRY(check_access(target, size));
    return transfer(host_address(target), source, size, true);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size,
                           UNUSED CUstream stream) {
    ENTER();
    TRY(check_access(target, size));
    return transfer(host_address(target), source, size, is_pageable(source, size));
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t size) {
    ENTER();
    TRY(check_access(source, size));
    return transfer(target, host_address(source), size, true);
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, UNUSED CUstream stream) {
    ENTER();
    TRY(check_access(source, size));
    return transfer(target, host_address(source), size, is_pageable(target, size));
}

// Measuring bandwidth repeats one large copy, which would take seconds and change nothing.
static bool repeats_last_copy(Copy copy) {
    bool overlaps = copy.target < copy.source + copy.size && copy.source < copy.target + copy.size;
    bool same_ends = copy.target == last_copy.target && copy.source == last_copy.source;
    return same_ends && copy.size == last_copy.size && !overlaps;
}

CUresult cuMemcpyDtoD(CUdeviceptr target, CUdeviceptr source, size_t size) {
    ENTER();
    TRY(check_access(target, size));
    TRY(check_access(source, size));
    Copy copy = {target, source, size};
    if (!repeats_last_copy(copy)) {
        move_bytes(host_address(target), host_address(source), size);
        last_copy = copy;
    }
    queue_work(COPY_LATENCY + 2 * size / MEMORY_GB_PER_S);  // Each byte is read and written.
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size,
                           UNUSED CUstream stream) {
    return cuMemcpyDtoD(target, source, size);
}

CUresult cuMemsetD8(CUdeviceptr target, unsigned char value, size_t size) {
    ENTER();
    TRY(check_access(target, size));
    clock_stop();
    memset(host_address(target), value, size);
    clock_resume();
    note_memory_changed();
    queue_work(COPY_LATENCY + size / MEMORY_GB_PER_S);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size,
                         UNUSED CUstream stream) {
    return cuMemsetD8(target, value, size);
}
