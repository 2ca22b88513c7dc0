#include "executor/src/routine/outline.h"

#include <fmt/format.h>

#include <utility>

#include "graph/src/primitive.h"

namespace stitch::detail::routine {

Outline::Section::Section(Outline& outline, std::string_view title) : outline_(outline) {
  outline.end_line();
  hidden_from_ = title.empty() ? outline.text_.size() : std::string::npos;
  outline.text_ += fmt::format("{:{}}{}:\n", "", outline.indent_, title);
  outline.indent_ += 2;
}

Outline::Section::~Section() {
  outline_.end_line();
  outline_.indent_ -= 2;
  if (hidden_from_ != std::string::npos) outline_.text_.resize(hidden_from_);
}

void Outline::add(std::string_view way, std::span<const Node* const> nodes) {
  if (way != way_) end_line();
  way_ = way;
  for (const Node* node : nodes) ++counts_[node->op->name];
}

void Outline::end_line() {
  if (counts_.empty()) return;
  text_.append(indent_, ' ').append(way_);
  const char* separator = ": ";
  for (const auto& [name, count] : counts_)
    text_.append(std::exchange(separator, ", "))
        .append(std::to_string(count))
        .append(" ")
        .append(name);
  text_ += '\n';
  counts_.clear();
}

}  // namespace stitch::detail::routine
