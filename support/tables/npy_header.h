#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "support/files/file_bytes.h"

namespace stitch::support {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::size_t kMaxNpyAxes = 8;

/// A field of a structured array's elements, or the whole element of a plain array.
struct NpyField {
  std::string name;
  std::string type;  ///< As the file spells it, such as "<f8".
  char kind = 0;     ///< NumPy's letter: 'f', 'i', 'u', 'b' and so on.
  bool is_swapped = false;
  std::size_t size = 0;
  std::size_t offset = 0;

  [[nodiscard]] bool is_number() const;
  [[nodiscard]] bool is_native_double() const { return kind == 'f' && size == 8 && !is_swapped; }
  /// The field's bytes, which start at `place`, as an unsigned integer of this machine.
  [[nodiscard]] std::uint64_t bits(const char* place) const;
  [[nodiscard]] std::int64_t integer(const char* place) const;
  [[nodiscard]] double converted(const char* place) const;
  [[nodiscard]] double number(const char* place) const {
    if (!is_native_double()) return converted(place);
    double value = 0;
    std::memcpy(&value, place, sizeof value);
    return value;
  }
};

struct NpyHeader {
  std::vector<NpyField> fields;
  bool is_structured = false;
  bool is_fortran_order = false;
  std::vector<std::int64_t> shape;
  std::size_t element_size = 0;
  /// From here on, the file is checked to hold exactly the elements of `shape`.
  std::size_t data_start = 0;
};

/// Throws FileError.
NpyHeader read_npy_header(FileBytes& file);

}  // namespace stitch::support
