/* One frame: floats to words, each program on the core, and words to floats. */
#include <math.h>
#include <string.h>

#include "internal.h"

float *accelc_input(accelc_model *model, uint32_t index) {
    memset(&model->placement, 0, sizeof model->placement);
    return index < model->header->tables.inputs.count ? model->arena + model->inputs[index].offset : NULL;
}

const float *accelc_output(const accelc_model *model, uint32_t index) {
    return index < model->header->tables.outputs.count ? model->arena + model->outputs[index].offset : NULL;
}

static int16_t *words_of(const accelc_model *model, const accelc_tensor *tensor) {
    return (int16_t *)(void *)(model->memory + tensor->offset);
}

/* Unsigned, since only the sum of all three places is known to be in range. */
static uint32_t place_of(const accelc_model *model, const accelc_tensor *tensor, const accelc_channel *channel,
                         uint32_t row, uint32_t column) {
    const int32_t *places = model->places + tensor->places;
    return (uint32_t)channel->place + (uint32_t)places[row] + (uint32_t)places[tensor->height + column];
}

/* Ties go to even. NaN becomes 0, and counts as a saturation. */
static int16_t nearest_word(float value, uint32_t *saturations) {
    if (value >= INT16_MIN - 0.5f && value < INT16_MAX + 0.5f) return (int16_t)lrintf(value);
    ++*saturations;
    return value > 0 ? INT16_MAX : value < 0 ? INT16_MIN : 0;
}

static accelc_result quantize(accelc_model *model, const accelc_tensor *tensor) {
    int16_t *words = words_of(model, tensor);
    uint32_t saturations = 0;
    memset(words, 0, accelc_tensor_bytes(tensor));
    for (uint32_t row = 0; row < tensor->height; ++row) {
        for (uint32_t index = 0; index < tensor->channels; ++index) {
            const accelc_channel *channel = &model->channels[tensor->channel + index];
            const float scale = ldexpf(1, channel->fraction_bits), limit = -INT16_MIN / scale;
            int16_t *line = words + accelc_row_start(tensor, index, row);
            for (uint32_t column = 0; column < channel->columns; ++column) {
                float value = model->arena[place_of(model, tensor, channel, row, column)];
                value = value < tensor->low ? tensor->low : value > tensor->high ? tensor->high : value;
                if (tensor->is_model_input && !(fabsf(value) <= limit))
                    return accelc_fail(model, ACCELC_BAD_INPUT,
                                       "an input is %g, but this build holds only -%g..%g there: scale it as the "
                                       "model expects, or compile with --calib and inputs like this one",
                                       (double)value, (double)limit, (double)limit);
                line[column * ACCELC_BLOCK] = nearest_word(value * scale, &saturations);
            }
        }
    }
    if (!tensor->is_model_input) model->saturations += saturations;
    return accelc_flush(model, tensor->offset, accelc_tensor_bytes(tensor));
}

static accelc_result dequantize(accelc_model *model, const accelc_tensor *tensor) {
    RETURN_IF_FAILED(accelc_invalidate(model, tensor->offset, accelc_tensor_bytes(tensor)));
    for (uint32_t row = 0; row < tensor->height; ++row) {
        for (uint32_t index = 0; index < tensor->channels; ++index) {
            const accelc_channel *channel = &model->channels[tensor->channel + index];
            const float scale = ldexpf(1, -channel->fraction_bits);
            const int16_t *line = words_of(model, tensor) + accelc_row_start(tensor, index, row);
            for (uint32_t column = 0; column < channel->columns; ++column)
                model->arena[place_of(model, tensor, channel, row, column)] = line[column * ACCELC_BLOCK] * scale;
        }
    }
    return ACCELC_OK;
}

accelc_result accelc_run(accelc_model *model) {
    model->cycles = model->saturations = 0;
    for (uint32_t number = 0; number < model->header->tables.programs.count; ++number) {
        const accelc_program *program = &model->programs[number];
        accelc_run_steps(model, program->steps);
        for (uint32_t index = 0; index < program->inputs.count; ++index)
            RETURN_IF_FAILED(quantize(model, &model->tensors[program->inputs.first + index]));
        RETURN_IF_FAILED(accelc_run_region(model, &program->region));
        for (uint32_t index = 0; index < program->outputs.count; ++index)
            RETURN_IF_FAILED(dequantize(model, &model->tensors[program->outputs.first + index]));
    }
    accelc_run_steps(model, model->header->tail);
    return ACCELC_OK;
}
