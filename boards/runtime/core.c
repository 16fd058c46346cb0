/* The core's registers, and its buffer in DDR. */
#include <inttypes.h>

#include "internal.h"

/* Beyond the watchdog's time, which ends any frame unless DDR never answers. */
#define GRACE_MICROSECONDS 1000000u
#define CACHE_LINE_BYTES 32u
#define STATUS_FIELD(status, name) (((status) & ACCELC_STATUS_##name) >> ACCELC_STATUS_##name##_SHIFT)

uint32_t accelc_read_register(const accelc_model *model, uint32_t offset) {
    return model->platform.read_register(model->platform.context, offset);
}

void accelc_write_register(const accelc_model *model, uint32_t offset, uint32_t value) {
    model->platform.write_register(model->platform.context, offset, value);
}

accelc_result accelc_check_identity(accelc_model *model) {
    const uint32_t found = accelc_read_register(model, ACCELC_REGISTER_ID);
    if (found == model->header->core_id) return ACCELC_OK;
    return accelc_fail(model, ACCELC_WRONG_CORE,
                       "the core's ID is 0x%08" PRIx32 ", and this build is for 0x%08" PRIx32 ": compile with the "
                       "architecture and the accelc of the bitstream, or make a bitstream from this build",
                       found, model->header->core_id);
}

accelc_result accelc_allocate(accelc_model *model) {
    /* Whole pages, so that no cache line is shared with anything else. */
    const uint32_t bytes = model->header->memory_bytes + ACCELC_PAGE_BYTES;
    uint32_t address = 0;
    model->allocation = model->platform.allocate(model->platform.context, bytes, &address);
    if (!model->allocation)
        return accelc_fail(model, ACCELC_NO_MEMORY,
                           "there are not %" PRIu32 " KiB of contiguous memory: raise _HEAP_SIZE in lscript.ld on "
                           "bare metal, or the size of the u-dma-buf on Linux", bytes / 1024);
    const uint32_t skipped = (0u - address) % ACCELC_PAGE_BYTES;
    model->memory = (uint8_t *)model->allocation + skipped;
    model->physical_address = address + skipped;
    /* A dirty line could otherwise be evicted later, over what the core has written. */
    return accelc_flush(model, 0, model->header->memory_bytes);
}

accelc_result accelc_flush(accelc_model *model, uint32_t offset, uint32_t bytes) {
    if (!bytes || !model->platform.flush(model->platform.context, model->memory + offset, bytes)) return ACCELC_OK;
    return accelc_fail(model, ACCELC_FAULT, "the system did not flush its cache: check its permissions");
}

/* In whole lines, since AMD's BSP before 8.1 can miss the last line of a range. The neighbours lose nothing: every
 * write to the buffer is flushed before the core starts. */
accelc_result accelc_invalidate(accelc_model *model, uint32_t offset, uint32_t bytes) {
    const uint32_t start = offset & ~(CACHE_LINE_BYTES - 1);
    const uint32_t end = (offset + bytes + CACHE_LINE_BYTES - 1) & ~(CACHE_LINE_BYTES - 1);
    if (!model->platform.invalidate(model->platform.context, model->memory + start, end - start)) return ACCELC_OK;
    return accelc_fail(model, ACCELC_FAULT, "the system did not invalidate its cache: check its permissions");
}

static accelc_result wait_until_done(accelc_model *model, uint32_t cycle_limit, uint32_t *status) {
    const uint64_t limit = cycle_limit / model->header->clock_mhz + (uint64_t)GRACE_MICROSECONDS;
    uint64_t waited = 0;
    while (!((*status = accelc_read_register(model, ACCELC_REGISTER_STATUS)) & ACCELC_STATUS_DONE)) {
        if (waited > limit) {
            accelc_write_register(model, ACCELC_REGISTER_CYCLE_LIMIT, 0);
            return accelc_fail(model, ACCELC_TIMEOUT,
                               "the core did not finish in %lu ms, nor did its watchdog end the frame: DDR does not "
                               "answer it. Restart the board, and run the self-test", (unsigned long)(limit / 1000));
        }
        const uint32_t microseconds = model->platform.wait(model->platform.context);
        waited += microseconds ? microseconds : 1;
    }
    return ACCELC_OK;
}

/* Adds to the model's counts. */
accelc_result accelc_run_region(accelc_model *model, const accelc_region *region) {
    static const char *const faults[] = ACCELC_FAULT_NAMES, *const units[] = ACCELC_UNIT_NAMES;
    uint32_t status = accelc_read_register(model, ACCELC_REGISTER_STATUS);
    if (status & ACCELC_STATUS_BUSY)
        return accelc_fail(model, ACCELC_TIMEOUT,
                           "the core is still busy with an earlier frame: load the bitstream again");
    accelc_write_register(model, ACCELC_REGISTER_BASE, model->physical_address + region->offset);
    accelc_write_register(model, ACCELC_REGISTER_SIZE, region->bytes);
    accelc_write_register(model, ACCELC_REGISTER_CYCLE_LIMIT, region->cycle_limit);
    accelc_write_register(model, ACCELC_REGISTER_INTERRUPT_ENABLE, 1);
    accelc_write_register(model, ACCELC_REGISTER_CONTROL, ACCELC_CONTROL_START);
    RETURN_IF_FAILED(wait_until_done(model, region->cycle_limit, &status));
    accelc_write_register(model, ACCELC_REGISTER_CONTROL, ACCELC_CONTROL_ACKNOWLEDGE);

    const uint32_t cycles = accelc_read_register(model, ACCELC_REGISTER_CYCLES);
    const uint32_t fault = STATUS_FIELD(status, FAULT), unit = STATUS_FIELD(status, FAULTY_UNIT);
    model->cycles += cycles;
    model->saturations += accelc_read_register(model, ACCELC_REGISTER_SATURATIONS);
    if (fault == ACCELC_FAULT_NONE) return ACCELC_OK;
    return accelc_fail(model, fault == ACCELC_FAULT_TIMEOUT ? ACCELC_TIMEOUT : ACCELC_FAULT,
                       "the core stopped with fault %s in unit %s after %" PRIu32 " cycles",
                       fault < LENGTH(faults) ? faults[fault] : "UNKNOWN",
                       unit < LENGTH(units) ? units[unit] : "UNKNOWN", cycles);
}
