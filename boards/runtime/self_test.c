/* The first thing to run on a board. Each step needs only what those before it have shown to work. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

typedef struct {
    accelc_model model;
    const accelc_platform *platform;
    const char *folder;
    uint8_t *stored;
} test;

/* The caller frees `content` whatever the result. */
static accelc_result read_to_heap(test *state, const accelc_file *file, uint8_t **content) {
    *content = malloc((size_t)file->bytes + 1);
    if (!*content) return accelc_out_of_heap(&state->model, file->bytes);
    return accelc_read_checked(&state->model, state->folder, file, *content);
}

static accelc_result check_file(test *state, const accelc_file *file) {
    uint8_t *content;
    const accelc_result result = read_to_heap(state, file, &content);
    free(content);
    return result;
}

static accelc_result files(test *state) {
    accelc_model *model = &state->model;
    RETURN_IF_FAILED(accelc_load_image(model, state->platform, state->folder));
    for (uint32_t number = 0; number < model->header->tables.programs.count; ++number) {
        RETURN_IF_FAILED(check_file(state, &model->programs[number].instructions));
        RETURN_IF_FAILED(check_file(state, &model->programs[number].weights));
    }
    return read_to_heap(state, &model->header->self_test, &state->stored);
}

static accelc_result registers(test *state) {
    accelc_model *model = &state->model;
    RETURN_IF_FAILED(accelc_check_identity(model));
    for (uint32_t value = 1; value; value <<= 1) {
        accelc_write_register(model, ACCELC_REGISTER_CYCLE_LIMIT, value);
        const uint32_t found = accelc_read_register(model, ACCELC_REGISTER_CYCLE_LIMIT);
        if (found != value)
            return accelc_fail(model, ACCELC_MISMATCH,
                               "CYCLE_LIMIT reads 0x%08" PRIx32 " after 0x%08" PRIx32 " was written", found, value);
    }
    return ACCELC_OK;
}

static uint8_t pattern(uint32_t index) { return (uint8_t)(index * index * 2654435761u >> 24); }

static accelc_result round_trip(test *state) {
    accelc_model *model = &state->model;
    const accelc_round_trip *trip = &model->header->round_trip;
    RETURN_IF_FAILED(accelc_allocate(model));
    memcpy(model->memory + trip->region.offset, model->round_trip,
           model->header->tables.round_trip.count * sizeof(uint32_t));
    for (uint32_t index = 0; index < trip->bytes; ++index) {
        model->memory[trip->source + index] = pattern(index);
        model->memory[trip->destination + index] = (uint8_t)~pattern(index);
    }
    RETURN_IF_FAILED(accelc_flush(model, trip->region.offset, trip->region.bytes));
    RETURN_IF_FAILED(accelc_run_region(model, &trip->region));
    RETURN_IF_FAILED(accelc_invalidate(model, trip->destination, trip->bytes));
    for (uint32_t index = 0; index < trip->bytes; ++index)
        if (model->memory[trip->destination + index] != pattern(index))
            return accelc_fail(model, ACCELC_MISMATCH,
                               "byte %" PRIu32 " of the %" PRIu32 " that the core copied is wrong", index, trip->bytes);
    return ACCELC_OK;
}

/* Lanes that only pad a block may hold anything. */
static uint32_t count_mismatches(const accelc_tensor *tensor, const uint8_t *found, const uint8_t *golden) {
    uint32_t wrong = 0;
    for (uint32_t row = 0; row < tensor->height; ++row)
        for (uint32_t channel = 0; channel < tensor->channels; ++channel)
            for (uint32_t column = 0; column < tensor->width; ++column) {
                const size_t at = (accelc_row_start(tensor, channel, row) + column * ACCELC_BLOCK) * sizeof(int16_t);
                wrong += memcmp(found + at, golden + at, sizeof(int16_t)) != 0;
            }
    return wrong;
}

static accelc_result stored_frame(test *state) {
    accelc_model *model = &state->model;
    RETURN_IF_FAILED(accelc_load_programs(model, state->folder));
    for (uint32_t number = 0; number < model->header->tables.programs.count; ++number) {
        const accelc_program *program = &model->programs[number];
        for (uint32_t index = 0; index < program->inputs.count; ++index) {
            const accelc_tensor *tensor = &model->tensors[program->inputs.first + index];
            memcpy(model->memory + tensor->offset, state->stored + tensor->stored, accelc_tensor_bytes(tensor));
            RETURN_IF_FAILED(accelc_flush(model, tensor->offset, accelc_tensor_bytes(tensor)));
        }
        RETURN_IF_FAILED(accelc_run_region(model, &program->region));
        for (uint32_t index = 0; index < program->outputs.count; ++index) {
            const accelc_tensor *tensor = &model->tensors[program->outputs.first + index];
            RETURN_IF_FAILED(accelc_invalidate(model, tensor->offset, accelc_tensor_bytes(tensor)));
            const uint32_t wrong =
                count_mismatches(tensor, model->memory + tensor->offset, state->stored + tensor->stored);
            if (wrong)
                return accelc_fail(model, ACCELC_MISMATCH,
                                   "%" PRIu32 " values differ from golden in output %" PRIu32 " of program %" PRIu32,
                                   wrong, index + 1, number + 1);
        }
    }
    return ACCELC_OK;
}

accelc_result accelc_self_test(const accelc_platform *platform, const char *folder, accelc_step_report *report) {
    static const struct {
        const char *name;
        accelc_result (*run)(test *);
    } steps[] = {
        {"files", files}, {"registers", registers}, {"DDR round trip", round_trip}, {"stored frame", stored_frame}};
    test state = {.platform = platform, .folder = folder};
    accelc_result result = ACCELC_OK;
    for (size_t index = 0; index < LENGTH(steps) && result == ACCELC_OK; ++index) {
        result = steps[index].run(&state);
        report(steps[index].name, result == ACCELC_OK ? NULL : state.model.message);
    }
    free(state.stored);
    accelc_close(&state.model);
    return result;
}
