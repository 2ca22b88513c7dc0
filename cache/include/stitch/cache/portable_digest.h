#pragma once

#include <stitch/graph/value.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stitch::detail {

/// A digest that is the same in any process and on any machine. Each item counts with its length,
/// so different lists give different digests.
class PortableDigest {
 public:
  void add(std::uint64_t word);
  void add(std::string_view text);
  /// To about ten digits, since the last ones of a computed number may depend on the machine.
  void add(std::span<const double> numbers);
  /// How `results` are computed. Placeholders, variables and users' ops count by their names.
  void add_graph(const std::vector<Value>& results);

  /// 32 hexadecimal digits.
  [[nodiscard]] std::string text() const;

 private:
  std::string bytes_;
};

}  // namespace stitch::detail
