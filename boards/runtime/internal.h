/* What the runtime's files share. */
#ifndef ACCELC_INTERNAL_H
#define ACCELC_INTERNAL_H

#include "accelc.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the runtime reads little-endian files in place"
#endif

#define LENGTH(array) (sizeof(array) / sizeof(*(array)))
#define RETURN_IF_FAILED(call)                    \
    do {                                          \
        const accelc_result outcome = (call);     \
        if (outcome != ACCELC_OK) return outcome; \
    } while (0)

/* loader.c */
#ifdef __GNUC__
__attribute__((format(printf, 3, 4)))
#endif
accelc_result accelc_fail(accelc_model *model, accelc_result result, const char *format, ...);
accelc_result accelc_out_of_heap(accelc_model *model, uint64_t bytes);
/* Refuses with the text at this offset, unless it is empty. */
accelc_result accelc_refuse(accelc_model *model, uint32_t text);
accelc_result accelc_load_image(accelc_model *model, const accelc_platform *platform, const char *folder);
accelc_result accelc_read_checked(accelc_model *model, const char *folder, const accelc_file *file, void *to);
accelc_result accelc_load_programs(accelc_model *model, const char *folder);

/* validate.c: the name of the first table that would lead outside the file, the arena or the buffer, or NULL. */
const char *accelc_invalid_table(const accelc_model *model);

/* core.c */
uint32_t accelc_read_register(const accelc_model *model, uint32_t offset);
void accelc_write_register(const accelc_model *model, uint32_t offset, uint32_t value);
accelc_result accelc_check_identity(accelc_model *model);
accelc_result accelc_allocate(accelc_model *model);
accelc_result accelc_flush(accelc_model *model, uint32_t offset, uint32_t bytes);
accelc_result accelc_invalidate(accelc_model *model, uint32_t offset, uint32_t bytes);
accelc_result accelc_run_region(accelc_model *model, const accelc_region *region);

/* steps.c */
void accelc_run_steps(accelc_model *model, accelc_span steps);

/* A tensor lies in the buffer as [row][block of channels][column][channel in block]. */
static inline uint32_t accelc_blocks(const accelc_tensor *tensor) {
    return (tensor->channels + ACCELC_BLOCK - 1) / ACCELC_BLOCK;
}

static inline uint32_t accelc_tensor_bytes(const accelc_tensor *tensor) {
    return tensor->height * accelc_blocks(tensor) * tensor->width * ACCELC_BLOCK * (uint32_t)sizeof(int16_t);
}

/* The index of a row's first value. Those of the next columns follow at steps of ACCELC_BLOCK. */
static inline size_t accelc_row_start(const accelc_tensor *tensor, uint32_t channel, uint32_t row) {
    const size_t run = (size_t)row * accelc_blocks(tensor) + channel / ACCELC_BLOCK;
    return run * tensor->width * ACCELC_BLOCK + channel % ACCELC_BLOCK;
}

#endif
