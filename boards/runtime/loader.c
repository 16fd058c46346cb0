/* Reads a build's files, and trusts none of them. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define CRC_POLYNOMIAL 0xEDB88320u
#define LARGEST_IMAGE (1 << 30)

accelc_result accelc_fail(accelc_model *model, accelc_result result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(model->message, sizeof model->message, format, arguments);
    va_end(arguments);
    return result;
}

accelc_result accelc_out_of_heap(accelc_model *model, uint64_t bytes) {
    return accelc_fail(model, ACCELC_NO_MEMORY,
                       "the heap has no room for %lu KiB more: on bare metal, raise _HEAP_SIZE in lscript.ld",
                       (unsigned long)(bytes / 1024 + 1));
}

const char *accelc_text(const accelc_model *model, uint32_t offset) {
    return offset < model->header->tables.text.count ? model->text + offset : "";
}

const char *accelc_class_name(const accelc_model *model, uint32_t class_index) {
    if (class_index >= model->header->tables.class_names.count) return NULL;
    return accelc_text(model, model->class_names[class_index]);
}

accelc_result accelc_refuse(accelc_model *model, uint32_t text) {
    const char *reason = accelc_text(model, text);
    return *reason ? accelc_fail(model, ACCELC_UNSUPPORTED, "%s", reason) : ACCELC_OK;
}

static uint32_t crc32(const uint8_t *bytes, uint32_t count) {
    uint32_t table[256], crc = 0xFFFFFFFFu;
    for (uint32_t entry = 0; entry < 256; ++entry) {
        table[entry] = entry;
        for (int bit = 0; bit < 8; ++bit) table[entry] = table[entry] >> 1 ^ (table[entry] & 1) * CRC_POLYNOMIAL;
    }
    while (count--) crc = crc >> 8 ^ table[(crc ^ *bytes++) & 0xFF];
    return ~crc;
}

static accelc_result damaged(accelc_model *model, const char *name, const char *problem) {
    return accelc_fail(model, ACCELC_DAMAGED, "%s %s: copy it from the build again", name, problem);
}

static accelc_result read_file(accelc_model *model, const char *folder, const char *name, void *to,
                               uint32_t capacity, int64_t *size) {
    char path[ACCELC_PATH_BYTES];
    const int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    const int fits = length >= 0 && length < ACCELC_PATH_BYTES;
    *size = fits ? model->platform.read_file(model->platform.context, path, to, capacity) : -1;
    if (*size >= 0) return ACCELC_OK;
    return accelc_fail(model, ACCELC_NO_FILE, "cannot read %s in %s: copy it from the build", name, folder);
}

static accelc_result check(accelc_model *model, const char *name, int64_t size, uint32_t bytes,
                           const uint8_t *content, uint32_t checked_from, uint32_t checksum) {
    if (size != bytes) return damaged(model, name, size < bytes ? "is cut short" : "is too long");
    if (crc32(content + checked_from, bytes - checked_from) != checksum)
        return damaged(model, name, "fails its checksum");
    return ACCELC_OK;
}

accelc_result accelc_read_checked(accelc_model *model, const char *folder, const accelc_file *file, void *to) {
    const char *name = accelc_text(model, file->name);
    int64_t size;
    RETURN_IF_FAILED(read_file(model, folder, name, to, file->bytes, &size));
    return check(model, name, size, file->bytes, to, 0, file->checksum);
}

static const void *find_table(const accelc_header *header, accelc_span span, size_t record_bytes) {
    const int inside = span.first + (uint64_t)span.count * record_bytes <= header->bytes;
    return inside && span.first % sizeof(uint32_t) == 0 ? (const uint8_t *)header + span.first : NULL;
}

accelc_result accelc_load_image(accelc_model *model, const accelc_platform *platform, const char *folder) {
    const char *name = ACCELC_IMAGE_FILE;
    int64_t size, size_read;
    memset(model, 0, sizeof *model);
    model->platform = *platform;
    RETURN_IF_FAILED(read_file(model, folder, name, NULL, 0, &size));
    if (size < (int64_t)sizeof(accelc_header)) return damaged(model, name, "is cut short");
    if (size > LARGEST_IMAGE) return damaged(model, name, "is too long");
    const accelc_header *header = model->header = malloc((size_t)size);
    if (!header) return accelc_out_of_heap(model, (uint64_t)size);
    RETURN_IF_FAILED(read_file(model, folder, name, model->header, (uint32_t)size, &size_read));
    if (size_read != size) return damaged(model, name, "changed while it was read");
    if (header->magic != ACCELC_MAGIC) return damaged(model, name, "is another kind of file");
    if (header->version != ACCELC_FORMAT_VERSION)
        return accelc_fail(model, ACCELC_UNSUPPORTED,
                           "%s has format version %" PRIu32 ", and this runtime reads version %d: use the runtime "
                           "of the same build", name, header->version, ACCELC_FORMAT_VERSION);
    RETURN_IF_FAILED(
        check(model, name, size, header->bytes, (const uint8_t *)header, ACCELC_CHECKED_FROM, header->checksum));

#define FIND_TABLE(table, type)                                           \
    model->table = find_table(header, header->tables.table, sizeof(type)); \
    if (!model->table) return damaged(model, name, "has its " #table " outside the file");
    ACCELC_TABLES(FIND_TABLE)
    const char *invalid = accelc_invalid_table(model);
    if (invalid) return accelc_fail(model, ACCELC_DAMAGED, "%s has impossible %s: compile again", name, invalid);
    return ACCELC_OK;
}

accelc_result accelc_load_programs(accelc_model *model, const char *folder) {
    for (uint32_t index = 0; index < model->header->tables.programs.count; ++index) {
        const accelc_file *files[] = {&model->programs[index].instructions, &model->programs[index].weights};
        for (size_t place = 0; place < LENGTH(files); ++place) {
            RETURN_IF_FAILED(accelc_read_checked(model, folder, files[place], model->memory + files[place]->offset));
            RETURN_IF_FAILED(accelc_flush(model, files[place]->offset, files[place]->bytes));
        }
    }
    return ACCELC_OK;
}

static accelc_result make_arena(accelc_model *model) {
    const accelc_header *header = model->header;
    model->arena = calloc(header->arena_floats, sizeof(float));
    if (!model->arena) return accelc_out_of_heap(model, header->arena_floats * sizeof(float));
    for (uint32_t index = 0; index < header->tables.constants.count; ++index) {
        const accelc_constant *constant = &model->constants[index];
        memcpy(model->arena + constant->offset, model->floats + constant->floats.first,
               constant->floats.count * sizeof(float));
    }
    return ACCELC_OK;
}

accelc_result accelc_open(accelc_model *model, const accelc_platform *platform, const char *folder) {
    RETURN_IF_FAILED(accelc_load_image(model, platform, folder));
    RETURN_IF_FAILED(accelc_refuse(model, model->header->refusal));
    RETURN_IF_FAILED(accelc_check_identity(model));
    RETURN_IF_FAILED(accelc_allocate(model));
    RETURN_IF_FAILED(accelc_load_programs(model, folder));
    return make_arena(model);
}

void accelc_close(accelc_model *model) {
    /* A core that is stuck might yet write to the buffer, so then nobody else may get it. */
    if (model->allocation && !(accelc_read_register(model, ACCELC_REGISTER_STATUS) & ACCELC_STATUS_BUSY))
        model->platform.release(model->platform.context, model->allocation);
    free(model->arena);
    free(model->header);
    model->allocation = model->memory = NULL;
    model->arena = NULL;
    model->header = NULL;
}
