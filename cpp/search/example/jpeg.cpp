#include "jpeg.h"

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <cstring>

#include <jerror.h>
#include <jpeglib.h>

namespace {

struct Decoder {
    jpeg_decompress_struct info{};
    jpeg_error_mgr errors{};
    std::jmp_buf escape;
    std::vector<std::uint8_t> row;
};

int orientation_in(const jpeg_marker_struct* marker) {
    while (marker && (marker->data_length < 14 || std::memcmp(marker->data, "Exif\0", 6))) marker = marker->next;
    if (!marker) return 1;
    const std::uint8_t* tiff = marker->data + 6;
    const auto number = [&](std::size_t at, std::size_t size) {
        std::size_t value = 0;
        for (std::size_t i = 0; i < size && at + size <= marker->data_length - 6; ++i) {
            value = value << 8 | tiff[at + (tiff[0] == 'M' ? i : size - 1 - i)];
        }
        return value;
    };
    for (std::size_t entry = number(4, 4) + 2, left = number(entry - 2, 2); left > 0; --left, entry += 12) {
        if (number(entry, 2) == 0x112) return number(entry + 8, 2) <= 8 ? int(number(entry + 8, 2)) : 1;
    }
    return 1;
}

// It owns nothing, since libjpeg leaves it by longjmp.
void decode(Decoder& decoder, std::FILE* file, int side, Picture& picture) {
    jpeg_decompress_struct& info = decoder.info;
    jpeg_create_decompress(&info);
    jpeg_stdio_src(&info, file);
    jpeg_save_markers(&info, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&info, TRUE);
    while (side && info.scale_denom < 8 && std::min(info.image_width, info.image_height) / side >= 2 * info.scale_denom) {
        info.scale_denom *= 2;
    }
    // A progressive file is held whole, however small it comes out.
    const double shrink = info.progressive_mode ? 1 : info.scale_denom * info.scale_denom;
    if (1e-6 * info.image_width * info.image_height / shrink > 80) ERREXIT1(&info, JERR_IMAGE_TOO_BIG, 8944);
    info.out_color_space = info.num_components == 4 ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&info);

    const int turn = orientation_in(info.marker_list), width = info.output_width, height = info.output_height;
    const bool flips_x = turn == 2 || turn == 3 || turn >= 7, flips_y = turn == 3 || turn == 4 || turn == 6 || turn == 7;
    picture.width = turn > 4 ? height : width, picture.height = turn > 4 ? width : height;
    picture.rgb.resize(3 * std::size_t(width) * height);
    decoder.row.resize(std::size_t(info.output_components) * width);
    for (int y = 0; y < height; ++y) {
        std::uint8_t* from = decoder.row.data();
        jpeg_read_scanlines(&info, &from, 1);
        for (int x = 0; x < width; ++x, from += info.output_components) {
            const std::size_t column = flips_x ? width - 1 - x : x, line = flips_y ? height - 1 - y : y;
            std::uint8_t* to = &picture.rgb[3 * (turn > 4 ? column * height + line : line * width + column)];
            // CMYK is stored inverted, as Adobe writes it.
            for (int c = 0; c < 3; ++c) to[c] = info.output_components == 4 ? (from[c] * from[3] + 127) / 255 : from[c];
        }
    }
}

}  // namespace

Picture read_jpeg(const std::string& path, int side) {
    Picture picture;
    std::FILE* file = std::fopen(path.c_str(), "rb");
    if (!file) return {{}, 0, 0, "it cannot be read"};
    Decoder decoder;
    decoder.info.err = jpeg_std_error(&decoder.errors);
    decoder.info.client_data = &decoder;
    decoder.errors.error_exit = [](j_common_ptr info) { std::longjmp(static_cast<Decoder*>(info->client_data)->escape, 1); };
    decoder.errors.emit_message = [](j_common_ptr info, int) {
        if (info->err->msg_code == JWRN_JPEG_EOF) info->err->error_exit(info);  // it would go on in grey
    };
    if (!setjmp(decoder.escape)) {
        decode(decoder, file, side, picture);
    } else {
        char message[JMSG_LENGTH_MAX];
        decoder.errors.format_message(reinterpret_cast<j_common_ptr>(&decoder.info), message);
        picture.error = message;
    }
    jpeg_destroy_decompress(&decoder.info);
    std::fclose(file);
    return picture;
}
