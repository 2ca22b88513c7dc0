#include <fmt/core.h>
#include <stitch/fit/npy.h>
#include <stitch/graph/error.h>

#include <cstring>

#include "fit/src/data/npy_header.h"
#include "support/files/output_file.h"
#include "support/host/float_mode.h"
#include "support/text/text.h"

namespace stitch::fit {
namespace {

using detail::FileBytes;
using detail::NpyHeader;

constexpr std::size_t kElementsPerRelease = std::size_t{1} << 20U;

// Where the element that is `index`th in row-major order lies in the file.
const char* element_at(const NpyHeader& header, std::size_t index) {
  if (!header.is_fortran_order) return header.data + index * header.element_size;
  std::size_t position = 0;
  for (std::size_t axis = header.shape.size(); axis-- > 0;) {
    const auto size = static_cast<std::size_t>(header.shape[axis]);
    position = position * size + index % size;
    index /= size;
  }
  return header.data + position * header.element_size;
}

template <class T, class Read>
Array converted(const FileBytes& file, const NpyHeader& header, Read read) {
  Array array = Array::uninitialized(Shape(header.shape), dtype_of<T>());
  const std::span<T> values = array.mutable_values<T>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<T>(read(element_at(header, i)));
    if ((i + 1) % kElementsPerRelease != 0 || header.is_fortran_order) continue;
    file.release({element_at(header, i + 1 - kElementsPerRelease), element_at(header, i)});
  }
  file.check_unchanged();
  return array;
}

std::string_view type_code(DType dtype) {
  if (is_floating(dtype)) return dtype == DType::kFloat64 ? "<f8" : "<f4";
  return dtype == DType::kInt64 ? "<i8" : "|b1";
}

Array read_array(const FileBytes& file) {
  const NpyHeader header = detail::read_npy_header(file);
  if (header.is_structured) file.fail("the array has named fields, but plain numbers are needed");
  const detail::NpyField& field = header.fields[0];
  if (!field.is_number()) {
    file.fail("the type " + detail::excerpt(field.type) + " is not a real number of up to 64 bits");
  }

  const auto number = [&](const char* element) { return field.number(element); };
  if (field.kind == 'b') return converted<bool>(file, header, number);
  if (field.is_native_double()) {
    return converted<double>(file, header, [](const char* element) {
      double value = 0;
      std::memcpy(&value, element, sizeof value);
      return value;
    });
  }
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

Array read_npy(const std::filesystem::path& path) {
  const support::StandardFloatMode float_mode;
  return detail::within_memory(path, [&] { return read_array(FileBytes(path)); });
}

void write_npy(const std::filesystem::path& path, const Array& array) {
  const support::StandardFloatMode float_mode;
  std::string sizes;
  for (int axis = 0; axis < array.shape().rank(); ++axis) {
    sizes += fmt::format("{},", array.shape()[axis]);
  }
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}",
                                   type_code(array.dtype()), sizes);
  // The magic, version and length take 10 bytes, and the data start at a multiple of 64.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');

  std::string bytes(detail::kNpyMagic);
  bytes +=
      {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  const std::string_view elements(static_cast<const char*>(array.data()), array.byte_count());
  support::write_file<FileError>(path, {bytes, header, elements});
}

}  // namespace stitch::fit
