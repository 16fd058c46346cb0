/* From the model's outputs to scored boxes, or to a class: the twin of accelc's models/decoders.py.
 *
 * `accelc compile` has checked that the decoder suits the outputs. The checks here only keep reads in bounds. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "candidates.h"

#define BOX_FIELDS 4
#define FIRST_CAPACITY 256

/* The fields of one box: where it is, how likely it is an object if the model says that, and then its classes. */
typedef struct {
    const float *start;
    size_t stride;
    uint32_t fields;
} row;

static float field(row from, uint32_t index) { return from.start[index * from.stride]; }

static float as_is(float value) { return value; }

static float sigmoid(float value) { return 0.5f + 0.5f * tanhf(0.5f * value); }

static float bounded_exp(float value) { return expf(fminf(value, ACCELC_LARGEST_EXPONENT)); }

static accelc_result unsuited(accelc_model *model) {
    return accelc_fail(model, ACCELC_UNSUPPORTED, "the decoder does not suit the outputs: choose another --decoder");
}

static accelc_result offer(accelc_model *model, accelc_candidates *found, const float box[BOX_FIELDS],
                           float objectness, row from, uint32_t first_class, float (*likelihood)(float)) {
    for (uint32_t index = first_class; index < from.fields; ++index) {
        const float score = objectness * likelihood(field(from, index));
        if (!(score > found->confidence)) continue;
        if (found->count == found->capacity) {
            const uint32_t capacity = found->capacity ? 2 * found->capacity : FIRST_CAPACITY;
            const uint64_t bytes = (uint64_t)capacity * sizeof *found->items;
            accelc_candidate *items = bytes <= INT32_MAX ? realloc(found->items, (size_t)bytes) : NULL;
            if (!items) return accelc_out_of_heap(model, bytes);
            found->items = items;
            found->capacity = capacity;
        }
        accelc_candidate *added = &found->items[found->count];
        memcpy(added->box, box, sizeof added->box);
        added->score = score;
        added->class_index = index - first_class;
        added->order = found->count++;
    }
    return ACCELC_OK;
}

/* [1, 4 + classes, boxes], or [1, boxes, 5 + classes] if it has objectness. */
static accelc_result decoded_rows(accelc_model *model, accelc_candidates *found, uint32_t output, int has_objectness) {
    const accelc_value *value = &model->outputs[output];
    const uint32_t boxes = value->shape[has_objectness ? 1 : 2], fields = value->shape[has_objectness ? 2 : 1];
    if (value->rank != 3 || !value->count || fields <= BOX_FIELDS) return unsuited(model);
    for (uint32_t index = 0; index < boxes; ++index) {
        const row from = {accelc_output(model, output) + index * (has_objectness ? fields : 1),
                          has_objectness ? 1 : boxes, fields};
        const float box[] = {field(from, 0), field(from, 1), field(from, 2), field(from, 3)};
        const float objectness = has_objectness ? field(from, BOX_FIELDS) : 1;
        RETURN_IF_FAILED(offer(model, found, box, objectness, from, BOX_FIELDS + (uint32_t)has_objectness, as_is));
    }
    return ACCELC_OK;
}

/* [1, boxes, 5 + classes], with the cells of each stride in turn. */
static accelc_result yolox(accelc_model *model, accelc_candidates *found) {
    static const uint32_t strides[] = ACCELC_YOLOX_STRIDES;
    const accelc_picture *input = &model->header->picture;
    const accelc_value *value = &model->outputs[0];
    if (value->rank != 3 || !value->count || value->shape[2] <= BOX_FIELDS) return unsuited(model);
    uint32_t index = 0;
    for (size_t level = 0; level < LENGTH(strides); ++level) {
        const uint32_t stride = strides[level], columns = (input->width + stride - 1) / stride;
        const uint32_t cells = columns * ((input->height + stride - 1) / stride);
        for (uint32_t cell = 0; cell < cells && index < value->shape[1]; ++cell, ++index) {
            const row from = {accelc_output(model, 0) + index * value->shape[2], 1, value->shape[2]};
            const float box[] = {(field(from, 0) + (float)(cell % columns)) * (float)stride,
                                 (field(from, 1) + (float)(cell / columns)) * (float)stride,
                                 bounded_exp(field(from, 2)) * (float)stride,
                                 bounded_exp(field(from, 3)) * (float)stride};
            RETURN_IF_FAILED(offer(model, found, box, field(from, BOX_FIELDS), from, BOX_FIELDS + 1, as_is));
        }
    }
    return ACCELC_OK;
}

