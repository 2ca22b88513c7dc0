#include "cli/src/train/idx_file.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <bit>

namespace stitch::cli {
namespace {

class Reader {
 public:
  explicit Reader(const support::FileBytes& file)
      : file_(file), stream_(gzopen(file.name().c_str(), "rbe"), gzclose) {
    if (stream_ == nullptr) fail("cannot be read: " + std::generic_category().message(errno));
  }

  [[noreturn]] void fail(std::string_view reason) const { file_.fail(reason); }

  std::vector<unsigned char> up_to(std::size_t count) {
    std::vector<unsigned char> bytes(count);
    bytes.resize(gzfread(bytes.data(), 1, count, stream_.get()));
    int status = Z_OK;
    gzerror(stream_.get(), &status);
    if (status == Z_ERRNO) fail("cannot be read: " + std::generic_category().message(errno));
    if (status != Z_OK) fail("its gzip data are cut off or damaged");
    return bytes;
  }

  // The file's numbers are big-endian.
  template <class Stored, class Wide>
  Array numbers(const Shape& shape) {
    constexpr std::size_t kChunk = 1 << 18;
    constexpr std::size_t kBestCompression = 1032;
    const std::size_t most_bytes =
        file_.size() * (gzdirect(stream_.get()) != 0 ? 1 : kBestCompression);
    if (shape.element_count() * sizeof(Stored) > most_bytes) fail("it is cut off");
    Array array = Array::uninitialized(shape, dtype_of<Wide>());
    for (std::span<Wide> rest = array.mutable_values<Wide>(); !rest.empty();) {
      const std::span<Wide> chunk = rest.first(std::min(rest.size(), kChunk));
      rest = rest.subspan(chunk.size());
      const std::vector<unsigned char> bytes = up_to(chunk.size() * sizeof(Stored));
      if (bytes.size() < chunk.size() * sizeof(Stored)) fail("it is cut off");
      auto next = bytes.begin();
      for (Wide& value : chunk) {
        std::array<unsigned char, sizeof(Stored)> reversed{};
        std::reverse_copy(next, next + sizeof(Stored), reversed.begin());
        value = std::bit_cast<Stored>(reversed);
        next += sizeof(Stored);
      }
    }
    return array;
  }

 private:
  const support::FileBytes& file_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> stream_;
};

Shape read_shape(Reader& reader, int rank) {
  constexpr double kMostElements = 0x1p32;
  const Array header = reader.numbers<std::uint32_t, std::int64_t>({rank});
  double count = 1;
  for (const std::int64_t size : header.values<std::int64_t>()) count *= std::max<double>(size, 1);
  if (count > kMostElements)
    reader.fail(
        fmt::format("its header declares over {:.0f} numbers; if that is right, save them as .npy",
                    kMostElements));
  return Shape(header.values<std::int64_t>());
}

Array read_elements(Reader& reader, unsigned char type, const Shape& shape) {
  switch (type) {
    case 0x08:
      return reader.numbers<std::uint8_t, float>(shape);
    case 0x09:
      return reader.numbers<std::int8_t, float>(shape);
    case 0x0B:
      return reader.numbers<std::int16_t, float>(shape);
    case 0x0C:
      return reader.numbers<std::int32_t, double>(shape);
    case 0x0D:
      return reader.numbers<float, float>(shape);
    case 0x0E:
      return reader.numbers<double, double>(shape);
    default:
      reader.fail(fmt::format("IDX has no type {:#04x}", type));
  }
}

}  // namespace

Array read_idx(const support::FileBytes& file) {
  Reader reader(file);
  const std::vector<unsigned char> magic = reader.up_to(4);
  if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0 || magic[3] > Shape::kMaxRank) {
    reader.fail("it is neither a .npy nor an IDX file; give a table as `file`, with its columns");
  }
  Array array = read_elements(reader, magic[2], read_shape(reader, magic[3]));
  if (!reader.up_to(1).empty()) reader.fail("it holds more than its header says");
  return array;
}

}  // namespace stitch::cli
