#include "ops/src/linear_algebra/subscripts.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>

#include "graph/src/build_context.h"

namespace stitch::detail {
namespace {

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kArrow = "->";
// Taken from the end, so that the axes of all operands line up as in broadcasting.
constexpr std::string_view kEllipsisLabels = "76543210";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// `term` with `count` labels in place of its ellipsis, if it has one.
std::string expanded(std::string_view text, std::string_view term, std::ptrdiff_t count) {
  std::string labels(term);
  const std::size_t place = labels.find(kEllipsis);
  if (place != std::string::npos) labels.erase(place, kEllipsis.size());
  if (!std::ranges::all_of(labels, is_letter)) {
    fail_subscripts(text, "a term may hold only letters and one \"...\"");
  }
  if (place != std::string::npos && count > 0)
    labels.insert(place, kEllipsisLabels.substr(kEllipsisLabels.size() - count));
  return labels;
}

std::vector<std::string_view> split_terms(std::string_view list) {
  std::vector<std::string_view> terms;
  for (std::size_t start = 0; start <= list.size(); start += terms.back().size() + 1) {
    terms.push_back(list.substr(start, list.find(',', start) - start));
  }
  return terms;
}

// Without an arrow, the result has the letters that occur once, in alphabetical order.
std::string implied_result(std::string all_labels) {
  std::ranges::sort(all_labels);
  std::string result(kEllipsis);
  std::ranges::copy_if(all_labels, std::back_inserter(result), [&](char label) {
    return is_letter(label) && std::ranges::count(all_labels, label) == 1;
  });
  return result;
}

}  // namespace

Subscripts::Subscripts(std::string_view text, std::span<const Value> values) {
  std::string bare(text);
  std::erase(bare, ' ');
  const std::size_t arrow = bare.find(kArrow);
  const std::vector<std::string_view> terms = split_terms(std::string_view(bare).substr(0, arrow));
  if (terms.size() != values.size()) {
    fail_subscripts(text,
                    fmt::format("there are {} terms for {} operands", terms.size(), values.size()));
  }

  std::string all_labels;
  std::ptrdiff_t widest = 0;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const int rank = values[i].shape().rank();
    const std::ptrdiff_t unnamed = rank - std::ranges::count_if(terms[i], is_letter);
    all_labels += operands.emplace_back(expanded(text, terms[i], unnamed));
    if (std::ssize(operands.back()) != rank) {
      fail_subscripts(text, fmt::format("\"{}\" must have one letter for each axis of {}", terms[i],
                                        describe(node_of(values[i]))));
    }
    widest = std::max(widest, unnamed);
  }

  const std::string term =
      arrow == std::string::npos ? implied_result(all_labels) : bare.substr(arrow + kArrow.size());
  if (widest > 0 && term.find(kEllipsis) == std::string::npos)
    fail_subscripts(text, "the result needs \"...\" too");
  result = expanded(text, term, widest);
  for (const char label : result) {
    if (std::ranges::count(result, label) > 1 || all_labels.find(label) == std::string::npos) {
      fail_subscripts(text,
                      fmt::format("'{}' must occur once in the result, and in an operand", label));
    }
  }
}

void fail_subscripts(std::string_view text, std::string_view problem) {
  throw ShapeError(fmt::format("einsum \"{}\": {}{}", text, problem, CallSite::suffix()));
}

}  // namespace stitch::detail
