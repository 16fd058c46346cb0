/* Bare metal, on AMD's standalone BSP with xilffs: the self-test, and then every picture on the SD card.
 *
 * The card has the build's .bin files in its root, and BMP files in a folder "pictures". */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "example.h"
#include "ff.h"
#include "sleep.h"
#include "xil_cache.h"
#include "xil_io.h"

#define CARD "0:"
#define PICTURES CARD "/pictures"
#define POLL_MICROSECONDS 50

static uint32_t read_register(void *context, uint32_t offset) {
    (void)context;
    return Xil_In32(ACCELC_CORE_ADDRESS + offset);
}

static void write_register(void *context, uint32_t offset, uint32_t value) {
    (void)context;
    Xil_Out32(ACCELC_CORE_ADDRESS + offset, value);
}

/* The BSP maps DDR one to one, so the heap is contiguous and its addresses are physical. */
static void *allocate(void *context, uint32_t bytes, uint32_t *physical_address) {
    void *buffer = malloc(bytes);
    (void)context;
    *physical_address = (uint32_t)(uintptr_t)buffer;
    return buffer;
}

static void release(void *context, void *buffer) {
    (void)context;
    free(buffer);
}

static int flush(void *context, void *start, uint32_t bytes) {
    (void)context;
    Xil_DCacheFlushRange((INTPTR)start, bytes);
    return 0;
}

static int invalidate(void *context, void *start, uint32_t bytes) {
    (void)context;
    Xil_DCacheInvalidateRange((INTPTR)start, bytes);
    return 0;
}

static uint32_t wait_briefly(void *context) {
    (void)context;
    usleep(POLL_MICROSECONDS);
    return POLL_MICROSECONDS;
}

static int64_t read_file(void *context, const char *path, void *destination, uint32_t capacity) {
    static FIL file;
    UINT count = 0;
    (void)context;
    if (f_open(&file, path, FA_READ) != FR_OK) return -1;
    const int64_t size = (int64_t)f_size(&file);
    const UINT wanted = size < capacity ? (UINT)size : capacity;
    const int whole = !wanted || (f_read(&file, destination, wanted, &count) == FR_OK && count == wanted);
    f_close(&file);
    return whole ? size : -1;
}

/* macOS leaves a hidden file beside each picture. */
static int is_picture(const char *name) {
    const char *suffix = strrchr(name, '.'), *wanted = ".bmp";
    if (!suffix || name[0] == '.') return 0;
    while (*wanted && tolower((unsigned char)*suffix) == *wanted) ++suffix, ++wanted;
    return !*wanted && !*suffix;
}

/* Returns how many failed. */
static int run_pictures(accelc_model *model) {
    static DIR folder;
    static FILINFO entry;
    static char path[ACCELC_PATH_BYTES];
    int pictures = 0, failures = 0;
    if (f_opendir(&folder, PICTURES) == FR_OK) {
        while (f_readdir(&folder, &entry) == FR_OK && entry.fname[0]) {
            if (!is_picture(entry.fname)) continue;
            snprintf(path, sizeof path, PICTURES "/%s", entry.fname);
            ++pictures;
            failures += example_run_picture(model, path) != ACCELC_OK;
        }
        f_closedir(&folder);
    }
    if (!pictures) puts("error: the card has no BMP file in a folder \"pictures\"");
    return pictures ? failures : 1;
}

int main(void) {
    static FATFS card;
    static accelc_model model;
    const accelc_platform platform = {NULL,  read_register, write_register, allocate, release,
                                      flush, invalidate,    wait_briefly,   read_file};
    if (f_mount(&card, CARD, 1) != FR_OK) {
        puts("error: there is no SD card with a FAT file system");
        return EXIT_FAILURE;
    }
    const int failed = example_self_test(&platform, CARD) != ACCELC_OK ||
                       example_open(&model, &platform, CARD) != ACCELC_OK || run_pictures(&model);
    accelc_close(&model);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
