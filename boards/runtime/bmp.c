/* BMP files whose pixels can be read where they lie. */
#include "internal.h"

/* Offsets in the file. */
enum { PIXELS = 10, INFO = 14, WIDTH = 18, HEIGHT = 22, BITS = 28, COMPRESSION = 30, MASKS = 54 };
enum { PLAIN = 0, BIT_FIELDS = 3, SHORTEST_INFO = 40, PALETTE_BYTES = 4 * 256 };

static uint32_t word_at(const uint8_t *file, size_t offset) {
    const uint8_t *bytes = file + offset;
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static int has_grey_palette(const uint8_t *file, size_t bytes) {
    const uint64_t start = (uint64_t)INFO + word_at(file, INFO);
    if (start + PALETTE_BYTES > bytes) return 0;
    for (uint32_t level = 0; level < 256; ++level)
        if ((word_at(file, (size_t)start + 4 * level) & 0xFFFFFF) != level * 0x010101) return 0;
    return 1;
}

static int has_bgr_masks(const uint8_t *file, size_t bytes) {
    return bytes >= MASKS + 12 && word_at(file, MASKS) == 0xFF0000 && word_at(file, MASKS + 4) == 0xFF00 &&
           word_at(file, MASKS + 8) == 0xFF;
}

accelc_result accelc_read_bmp(accelc_model *model, const uint8_t *file, size_t bytes, accelc_pixels *picture) {
    if (bytes < MASKS || file[0] != 'B' || file[1] != 'M' || word_at(file, INFO) < SHORTEST_INFO)
        return accelc_fail(model, ACCELC_BAD_INPUT, "the picture is no BMP file: save it as one, of 24 bits");
    const uint32_t bits = word_at(file, BITS) & 0xFFFF, compression = word_at(file, COMPRESSION);
    const int readable = compression == PLAIN
                             ? bits == 24 || bits == 32 || (bits == 8 && has_grey_palette(file, bytes))
                             : compression == BIT_FIELDS && bits == 32 && has_bgr_masks(file, bytes);
    if (!readable)
        return accelc_fail(model, ACCELC_BAD_INPUT, "the picture is compressed or has a palette: save it in 24 bits");

    /* A negative height says that the top row comes first. */
    const uint32_t width = word_at(file, WIDTH), signed_height = word_at(file, HEIGHT), start = word_at(file, PIXELS);
    const int top_first = signed_height > INT32_MAX;
    const uint32_t height = top_first ? 0u - signed_height : signed_height;
    const uint64_t row_bytes = ((uint64_t)width * bits + 31) / 32 * 4;
    if (!width || !height || start > bytes || (bytes - start) / height < row_bytes)
        return accelc_fail(model, ACCELC_BAD_INPUT, "the picture is cut short or corrupt: copy it again");
    picture->pixels = file + start + (top_first ? 0 : (size_t)row_bytes * (height - 1));
    picture->width = width;
    picture->height = height;
    picture->row_bytes = top_first ? (ptrdiff_t)row_bytes : -(ptrdiff_t)row_bytes;
    picture->pixel_bytes = (ptrdiff_t)(bits / 8);
    picture->color = bits == 8 ? ACCELC_COLOR_GREY : ACCELC_COLOR_BGR;
    return ACCELC_OK;
}
