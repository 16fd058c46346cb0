/* Non-maximum suppression within each class, and the way back to the picture's pixels. */
#include <math.h>
#include <stdlib.h>

#include "candidates.h"

static int better_first(const void *one, const void *other) {
    const accelc_candidate *first = one, *second = other;
    if (first->score != second->score) return first->score > second->score ? -1 : 1;
    return (first->order > second->order) - (first->order < second->order);
}

/* `side` is -1 for the left or top edge, and 1 for the other. */
static double edge(const accelc_candidate *of, int axis, int side) {
    return of->box[axis] + side * (double)of->box[2 + axis] / 2;
}

static double overlap(const accelc_candidate *first, const accelc_candidate *second) {
    double shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
        const double start = fmax(edge(first, axis, -1), edge(second, axis, -1));
        shared *= fmax(fmin(edge(first, axis, 1), edge(second, axis, 1)) - start, 0);
    }
    const double areas = (double)first->box[2] * first->box[3] + (double)second->box[2] * second->box[3];
    return shared / fmax(areas - shared, 1e-12);
}

static float in_picture(double position, uint32_t start, uint32_t size, uint32_t picture_size) {
    return (float)(size ? fmin(fmax((position - start) / size, 0), 1) * picture_size : position);
}

static accelc_box placed(const accelc_model *model, const accelc_candidate *found) {
    float x[2], y[2];
    for (int end = 0; end < 2; ++end) {
        x[end] = in_picture(edge(found, 0, 2 * end - 1), model->placement.left, model->placement.width,
                            model->placement.picture_width);
        y[end] = in_picture(edge(found, 1, 2 * end - 1), model->placement.top, model->placement.height,
                            model->placement.picture_height);
    }
    return (accelc_box){found->class_index, found->score, x[0], y[0], x[1], y[1]};
}

/* Moves those that stay to the front, and counts them. */
static uint32_t suppress(accelc_candidate *items, uint32_t count) {
    uint32_t kept = 0;
    for (uint32_t index = 0; index < count && index < ACCELC_MOST_CANDIDATES && kept < ACCELC_MOST_BOXES; ++index) {
        int stays = 1;
        for (uint32_t better = 0; stays && better < kept; ++better)
            stays = items[better].class_index != items[index].class_index ||
                    overlap(&items[better], &items[index]) <= ACCELC_NMS_OVERLAP;
        if (stays) items[kept++] = items[index];
    }
    return kept;
}

accelc_result accelc_detect(accelc_model *model, float confidence, accelc_box boxes[ACCELC_MOST_BOXES],
                            uint32_t *count) {
    accelc_candidates found = {confidence, NULL, 0, 0};
    const accelc_result result = accelc_find_candidates(model, &found);
    *count = 0;
    if (result == ACCELC_OK && found.count) {
        qsort(found.items, found.count, sizeof *found.items, better_first);
        *count = suppress(found.items, found.count);
        for (uint32_t index = 0; index < *count; ++index) boxes[index] = placed(model, &found.items[index]);
    }
    free(found.items);
    return result;
}
