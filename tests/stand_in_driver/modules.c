// Loads cubins, which are ELF files, and reads what each kernel needs from their sections.
#include <ctype.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

typedef struct Variable {
    struct Variable *next;
    char *name;
    CUdeviceptr address;
    size_t size;
} Variable;

typedef struct CUlib_st {
    char *image;
    Variable *variables;
    Kernel *kernels;
} Library;

// An .nv.info section is a list of records, each of which starts with this.
typedef struct {
    uint8_t format;
    uint8_t attribute;
    uint16_t payload_bytes;  // In other formats than FORMAT_WITH_PAYLOAD this is the value.
} Record;

enum { FORMAT_WITH_PAYLOAD = 4, EIATTR_KPARAM_INFO = 0x17, EIATTR_REGCOUNT = 0x2f };

typedef struct {
    uint32_t unused;
    uint16_t ordinal;
    uint16_t offset;
    uint32_t flags : 18;
    uint32_t bytes : 14;
} ParameterInfo;

typedef struct {
    uint32_t symbol_index;
    uint32_t registers;
} RegisterCount;

// The low bits of a code section's sh_info are the index of its kernel's symbol.
enum { SYMBOL_INDEX_MASK = 0xffffff };
// An SM's registers are split among its schedulers, and a warp gets them in whole units.
enum { PARTITIONS = 4, REGISTER_UNIT = 256 };

// The caller gives no size, but one of the two tables of headers ends the file.
static size_t image_size(const Elf64_Ehdr *header) {
    size_t sections_end = header->e_shoff + header->e_shnum * header->e_shentsize;
    size_t segments_end = header->e_phoff + header->e_phnum * header->e_phentsize;
    return sections_end > segments_end ? sections_end : segments_end;
}

// Version 8 of the format moved the capability to the second byte of the flags.
static int image_capability(const Elf64_Ehdr *header) {
    int shift = header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
    return (header->e_flags >> shift) & 0xff;
}

static const Elf64_Shdr *find_section(const Library *library, const char *prefix,
                                      const char *suffix) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)library->image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(library->image + header->e_shoff);
    const char *names = library->image + sections[header->e_shstrndx].sh_offset;
    size_t length = strlen(prefix);
    for (int i = 0; i < header->e_shnum; i++) {
        const char *name = names + sections[i].sh_name;
        if (strncmp(name, prefix, length) == 0 && strcmp(name + length, suffix) == 0) {
            return &sections[i];
        }
    }
    return NULL;
}

static void read_payload(Kernel *kernel, uint32_t symbol_index, int attribute, const void *data) {
    if (attribute == EIATTR_KPARAM_INFO) {
        const ParameterInfo *parameter = data;
        if (parameter->ordinal < MAX_PARAMETERS) {
            kernel->parameter_bytes[parameter->ordinal] = parameter->bytes;
            kernel->parameter_count++;
        }
    } else if (attribute == EIATTR_REGCOUNT) {
        const RegisterCount *count = data;
        if (count->symbol_index == symbol_index) {
            kernel->registers = count->registers;
        }
    }
}

static void read_info(Kernel *kernel, uint32_t symbol_index, const Elf64_Shdr *section) {
    if (!section) {
        return;
    }
    const char *cursor = kernel->library->image + section->sh_offset;
    const char *end = cursor + section->sh_size;
    while (cursor < end) {
        const Record *record = (const Record *)cursor;
        cursor += sizeof *record;
        if (record->format == FORMAT_WITH_PAYLOAD) {
            read_payload(kernel, symbol_index, record->attribute, cursor);
            cursor += record->payload_bytes;
        }
    }
}

static int static_shared_bytes(const Kernel *kernel) {
    const Elf64_Shdr *section = find_section(kernel->library, ".nv.shared.", kernel->symbol);
    int bytes = section ? section->sh_size : 0;
    // From 9.0 on, the section includes the bytes that the system reserves.
    if (card().capability >= 90 && bytes >= reserved_shared_bytes()) {
        bytes -= reserved_shared_bytes();
    }
    return bytes;
}

// A mangled symbol gives each part of the name after its length, as _ZN3gpu4hold does.
static char *plain_name(const char *symbol) {
    const char *name = symbol;
    size_t length = strlen(symbol);
    if (strncmp(symbol, "_Z", 2) == 0) {
        bool nested = symbol[2] == 'N';
        const char *cursor = symbol + (nested ? 3 : 2);
        while (isdigit((unsigned char)*cursor)) {
            char *part;
            length = strtoul(cursor, &part, 10);
            name = part;
            cursor = nested ? part + strnlen(part, length) : "";
        }
    }
    return strndup(name, length);
}

static int round_up(int count, int unit) {
    return (count + unit - 1) / unit * unit;
}

