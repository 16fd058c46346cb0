/* The model's CPU operators, which `accelc compile` has turned into steps over strided views of the arena. */
#include <math.h>

#include "internal.h"

#define INNER (ACCELC_STEP_RANK - 1)

/* The innermost axis of a view. */
typedef struct {
    float *start;
    ptrdiff_t stride;
} line;

#define AT(line, index) (line).start[(ptrdiff_t)(index) * (line).stride]

static line line_at(float *arena, const accelc_view *view, const uint32_t *position) {
    int64_t offset = view->offset;
    for (int axis = 0; axis < INNER; ++axis) offset += (int64_t)view->strides[axis] * position[axis];
    return (line){arena + offset, view->strides[INNER]};
}

static float dot(line first, line second, uint32_t count) {
    double sum = 0;
    for (uint32_t index = 0; index < count; ++index) sum += (double)AT(first, index) * AT(second, index);
    return (float)sum;
}

/* As in NumPy, the first NaN wins. */
static uint32_t place_of_greatest(line values, uint32_t count) {
    uint32_t best = 0;
    for (uint32_t index = 1; index < count && !isnan(AT(values, best)); ++index)
        if (!(AT(values, index) <= AT(values, best))) best = index;
    return best;
}

#define FOR_EACH(name, result)                                \
    case ACCELC_OPERATION_##name:                             \
        for (uint32_t index = 0; index < count; ++index) {    \
            const float a = AT(first, index), b = AT(second, index); \
            (void)b;                                          \
            AT(target, index) = (result);                     \
        }                                                     \
        break

static void run_line(uint32_t operation, line target, line first, line second, uint32_t count) {
    switch (operation) {
        FOR_EACH(COPY, a);
        FOR_EACH(ADD, a + b);
        FOR_EACH(SUBTRACT, a - b);
        FOR_EACH(MULTIPLY, a * b);
        FOR_EACH(DIVIDE, a / b);
        FOR_EACH(POWER, powf(a, b));
        FOR_EACH(MAXIMUM, a > b || isnan(a) ? a : b);
        FOR_EACH(MINIMUM, a < b || isnan(a) ? a : b);
        FOR_EACH(EXP, expf(a));
        FOR_EACH(LOG, logf(a));
        FOR_EACH(SQRT, sqrtf(a));
        FOR_EACH(SIGMOID, 1 / (1 + expf(-a)));
        FOR_EACH(TANH, tanhf(a));
        FOR_EACH(FLOOR, floorf(a));
        FOR_EACH(SIN, sinf(a));
        FOR_EACH(COS, cosf(a));
        case ACCELC_OPERATION_DOT:
            *target.start = dot(first, second, count);
            break;
        case ACCELC_OPERATION_GREATEST:
            *target.start = AT(first, place_of_greatest(first, count));
            break;
        case ACCELC_OPERATION_PLACE_OF_GREATEST:
            *target.start = (float)place_of_greatest(first, count);
            break;
    }
}

/* Returns 0 after the last position. */
static int advance(uint32_t *position, const uint32_t *sizes) {
    for (int axis = INNER - 1; axis >= 0; --axis) {
        if (++position[axis] < sizes[axis]) return 1;
        position[axis] = 0;
    }
    return 0;
}

void accelc_run_steps(accelc_model *model, accelc_span steps) {
    for (uint32_t index = 0; index < steps.count; ++index) {
        const accelc_step *step = &model->steps[steps.first + index];
        uint32_t position[INNER] = {0};
        do {
            run_line(step->operation, line_at(model->arena, &step->target, position),
                     line_at(model->arena, &step->first, position), line_at(model->arena, &step->second, position),
                     step->sizes[INNER]);
        } while (advance(position, step->sizes));
    }
}
