/* The BSP on the simulated core. The working folder is the SD card. */
#define _DEFAULT_SOURCE
#define _FILE_OFFSET_BITS 64
#include <glob.h>
#include <string.h>

#include "../core_client.h"
#include "accelc_registers.h"
#include "bsp.h"

#define ON_CARD(path) ((path) + strlen("0:/"))

static uint32_t buffer, buffer_bytes;

u32 Xil_In32(UINTPTR address) { return ask('R', address - ACCELC_CORE_ADDRESS, 0); }

void Xil_Out32(UINTPTR address, u32 value) { ask('W', address - ACCELC_CORE_ADDRESS, value); }

/* The buffer comes from the heap, and is known by its first flush, which covers all of it. */
void Xil_DCacheFlushRange(INTPTR start, u32 bytes) {
    if (bytes >= buffer_bytes) map_buffer((void *)start, buffer = (uint32_t)start, buffer_bytes = bytes);
    ask('F', (uint32_t)start - buffer, bytes);
}

void Xil_DCacheInvalidateRange(INTPTR start, u32 bytes) { ask('I', (uint32_t)start - buffer, bytes); }

void bsp_usleep(unsigned long microseconds) { ask('T', microseconds * CYCLES_PER_MICROSECOND, 0); }

FRESULT f_mount(FATFS *system, const char *path, BYTE now) {
    return system && now && !strcmp(path, "0:") ? FR_OK : FR_DISK_ERR;
}

FRESULT f_open(FIL *file, const char *path, BYTE mode) {
    if (mode != FA_READ || !(file->stream = fopen(ON_CARD(path), "rb"))) return FR_DISK_ERR;
    fseek(file->stream, 0, SEEK_END);
    file->size = (u32)ftell(file->stream);
    rewind(file->stream);
    return FR_OK;
}

FRESULT f_read(FIL *file, void *to, UINT wanted, UINT *count) {
    *count = fread(to, 1, wanted, file->stream);
    return FR_OK;
}

FRESULT f_close(FIL *file) { return fclose(file->stream) ? FR_DISK_ERR : FR_OK; }

FRESULT f_opendir(DIR *folder, const char *path) {
    static glob_t listing;
    char pattern[256];
    snprintf(pattern, sizeof pattern, "%s/*", ON_CARD(path));
    *folder = (DIR){&listing, 0};
    return glob(pattern, GLOB_PERIOD, NULL, &listing) ? FR_DISK_ERR : FR_OK;
}

FRESULT f_readdir(DIR *folder, FILINFO *entry) {
    const glob_t *listing = folder->listing;
    const char *path = folder->next < listing->gl_pathc ? listing->gl_pathv[folder->next++] : "/";
    snprintf(entry->fname, sizeof entry->fname, "%s", strrchr(path, '/') + 1);
    return FR_OK;
}

FRESULT f_closedir(DIR *folder) {
    globfree(folder->listing);
    return FR_OK;
}
