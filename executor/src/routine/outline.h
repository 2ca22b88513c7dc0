#pragma once

#include <map>
#include <string>

#include "graph/src/node.h"

namespace stitch::detail::routine {

/// What a routine does, for a printed plan.
class Outline {
 public:
  /// Indents the lines that are added while it lives. Without a title they are left out.
  class Section {
   public:
    Section(Outline& outline, std::string_view title);
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;
    ~Section();

   private:
    Outline& outline_;
    std::size_t hidden_from_;
  };

  /// Neighbouring ops that are done in the same way share a line.
  void add(std::string_view way, std::span<const Node* const> nodes);
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void end_line();

  std::string text_;
  std::size_t indent_ = 0;
  std::string way_;
  std::map<std::string_view, int> counts_;
};

}  // namespace stitch::detail::routine
