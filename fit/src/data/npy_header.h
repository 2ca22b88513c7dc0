#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files/file_bytes.h"

namespace stitch::fit::detail {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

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
  /// The field's bytes as an unsigned integer of this machine.
  [[nodiscard]] std::uint64_t bits(const char* element) const;
  [[nodiscard]] std::int64_t integer(const char* element) const;
  [[nodiscard]] double number(const char* element) const;
};

struct NpyHeader {
  std::vector<NpyField> fields;
  bool is_structured = false;
  bool is_fortran_order = false;
  std::vector<std::int64_t> shape;
  std::size_t element_size = 0;
  /// Points into the file, which is checked to hold exactly the elements of `shape`.
  const char* data = nullptr;
};

/// Throws FileError.
NpyHeader read_npy_header(const FileBytes& file);

}  // namespace stitch::fit::detail
