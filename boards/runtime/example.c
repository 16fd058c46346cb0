#include "example.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef EXAMPLE_CONFIDENCE
#define EXAMPLE_CONFIDENCE 0.25f
#endif

static void print_step(const char *step, const char *failure) {
    if (failure)
        printf("%s: FAILED\nerror: the self-test failed at %s: %s\n", step, step, failure);
    else
        printf("%s: passed\n", step);
    /* The next step may hang a board whose bitstream is not loaded. */
    fflush(stdout);
}

accelc_result example_self_test(const accelc_platform *platform, const char *folder) {
    const accelc_result result = accelc_self_test(platform, folder, print_step);
    if (result == ACCELC_OK) puts("The self-test passed");
    return result;
}

accelc_result example_open(accelc_model *model, const accelc_platform *platform, const char *folder) {
    const accelc_result result = accelc_open(model, platform, folder);
    if (result != ACCELC_OK) printf("error: %s\n", model->message);
    return result;
}

static void print_class(const accelc_model *model, const char *path, uint32_t class_index, float score) {
    const char *name = accelc_class_name(model, class_index);
    if (name)
        printf("%s: %s %.2f", path, name, (double)score);
    else
        printf("%s: %" PRIu32 " %.2f", path, class_index, (double)score);
}

static accelc_result print_findings(accelc_model *model, const char *path) {
    static accelc_box boxes[ACCELC_MOST_BOXES];
    uint32_t count;
    if (model->header->decoder == ACCELC_DECODER_CLASSES) {
        uint32_t class_index;
        float score;
        const accelc_result result = accelc_classify(model, &class_index, &score);
        if (result != ACCELC_OK) return result;
        print_class(model, path, class_index, score);
        putchar('\n');
        return ACCELC_OK;
    }
    const accelc_result result = accelc_detect(model, EXAMPLE_CONFIDENCE, boxes, &count);
    for (const accelc_box *box = boxes; box < boxes + count; ++box) {
        print_class(model, path, box->class_index, box->score);
        printf(" at %.0f, %.0f, %.0f, %.0f\n", (double)box->left, (double)box->top, (double)box->right,
               (double)box->bottom);
    }
    return result;
}

static accelc_result load_picture(accelc_model *model, const char *path) {
    const accelc_platform *platform = &model->platform;
    const int64_t size = platform->read_file(platform->context, path, NULL, 0);
    uint8_t *file = size >= 0 && size < INT32_MAX ? malloc((size_t)size + 1) : NULL;
    accelc_pixels picture;
    accelc_result result = ACCELC_NO_FILE;
    if (file && platform->read_file(platform->context, path, file, (uint32_t)size) == size)
        result = accelc_read_bmp(model, file, (size_t)size, &picture);
    else
        snprintf(model->message, sizeof model->message, "it cannot be read, or the heap has no room for it");
    if (result == ACCELC_OK) result = accelc_set_picture(model, &picture);
    free(file);
    return result;
}

accelc_result example_run_picture(accelc_model *model, const char *path) {
    accelc_result result = load_picture(model, path);
    if (result == ACCELC_OK) result = accelc_run(model);
    if (result == ACCELC_OK) result = print_findings(model, path);
    if (result == ACCELC_OK)
        printf("%s took %" PRIu32 " cycles of the core, with %" PRIu32 " saturations\n", path, model->cycles,
               model->saturations);
    else
        printf("error: %s: %s\n", path, model->message);
    return result;
}
