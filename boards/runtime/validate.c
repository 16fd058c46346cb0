/* A right checksum shows only that board.bin is as it was written. These checks let the rest of the runtime
 * index without any of its own, whoever wrote it. */
#include "internal.h"

#define MOST_MEMORY_BYTES (1u << 30)
#define MOST_FRACTION_BITS 120
#define WORD_BYTES (ACCELC_BLOCK * sizeof(int16_t))

static int within(uint64_t first, uint64_t count, uint64_t size) { return first + count <= size; }

static int span_within(accelc_span span, accelc_span table) { return within(span.first, span.count, table.count); }

static int in_region(const accelc_region *region, uint64_t offset, uint64_t bytes) {
    return offset >= region->offset && within(offset - region->offset, bytes, region->bytes);
}

static int valid_region(const accelc_header *header, const accelc_region *region) {
    return region->offset % ACCELC_PAGE_BYTES == 0 && within(region->offset, region->bytes, header->memory_bytes);
}

/* Saturates instead of overflowing. */
static uint64_t product(const uint32_t *factors, size_t count) {
    uint64_t result = 1;
    while (count--) {
        result *= *factors++;
        if (result > UINT32_MAX) result = UINT32_MAX;
    }
    return result;
}

typedef struct {
    int64_t low, high;
} range;

static range range_of(const int32_t *places, uint32_t count) {
    range found = {places[0], places[0]};
    for (uint32_t index = 1; index < count; ++index) {
        if (places[index] < found.low) found.low = places[index];
        if (places[index] > found.high) found.high = places[index];
    }
    return found;
}

static int valid_tensor(const accelc_model *model, const accelc_region *region, const accelc_tensor *tensor) {
    const accelc_header *header = model->header;
    const uint32_t sizes[] = {tensor->height, accelc_blocks(tensor), tensor->width, WORD_BYTES};
    const uint64_t bytes = product(sizes, LENGTH(sizes));
    if (!bytes || tensor->offset % WORD_BYTES || !in_region(region, tensor->offset, bytes) ||
        !within(tensor->stored, bytes, header->self_test.bytes) || tensor->stored % WORD_BYTES ||
        !within(tensor->channel, tensor->channels, header->tables.channels.count) ||
        !within(tensor->places, (uint64_t)tensor->height + tensor->width, header->tables.places.count))
        return 0;
    const int32_t *places = model->places + tensor->places;
    const range rows = range_of(places, tensor->height);
    for (uint32_t index = 0; index < tensor->channels; ++index) {
        const accelc_channel *channel = &model->channels[tensor->channel + index];
        if (channel->columns > tensor->width || channel->fraction_bits < -MOST_FRACTION_BITS ||
            channel->fraction_bits > MOST_FRACTION_BITS)
            return 0;
        if (!channel->columns) continue;
        const range columns = range_of(places + tensor->height, channel->columns);
        if (channel->place + rows.low + columns.low < 0 ||
            channel->place + rows.high + columns.high >= header->arena_floats)
            return 0;
    }
    return 1;
}

static int valid_program(const accelc_model *model, const accelc_program *program) {
    const accelc_directory *tables = &model->header->tables;
    const accelc_region *region = &program->region;
    const accelc_span spans[] = {program->inputs, program->outputs};
    if (!valid_region(model->header, region) || !span_within(program->steps, tables->steps) ||
        !in_region(region, program->instructions.offset, program->instructions.bytes) ||
        !in_region(region, program->weights.offset, program->weights.bytes))
        return 0;
    for (size_t place = 0; place < LENGTH(spans); ++place) {
        if (!span_within(spans[place], tables->tensors)) return 0;
        for (uint32_t index = 0; index < spans[place].count; ++index)
            if (!valid_tensor(model, region, &model->tensors[spans[place].first + index])) return 0;
    }
    return 1;
}

static int valid_view(const accelc_model *model, const uint32_t *sizes, const accelc_view *view) {
    range reach = {view->offset, view->offset};
    for (int axis = 0; axis < ACCELC_STEP_RANK; ++axis) {
        if (!sizes[axis] || sizes[axis] > ACCELC_MOST_ARENA_FLOATS) return 0;
        *(view->strides[axis] < 0 ? &reach.low : &reach.high) += (int64_t)view->strides[axis] * (sizes[axis] - 1);
    }
    return reach.low >= 0 && reach.high < model->header->arena_floats;
}

static int valid_step(const accelc_model *model, const accelc_step *step) {
    return step->operation < ACCELC_OPERATION_COUNT && valid_view(model, step->sizes, &step->target) &&
           valid_view(model, step->sizes, &step->first) && valid_view(model, step->sizes, &step->second);
}

static int valid_value(const accelc_model *model, const accelc_value *value) {
    return value->rank <= ACCELC_VALUE_RANK && product(value->shape, value->rank) == value->count &&
           within(value->offset, value->count, model->header->arena_floats);
}

static int valid_constant(const accelc_model *model, const accelc_constant *constant) {
    return span_within(constant->floats, model->header->tables.floats) &&
           within(constant->offset, constant->floats.count, model->header->arena_floats);
}

static int valid_picture(const accelc_model *model, const accelc_picture *picture) {
    const uint32_t sizes[] = {picture->channels, picture->height, picture->width};
    if (*accelc_text(model, picture->refusal)) return 1;
    return (picture->channels == 1 || picture->channels == 3) && model->inputs[0].count &&
           product(sizes, LENGTH(sizes)) == model->inputs[0].count;
}

static int valid_round_trip(const accelc_header *header, const accelc_round_trip *trip) {
    const uint64_t program_bytes = (uint64_t)header->tables.round_trip.count * sizeof(uint32_t);
    return valid_region(header, &trip->region) && program_bytes <= trip->region.bytes &&
           in_region(&trip->region, trip->source, trip->bytes) &&
           in_region(&trip->region, trip->destination, trip->bytes);
}

#define CHECK_EACH(table, is_valid)                                   \
    for (uint32_t index = 0; index < tables->table.count; ++index) \
        if (!is_valid(model, &model->table[index])) return #table

const char *accelc_invalid_table(const accelc_model *model) {
    const accelc_header *header = model->header;
    const accelc_directory *tables = &header->tables;
    if (!tables->text.count || model->text[tables->text.count - 1]) return "text";
    if (header->memory_bytes > MOST_MEMORY_BYTES || header->memory_bytes % ACCELC_PAGE_BYTES ||
        header->self_test.bytes > MOST_MEMORY_BYTES ||
        !header->arena_floats || header->arena_floats > ACCELC_MOST_ARENA_FLOATS || !header->clock_mhz ||
        !tables->inputs.count || !span_within(header->tail, tables->steps))
        return "sizes";
    if (!valid_round_trip(header, &header->round_trip)) return "round trip";
    CHECK_EACH(programs, valid_program);
    CHECK_EACH(steps, valid_step);
    CHECK_EACH(inputs, valid_value);
    CHECK_EACH(outputs, valid_value);
    CHECK_EACH(constants, valid_constant);
    return valid_picture(model, &header->picture) ? NULL : "picture";
}
