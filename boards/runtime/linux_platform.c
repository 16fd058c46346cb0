#define _DEFAULT_SOURCE
#define _FILE_OFFSET_BITS 64
#include "linux_platform.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* What stands before /dev and /sys. */
#ifndef ACCELC_ROOT
#define ACCELC_ROOT ""
#endif

#define UIO_NAME "accelc"
#define BUFFER_NAME "accelc-buffer"
#define BUFFER_ATTRIBUTES ACCELC_ROOT "/sys/class/u-dma-buf/" BUFFER_NAME "/"
#define MOST_UIO_DEVICES 64
#define POLL_MILLISECONDS 1

enum { TO_DEVICE = 1, FROM_DEVICE = 2 };

static uint32_t read_register(void *context, uint32_t offset) {
    return ((accelc_linux *)context)->registers[offset / sizeof(uint32_t)];
}

static void write_register(void *context, uint32_t offset, uint32_t value) {
    ((accelc_linux *)context)->registers[offset / sizeof(uint32_t)] = value;
}

static int64_t read_file(void *context, const char *path, void *destination, uint32_t capacity) {
    struct stat facts;
    int64_t size = -1;
    FILE *file = fopen(path, "rb");
    (void)context;
    if (!file) return -1;
    if (!fstat(fileno(file), &facts) && S_ISREG(facts.st_mode)) {
        const size_t wanted = facts.st_size < capacity ? (size_t)facts.st_size : capacity;
        if (!wanted || fread(destination, 1, wanted, file) == wanted) size = facts.st_size;
    }
    fclose(file);
    return size;
}

/* Empty if the file cannot be read. */
static void read_line(const char *path, char *line, int capacity) {
    FILE *file = fopen(path, "r");
    if (!file || !fgets(line, capacity, file)) *line = 0;
    if (file) fclose(file);
}

static uint64_t read_number(const char *path) {
    char line[32];
    read_line(path, line, sizeof line);
    return strtoull(line, NULL, 0);
}

static int write_number(const char *path, uint32_t value) {
    FILE *file = fopen(path, "r+");
    if (!file) return -1;
    const int failed = fprintf(file, "%" PRIu32 "\n", value) < 0;
    return fclose(file) || failed;
}

static void *allocate(void *context, uint32_t bytes, uint32_t *physical_address) {
    accelc_linux *system = context;
    const uint64_t address = read_number(BUFFER_ATTRIBUTES "phys_addr");
    if (system->memory || !address || address + bytes > UINT32_MAX || bytes > read_number(BUFFER_ATTRIBUTES "size"))
        return NULL;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, system->buffer, 0);
    if (memory == MAP_FAILED) return NULL;
    *physical_address = (uint32_t)address;
    system->memory_bytes = bytes;
    return system->memory = memory;
}

static void release(void *context, void *buffer) {
    accelc_linux *system = context;
    munmap(buffer, system->memory_bytes);
    system->memory = NULL;
}

static int synchronize(const accelc_linux *system, void *start, uint32_t bytes, int direction, const char *trigger) {
    return write_number(BUFFER_ATTRIBUTES "sync_offset", (uint32_t)((char *)start - (char *)system->memory)) ||
           write_number(BUFFER_ATTRIBUTES "sync_size", bytes) ||
           write_number(BUFFER_ATTRIBUTES "sync_direction", (uint32_t)direction) || write_number(trigger, 1);
}

static int flush(void *context, void *start, uint32_t bytes) {
    return synchronize(context, start, bytes, TO_DEVICE, BUFFER_ATTRIBUTES "sync_for_device");
}

static int invalidate(void *context, void *start, uint32_t bytes) {
    return synchronize(context, start, bytes, FROM_DEVICE, BUFFER_ATTRIBUTES "sync_for_cpu");
}

/* UIO masks the interrupt each time it fires. If it is not wired, this is a plain pause. */
static uint32_t wait_for_interrupt(void *context) {
    const int uio = ((accelc_linux *)context)->uio;
    struct pollfd interrupt = {uio, POLLIN, 0};
    uint32_t count = 1;
    if (write(uio, &count, sizeof count) < 0 ||
        (poll(&interrupt, 1, POLL_MILLISECONDS) > 0 && read(uio, &count, sizeof count) < 0))
        poll(NULL, 0, POLL_MILLISECONDS);
    return 1000 * POLL_MILLISECONDS;
}

static int open_uio(void) {
    char path[ACCELC_PATH_BYTES], name[64];
    for (int number = 0; number < MOST_UIO_DEVICES; ++number) {
        snprintf(path, sizeof path, ACCELC_ROOT "/sys/class/uio/uio%d/name", number);
        read_line(path, name, sizeof name);
        /* Some kernels add the node's address to its name. */
        name[strcspn(name, "@\n")] = 0;
        if (strcmp(name, UIO_NAME)) continue;
        snprintf(path, sizeof path, ACCELC_ROOT "/dev/uio%d", number);
        return open(path, O_RDWR | O_CLOEXEC);
    }
    errno = ENODEV;
    return -1;
}

const char *accelc_linux_open(accelc_linux *system, accelc_platform *platform) {
    *platform = (accelc_platform){system, read_register, write_register,     allocate, release,
                                  flush,  invalidate,    wait_for_interrupt, read_file};
    *system = (accelc_linux){open_uio(), -1, NULL, NULL, 0};
    if (system->uio < 0) return "cannot open the UIO device " UIO_NAME ": add accelc.dtsi, and run as root";
    if (flock(system->uio, LOCK_EX | LOCK_NB)) return "another program is using the core";
    /* Without O_SYNC the buffer is cached. */
    system->buffer = open(ACCELC_ROOT "/dev/" BUFFER_NAME, O_RDWR | O_CLOEXEC);
    if (system->buffer < 0) return "cannot open /dev/" BUFFER_NAME ": add accelc.dtsi, and load u-dma-buf";
    void *registers = mmap(NULL, ACCELC_CORE_ADDRESS_RANGE, PROT_READ | PROT_WRITE, MAP_SHARED, system->uio, 0);
    if (registers == MAP_FAILED) return "cannot map the core's registers";
    system->registers = registers;
    return NULL;
}

void accelc_linux_close(accelc_linux *system) {
    if (system->registers) munmap((void *)(uintptr_t)system->registers, ACCELC_CORE_ADDRESS_RANGE);
    if (system->buffer >= 0) close(system->buffer);
    if (system->uio >= 0) close(system->uio);
}