/* Logits, as [1, anchors * (5 + classes), height, width] or [1, anchors, height, width, 5 + classes]. */
static accelc_result head(accelc_model *model, accelc_candidates *found, uint32_t output, const float *anchors,
                          uint32_t anchor_count) {
    const accelc_value *value = &model->outputs[output];
    const int planar = value->rank == 4, squares = model->header->decoder == ACCELC_DECODER_YOLOV5;
    const uint32_t sides[] = {value->shape[3], value->shape[2]}, cells = sides[0] * sides[1];
    const uint32_t input_sides[] = {model->header->picture.width, model->header->picture.height};
    const uint32_t fields = planar ? value->shape[1] / anchor_count : value->shape[4];
    if (!value->count || fields <= BOX_FIELDS || !(planar || (value->rank == 5 && value->shape[1] == anchor_count)))
        return unsuited(model);
    for (uint32_t anchor = 0; anchor < anchor_count; ++anchor) {
        for (uint32_t cell = 0; cell < cells; ++cell) {
            const float *start = accelc_output(model, output) + anchor * cells * fields;
            const row from = {start + cell * (planar ? 1 : fields), planar ? cells : 1, fields};
            const float objectness = sigmoid(field(from, BOX_FIELDS));
            const uint32_t position[] = {cell % sides[0], cell / sides[0]};
            float box[BOX_FIELDS];
            if (!(objectness > found->confidence)) continue;
            for (uint32_t axis = 0; axis < 2; ++axis) {
                const float offset = sigmoid(field(from, axis)), size = field(from, 2 + axis);
                const float scale = squares ? 4 * sigmoid(size) * sigmoid(size) : bounded_exp(size);
                const double centre = (double)(squares ? 2 * offset - 0.5f : offset) + position[axis];
                box[axis] = (float)(centre * input_sides[axis] / sides[axis]);
                box[2 + axis] = scale * anchors[2 * anchor + axis];
            }
            RETURN_IF_FAILED(offer(model, found, box, objectness, from, BOX_FIELDS + 1, sigmoid));
        }
    }
    return ACCELC_OK;
}

/* The anchors run from the finest head to the coarsest, whatever the order of the outputs. */
static uint32_t fineness_rank(const accelc_model *model, uint32_t output) {
    uint32_t rank = 0;
    for (uint32_t other = 0; other < model->header->tables.outputs.count; ++other) {
        const uint32_t theirs = model->outputs[other].count, own = model->outputs[output].count;
        rank += theirs > own || (theirs == own && other < output);
    }
    return rank;
}

static accelc_result anchor_based(accelc_model *model, accelc_candidates *found) {
    const uint32_t outputs = model->header->tables.outputs.count;
    const uint32_t each = model->header->tables.anchors.count / 2 / outputs;
    for (uint32_t output = 0; output < outputs; ++output) {
        const accelc_value *value = &model->outputs[output];
        if (value->rank == 3 && value->shape[1] > value->shape[2] && value->shape[2] > BOX_FIELDS + 1)
            return decoded_rows(model, found, output, 1);
    }
    if (!each) return unsuited(model);
    for (uint32_t rank = 0; rank < outputs; ++rank)
        for (uint32_t output = 0; output < outputs; ++output)
            if (fineness_rank(model, output) == rank)
                RETURN_IF_FAILED(head(model, found, output, model->anchors + 2 * each * rank, each));
    return ACCELC_OK;
}

accelc_result accelc_find_candidates(accelc_model *model, accelc_candidates *found) {
    RETURN_IF_FAILED(accelc_refuse(model, model->header->decoder_refusal));
    if (!model->header->tables.outputs.count) return unsuited(model);
    switch (model->header->decoder) {
        case ACCELC_DECODER_YOLO:
        case ACCELC_DECODER_YOLOV5:
            return anchor_based(model, found);
        case ACCELC_DECODER_YOLOX:
            return yolox(model, found);
        case ACCELC_DECODER_ULTRALYTICS:
            return decoded_rows(model, found, 0, 0);
        default:
            return accelc_fail(model, ACCELC_UNSUPPORTED, "this build gives classes: call accelc_classify");
    }
}

accelc_result accelc_classify(accelc_model *model, uint32_t *class_index, float *score) {
    const uint32_t output = model->header->class_output;
    RETURN_IF_FAILED(accelc_refuse(model, model->header->decoder_refusal));
    if (model->header->decoder != ACCELC_DECODER_CLASSES)
        return accelc_fail(model, ACCELC_UNSUPPORTED, "this build gives boxes: call accelc_detect");
    const float *scores = accelc_output(model, output);
    if (!scores || !model->outputs[output].count) return unsuited(model);
    const uint32_t count = model->outputs[output].count;
    uint32_t best = 0;
    double sum = 0, least = 0, powers = 0;
    for (uint32_t index = 0; index < count; ++index) {
        if (scores[index] > scores[best]) best = index;
        least = fmin(least, scores[index]);
        sum += scores[index];
    }
    for (uint32_t index = 0; index < count; ++index) powers += exp((double)scores[index] - scores[best]);
    /* Scores that are not yet probabilities go through a softmax. */
    *score = least >= 0 && fabs(sum - 1) < 0.01 ? scores[best] : (float)(1 / powers);
    *class_index = best;
    return ACCELC_OK;
}
