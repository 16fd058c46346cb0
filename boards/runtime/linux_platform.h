/* The hooks for Linux: registers and the interrupt through UIO, and memory through u-dma-buf. */
#ifndef ACCELC_LINUX_PLATFORM_H
#define ACCELC_LINUX_PLATFORM_H

#include "accelc.h"

typedef struct {
    int uio, buffer;
    volatile uint32_t *registers;
    void *memory;
    uint32_t memory_bytes;
} accelc_linux;

/* Finds the devices of accelc.dtsi, and holds the core against other programs. Returns NULL, or what went wrong,
 * with the cause in errno. Call accelc_linux_close whatever the result. */
const char *accelc_linux_open(accelc_linux *system, accelc_platform *platform);
void accelc_linux_close(accelc_linux *system);

#endif
