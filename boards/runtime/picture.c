/* From a picture to the model's input. The resizing is OpenCV's bilinear one, bit for bit. */
#include <math.h>
#include <stdlib.h>

#include "internal.h"

#define WEIGHT_ONE 2048
#define LEVELS 256
#define LARGEST_SIDE (1u << 20)

/* The two pixels that a new one lies between. */
typedef struct {
    ptrdiff_t offsets[2];
    int32_t weights[2];
} taps;

static taps taps_at(uint32_t index, uint32_t before, uint32_t after, ptrdiff_t step, int holds_edges) {
    const float centre = (float)((index + 0.5) * (1 / ((double)after / before)) - 0.5);
    const int32_t first = (int32_t)floorf(centre), last = (int32_t)before - 1;
    const float share = holds_edges && (first < 0 || first >= last) ? 0 : centre - (float)first;
    taps found = {{0, 0}, {(int32_t)lrintf((1 - share) * WEIGHT_ONE), (int32_t)lrintf(share * WEIGHT_ONE)}};
    for (int32_t tap = 0; tap < 2; ++tap)
        found.offsets[tap] = step * (first + tap < 0 ? 0 : first + tap > last ? last : first + tap);
    return found;
}

/* One channel of a pixel, in the colours that the model takes. */
static int32_t level_of(const uint8_t *pixel, uint32_t given, uint32_t wanted, uint32_t channel) {
    if (given == ACCELC_COLOR_GREY) return *pixel;
    if (wanted != ACCELC_COLOR_GREY) return pixel[given == wanted ? channel : 2 - channel];
    const int red = given == ACCELC_COLOR_RGB ? 0 : 2;
    return (9798 * pixel[red] + 19235 * pixel[1] + 3735 * pixel[2 - red] + (1 << 14)) >> 15;
}

static int32_t resized_level(const accelc_pixels *picture, const taps *rows, const taps *columns, uint32_t color,
                             uint32_t channel) {
    int32_t total = 2;
    for (int down = 0; down < 2; ++down) {
        const uint8_t *row = picture->pixels + rows->offsets[down];
        const int32_t across =
            level_of(row + columns->offsets[0], picture->color, color, channel) * columns->weights[0] +
            level_of(row + columns->offsets[1], picture->color, color, channel) * columns->weights[1];
        total += (across >> 4) * rows->weights[down] >> 16;
    }
    return (total >> 2) % LEVELS;
}

static uint32_t scaled_side(uint32_t side, double scale) {
    const long scaled = lrint(side * scale);
    return scaled < 1 ? 1 : (uint32_t)scaled;
}

static void place(accelc_model *model, const accelc_pixels *picture) {
    const accelc_picture *input = &model->header->picture;
    uint32_t width = input->width, height = input->height;
    if (input->resize != ACCELC_RESIZE_STRETCH) {
        const double scale = fmin((double)width / picture->width, (double)height / picture->height);
        width = scaled_side(picture->width, scale);
        height = scaled_side(picture->height, scale);
    }
    const int centred = input->resize == ACCELC_RESIZE_LETTERBOX;
    model->placement.left = centred ? (input->width - width) / 2 : 0;
    model->placement.top = centred ? (input->height - height) / 2 : 0;
    model->placement.width = width;
    model->placement.height = height;
    model->placement.picture_width = picture->width;
    model->placement.picture_height = picture->height;
}

static void fill_channel(const accelc_model *model, const accelc_pixels *picture, const taps *columns,
                         uint32_t channel, float *values) {
    const accelc_picture *input = &model->header->picture;
    const uint32_t width = model->placement.width, height = model->placement.height;
    const size_t step = input->channels_last ? input->channels : 1;
    size_t at = input->channels_last ? channel : (size_t)channel * input->height * input->width;
    float normalized[LEVELS];
    for (int level = 0; level < LEVELS; ++level)
        normalized[level] = ((float)level - input->mean[channel]) / input->std[channel];
    for (uint32_t y = 0; y < input->height; ++y) {
        /* Above and to the left of the picture these wrap around, and so lie outside too. */
        const uint32_t row = y - model->placement.top;
        const taps rows = taps_at(row < height ? row : 0, picture->height, height, picture->row_bytes, 0);
        for (uint32_t x = 0; x < input->width; ++x, at += step) {
            const uint32_t column = x - model->placement.left;
            const int inside = row < height && column < width;
            values[at] = normalized[inside ? resized_level(picture, &rows, &columns[column], input->color, channel)
                                           : ACCELC_LETTERBOX_GREY];
        }
    }
}

accelc_result accelc_set_picture(accelc_model *model, const accelc_pixels *picture) {
    RETURN_IF_FAILED(accelc_refuse(model, model->header->picture.refusal));
    if (!picture->width || !picture->height || picture->width > LARGEST_SIDE || picture->height > LARGEST_SIDE)
        return accelc_fail(model, ACCELC_BAD_INPUT, "a picture's sides must be from 1 to %u", LARGEST_SIDE);
    float *values = accelc_input(model, 0);
    place(model, picture);
    const uint32_t width = model->placement.width;
    taps *columns = calloc(width, sizeof *columns);
    if (!columns) return accelc_out_of_heap(model, (uint64_t)width * sizeof *columns);
    for (uint32_t column = 0; column < width; ++column)
        columns[column] = taps_at(column, picture->width, width, picture->pixel_bytes, 1);
    for (uint32_t channel = 0; channel < model->header->picture.channels; ++channel)
        fill_channel(model, picture, columns, channel, values);
    free(columns);
    return ACCELC_OK;
}
