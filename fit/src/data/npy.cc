#include <fmt/core.h>
#include <stitch/fit/npy.h>
#include <stitch/graph/error.h>

#include "support/files/output_file.h"
#include "support/tables/npy_header.h"
#include "support/text/text.h"

namespace stitch::fit {
namespace {

using support::FileBytes;
using support::NpyHeader;

static_assert(support::kMaxNpyAxes == Shape::kMaxRank);

// The place in row-major order of the element that is `index`th in Fortran order.
std::size_t row_major_index(const NpyHeader& header, std::size_t index) {
  std::size_t position = 0;
  for (const std::size_t size : header.shape) {
    position = position * size + index % size;
    index /= size;
  }
  return position;
}

template <class T, class Read>
Array converted(FileBytes& file, const NpyHeader& header, Read read) {
  Array array = Array::uninitialized(Shape(header.shape), dtype_of<T>());
  const std::span<T> values = array.mutable_values<T>();
  if (header.fields[0].is_native_double() && !header.is_fortran_order) {
    file.copy(header.data_start, values.size_bytes(), values.data());
    return array;
  }
  const std::size_t size = header.element_size;
  // In Fortran order the first axis runs fastest, so only its wrapping round needs divisions.
  const std::size_t step =
      header.is_fortran_order && values.size() > 1 ? values.size() / header.shape[0] : 1;
  for (std::size_t i = 0, place = 0; i < values.size();) {
    const std::string_view piece = file.view(header.data_start + i * size, support::kPieceBytes);
    for (std::size_t at = 0; at < piece.size(); at += size, ++i, place += step) {
      if (place >= values.size()) place = row_major_index(header, i);
      values[place] = static_cast<T>(read(&piece[at]));
    }
  }
  return array;
}

std::string_view type_code(DType dtype) {
  if (is_floating(dtype)) return dtype == DType::kFloat64 ? "<f8" : "<f4";
  return dtype == DType::kInt64 ? "<i8" : "|b1";
}

Array read_array(FileBytes& file) {
  const NpyHeader header = support::read_npy_header(file);
  if (header.is_structured) file.fail("the array has named fields, but plain numbers are needed");
  const support::NpyField& field = header.fields[0];
  if (!field.is_number()) {
    file.fail("the type " + support::excerpt(field.type) +
              " is not a real number of up to 64 bits");
  }

  const auto number = [&](const char* element) { return field.number(element); };
  if (field.kind == 'b') return converted<bool>(file, header, number);
  if (field.kind == 'f') {
    return field.size == 8 ? converted<double>(file, header, number)
                           : converted<float>(file, header, number);
  }
  return converted<std::int64_t>(file, header, [&](const char* element) {
    const std::int64_t value = field.integer(element);
    if (field.kind == 'u' && value < 0) {
      file.fail(fmt::format("{} is too large for int64", field.bits(element)));
    }
    return value;
  });
}

}  // namespace

Array read_npy(const std::filesystem::path& path) { return support::read_file(path, read_array); }

void write_npy(const std::filesystem::path& path, const Array& array) {
  std::string sizes;
  for (int axis = 0; axis < array.shape().rank(); ++axis) {
    sizes += fmt::format("{},", array.shape()[axis]);
  }
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}",
                                   type_code(array.dtype()), sizes);
  // The magic, version and length take 10 bytes, and the data start at a multiple of 64.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');

  std::string bytes(support::kNpyMagic);
  bytes +=
      {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  const std::string_view elements(static_cast<const char*>(array.data()), array.byte_count());
  support::write_file<FileError>(path, {bytes, header, elements});
}

}  // namespace stitch::fit
