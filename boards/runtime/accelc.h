/* Runs a build of accelc on the core. C99, for bare metal and Linux; docs/board.md is the guide.
 *
 * The same source runs any build whose board.bin has its format version. One thread may use the core at a time.
 */
#ifndef ACCELC_H
#define ACCELC_H

#include <stddef.h>
#include <stdint.h>

#include "accelc_format.h"
#include "accelc_registers.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ACCELC_MESSAGE_BYTES 512
#define ACCELC_PATH_BYTES 1024

/* After anything but ACCELC_OK, the model's `message` has the cause and the remedy. */
typedef enum {
    ACCELC_OK,
    ACCELC_NO_FILE,
    ACCELC_DAMAGED,
    ACCELC_WRONG_CORE,
    ACCELC_NO_MEMORY,
    ACCELC_UNSUPPORTED,
    ACCELC_BAD_INPUT,
    ACCELC_FAULT,
    ACCELC_TIMEOUT,
    ACCELC_MISMATCH
} accelc_result;

/* All that differs between systems. Each hook gets `context` first. */
typedef struct {
    void *context;
    uint32_t (*read_register)(void *context, uint32_t offset);
    void (*write_register)(void *context, uint32_t offset, uint32_t value);
    /* Physically contiguous memory at any address, or NULL. */
    void *(*allocate)(void *context, uint32_t bytes, uint32_t *physical_address);
    void (*release)(void *context, void *buffer);
    /* The core does not see the CPU's caches. Both return 0 once they have taken effect, barriers included.
     * `invalidate` gets whole lines of 32 bytes. */
    int (*flush)(void *context, void *start, uint32_t bytes);
    int (*invalidate)(void *context, void *start, uint32_t bytes);
    /* Pauses briefly, or until the core's interrupt, and returns about how many microseconds that took. */
    uint32_t (*wait)(void *context);
    /* Reads a file's first `capacity` bytes, which may be none. Returns its whole size, or -1. */
    int64_t (*read_file)(void *context, const char *path, void *destination, uint32_t capacity);
} accelc_platform;

/* 8 bits for each channel, in the order of `color`: ACCELC_COLOR_RGB, _BGR or _GREY. */
typedef struct {
    const uint8_t *pixels;
    uint32_t width, height;
    /* From a row to the one below, and from a pixel to the next. */
    ptrdiff_t row_bytes, pixel_bytes;
    uint32_t color;
} accelc_pixels;

typedef struct {
    uint32_t class_index;
    float score;
    float left, top, right, bottom;
} accelc_box;

typedef struct {
    char message[ACCELC_MESSAGE_BYTES];
    /* Of the last frame. Saturations mean that its input went beyond what calibration saw. */
    uint32_t cycles, saturations;

    /* board.bin. `header->tables` has each table's count. */
    accelc_header *header;
#define ACCELC_TABLE_FIELD(name, type) const type *name;
    ACCELC_TABLES(ACCELC_TABLE_FIELD)
#undef ACCELC_TABLE_FIELD

    accelc_platform platform;
    float *arena;
    void *allocation;
    uint8_t *memory;
    uint32_t physical_address;
    /* Where the last picture lies in the model's input. Its sizes are 0 if the input was set otherwise. */
    struct {
        uint32_t left, top, width, height, picture_width, picture_height;
    } placement;
} accelc_model;

/* Loads the build in `folder`, and checks it and the core's ID. Call accelc_close whatever the result. */
accelc_result accelc_open(accelc_model *model, const accelc_platform *platform, const char *folder);
void accelc_close(accelc_model *model);

/* The floats of an input or an output of the ONNX model, or NULL. `inputs` and `outputs` have their shapes. */
float *accelc_input(accelc_model *model, uint32_t index);
const float *accelc_output(const accelc_model *model, uint32_t index);
/* The text that a field such as an output's `name` stands for. */
const char *accelc_text(const accelc_model *model, uint32_t offset);
/* NULL for a class that has only a number. */
const char *accelc_class_name(const accelc_model *model, uint32_t class_index);

/* Resizes and normalizes a picture into the model's input, exactly as `accelc run` does. */
accelc_result accelc_set_picture(accelc_model *model, const accelc_pixels *picture);
/* One frame, from the inputs to the outputs. */
accelc_result accelc_run(accelc_model *model);
/* The frame's boxes after NMS, best first, in the picture's pixels, or else in those of the model's input. */
accelc_result accelc_detect(accelc_model *model, float confidence, accelc_box boxes[ACCELC_MOST_BOXES],
                            uint32_t *count);
/* The frame's likeliest class. */
accelc_result accelc_classify(accelc_model *model, uint32_t *class_index, float *score);

/* Points `picture` into an uncompressed BMP file of 24 or 32 bits, or of 8 bits in grey. */
accelc_result accelc_read_bmp(accelc_model *model, const uint8_t *file, size_t bytes, accelc_pixels *picture);

/* Checks the files, the registers, a round trip through DDR and a stored frame, and stops at the first that
 * fails. `report` hears of each step, with NULL or with what went wrong. */
typedef void accelc_step_report(const char *step, const char *failure);
accelc_result accelc_self_test(const accelc_platform *platform, const char *folder, accelc_step_report *report);

#ifdef __cplusplus
}
#endif

#endif