static int smaller(int first, int second) {
    return first < second ? first : second;
}

int blocks_per_multiprocessor(const Kernel *kernel, int threads, size_t dynamic_shared) {
    Card limits = card();
    int warps = round_up(threads, WARP_SIZE) / WARP_SIZE;
    int warp_registers = round_up(kernel->registers * WARP_SIZE, REGISTER_UNIT);
    if (warps == 0 || warp_registers * round_up(warps, PARTITIONS) > limits.block_registers) {
        return 0;
    }
    int blocks = smaller(limits.blocks, limits.threads / WARP_SIZE / warps);
    if (warp_registers > 0) {
        int warps_per_partition = REGISTERS_PER_SM / PARTITIONS / warp_registers;
        blocks = smaller(blocks, warps_per_partition * PARTITIONS / warps);
    }
    int shared = kernel->shared_bytes + dynamic_shared + reserved_shared_bytes();
    if (shared > 0) {
        int shared_unit = limits.capability >= 80 ? 128 : 256;
        blocks = smaller(blocks, limits.shared / round_up(shared, shared_unit));
    }
    return blocks;
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, UNUSED CUjit_option *jit_options,
                           UNUSED void **jit_values, UNUSED unsigned jit_count,
                           UNUSED CUlibraryOption *options, UNUSED void **values,
                           UNUSED unsigned count) {
    ENTER();
    if (memcmp(code, ELFMAG, SELFMAG) != 0) {
        return refuse(CUDA_ERROR_INVALID_IMAGE, "the image is not a cubin");
    }
    int built_for = image_capability(code);
    if (built_for / 10 != card().capability / 10 || built_for > card().capability) {
        return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "the cubin is for sm_%d", built_for);
    }
    size_t size = image_size(code);
    *library = calloc(1, sizeof **library);
    (*library)->image = malloc(size);
    memcpy((*library)->image, code, size);
    if (executor.load) {
        executor.load(*library, code, size);
    }
    log_line("LOAD bytes=%zu sm=%d", size, built_for);
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
    ENTER();
    while (library->kernels) {
        Kernel *kernel = library->kernels;
        library->kernels = kernel->next;
        free(kernel->symbol);
        free(kernel->name);
        free(kernel);
    }
    while (library->variables) {  // Their device memory goes with the context.
        Variable *variable = library->variables;
        library->variables = variable->next;
        free(variable->name);
        free(variable);
    }
    free(library->image);
    free(library);
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetGlobal(CUdeviceptr *address, size_t *size, CUlibrary library,
                            const char *name) {
    ENTER();
    Variable *variable = library->variables;
    while (variable && strcmp(variable->name, name) != 0) {
        variable = variable->next;
    }
    if (!variable) {
        *size = executor.variable ? executor.variable(library, name, NULL) : 0;
        if (*size == 0) {
            return refuse(CUDA_ERROR_NOT_FOUND, "the cubin has no variable %s", name);
        }
        TRY(allocate(address, *size));
        executor.variable(library, name, host_address(*address));
        variable = malloc(sizeof *variable);
        *variable = (Variable){library->variables, strdup(name), *address, *size};
        library->variables = variable;
    }
    *address = variable->address;
    *size = variable->size;
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *found, CUlibrary library, const char *symbol) {
    ENTER();
    const Elf64_Shdr *code = find_section(library, ".text.", symbol);
    if (!code) {
        return refuse(CUDA_ERROR_NOT_FOUND, "the cubin has no kernel %s", symbol);
    }
    Kernel *kernel = calloc(1, sizeof *kernel);
    kernel->library = library;
    kernel->next = library->kernels;
    library->kernels = kernel;
    kernel->symbol = strdup(symbol);
    kernel->name = plain_name(symbol);
    kernel->shared_bytes = static_shared_bytes(kernel);
    uint32_t symbol_index = code->sh_info & SYMBOL_INDEX_MASK;
    read_info(kernel, symbol_index, find_section(library, ".nv.info.", symbol));
    read_info(kernel, symbol_index, find_section(library, ".nv.info", ""));
    log_line("KERNEL name=%s parameters=%d registers=%d shared=%d", kernel->name,
             kernel->parameter_count, kernel->registers, kernel->shared_bytes);
    *found = kernel;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel,
                              UNUSED CUdevice device) {
    ENTER();
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        *value = MAX_THREADS_PER_BLOCK;
        break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        *value = kernel->shared_bytes;
        break;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
        *value = kernel->registers;
        break;
    default:
        *value = 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t dynamic_shared) {
    ENTER();
    TRY(check_context());
    *blocks = blocks_per_multiprocessor((const Kernel *)function, threads, dynamic_shared);
    return CUDA_SUCCESS;
}
