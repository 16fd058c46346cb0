/* Between the decoders and NMS. */
#ifndef ACCELC_CANDIDATES_H
#define ACCELC_CANDIDATES_H

#include "internal.h"

typedef struct {
    /* Centre x, centre y, width and height, in the input's pixels. */
    float box[4];
    float score;
    uint32_t class_index;
    /* Of finding, which breaks ties. */
    uint32_t order;
} accelc_candidate;

typedef struct {
    float confidence;
    accelc_candidate *items;
    uint32_t count, capacity;
} accelc_candidates;

/* Adds each box and class whose score is above the confidence. The caller frees `items`. */
accelc_result accelc_find_candidates(accelc_model *model, accelc_candidates *found);

#endif
