/* Calls the C runtime as its arguments say, in their order, and prints all that a test compares.
 *
 * With core_server.cpp it has the simulated core. Without, its core finishes at once and computes nothing. */
#define _DEFAULT_SOURCE
#include <string.h>

#include "core_client.h"
#include "example.h"

/* Not a multiple of a page, so the runtime has to align it. */
#define PHYSICAL_ADDRESS 0x12345F00u

static accelc_model model;
static uint8_t *buffer;
static uint32_t buffer_bytes;
static int simulated;

static uint32_t read_register(void *context, uint32_t offset) {
    (void)context;
    if (simulated) return ask('R', offset, 0);
    if (offset == ACCELC_REGISTER_ID) return model.header->core_id;
    return offset == ACCELC_REGISTER_STATUS ? ACCELC_STATUS_DONE : 0;
}

static void write_register(void *context, uint32_t offset, uint32_t value) {
    (void)context;
    if (simulated) ask('W', offset, value);
}

static void *allocate(void *context, uint32_t bytes, uint32_t *physical_address) {
    (void)context;
    *physical_address = PHYSICAL_ADDRESS;
    return buffer = simulated ? map_buffer(NULL, PHYSICAL_ADDRESS, buffer_bytes = bytes) : calloc(bytes, 1);
}

static void release(void *context, void *start) {
    (void)context;
    if (simulated) munmap(start, buffer_bytes); else free(start);
}

static int flush(void *context, void *start, uint32_t bytes) {
    (void)context;
    return simulated ? (int)ask('F', (uint32_t)((uint8_t *)start - buffer), bytes) : 0;
}

/* It misses a last line that the range does not fill. */
static int invalidate(void *context, void *start, uint32_t bytes) {
    const uint32_t offset = (uint32_t)((uint8_t *)start - buffer), end = (offset + bytes) / 32 * 32;
    (void)context;
    return simulated && end > offset ? (int)ask('I', offset, end - offset) : 0;
}

/* Once nothing will happen any more, time passes quickly. */
static uint32_t wait(void *context) {
    (void)context;
    return ask('T', 50 * CYCLES_PER_MICROSECOND, 0) ? 50 : 200000;
}

static int64_t read_file(void *context, const char *path, void *destination, uint32_t capacity) {
    FILE *file = fopen(path, "rb");
    (void)context;
    if (!file) return -1;
    if (capacity && !fread(destination, 1, capacity, file)) clearerr(file);
    fseek(file, 0, SEEK_END);
    const int64_t size = ftell(file);
    fclose(file);
    return size;
}

static const accelc_platform platform = {NULL,  read_register, write_register, allocate, release,
                                         flush, invalidate,    wait,           read_file};

static accelc_result set_picture(const char *path) {
    const size_t size = (size_t)read_file(NULL, path, NULL, 0);
    uint8_t *file = malloc(size);
    accelc_pixels picture;
    read_file(NULL, path, file, (uint32_t)size);
    accelc_result result = accelc_read_bmp(&model, file, size, &picture);
    if (result == ACCELC_OK) result = accelc_set_picture(&model, &picture);
    free(file);
    return result;
}

/* The floats of every input, or of every output, one after another. */
static accelc_result transfer(const char *path, int outputs, int writing) {
    const accelc_value *values = outputs ? model.outputs : model.inputs;
    FILE *file = fopen(path, writing ? "wb" : "rb");
    const accelc_span table = outputs ? model.header->tables.outputs : model.header->tables.inputs;
    for (uint32_t index = 0; index < table.count; ++index) {
        float *floats = model.arena + values[index].offset;
        const size_t count = values[index].count;
        if ((writing ? fwrite(floats, sizeof *floats, count, file) : fread(floats, sizeof *floats, count, file)) != count)
            abort();
    }
    fclose(file);
    return ACCELC_OK;
}

static accelc_result detect(float confidence) {
    accelc_box boxes[ACCELC_MOST_BOXES];
    uint32_t count;
    const accelc_result result = accelc_detect(&model, confidence, boxes, &count);
    for (const accelc_box *box = boxes; box < boxes + count; ++box)
        printf("box %u %.9g %.9g %.9g %.9g %.9g\n", box->class_index, box->score, box->left, box->top,
               box->right, box->bottom);
    return result;
}

static accelc_result obey(const char *command, const char *value) {
    uint32_t class_index;
    float score;
    if (!strcmp(command, "selftest")) return example_self_test(&platform, value);
    if (!strcmp(command, "open")) return accelc_close(&model), accelc_open(&model, &platform, value);
    if (!strcmp(command, "picture")) return set_picture(value);
    if (!strcmp(command, "set-inputs")) return transfer(value, 0, 0);
    if (!strcmp(command, "get-inputs")) return transfer(value, 0, 1);
    if (!strcmp(command, "set-outputs")) return transfer(value, 1, 0);
    if (!strcmp(command, "get-outputs")) return transfer(value, 1, 1);
    if (!strcmp(command, "detect")) return detect((float)atof(value));
    if (!strcmp(command, "classify")) {
        const accelc_result result = accelc_classify(&model, &class_index, &score);
        if (result == ACCELC_OK) printf("class %u %.9g\n", class_index, score);
        return result;
    }
    const accelc_result result = accelc_run(&model);
    printf("counts %u %u\n", model.cycles, model.saturations);
    return result;
}

/* Each argument is COMMAND=VALUE. After a build that does not open, it goes on with the next `open`. */
int main(int count, char **arguments) {
    int skipping = 0;
    simulated = getenv("CORE_REQUESTS") != NULL;
    for (int index = 1; index < count; ++index) {
        const char *command = strtok(arguments[index], "="), *value = strtok(NULL, "");
        const int opens = !strcmp(command, "open");
        if (skipping && !opens) continue;
        const accelc_result result = obey(command, value);
        if (result != ACCELC_OK) printf("failed %s %d %s\n", command, (int)result, model.message);
        skipping = opens && result != ACCELC_OK;
    }
    accelc_close(&model);
    return 0;
}
