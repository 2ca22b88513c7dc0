#include <fmt/format.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/reductions.h>

#include <algorithm>
#include <map>

#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/linear_algebra/subscripts.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

// A value with one label per axis.
struct Term {
  Value value;
  std::string labels;
};

bool has(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

std::string only_in(std::string labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

std::string not_in(std::string labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

// With axes of size 1 for the labels that it lacks.
Value arranged(const Term& term, std::string_view labels) {
  std::vector<std::int64_t> sources(labels.size());
  std::ranges::transform(labels, sources.begin(), [&](char label) {
    return has(term.labels, label) ? static_cast<std::int64_t>(term.labels.find(label)) : kNewAxis;
  });
  return rearrange(term.value, std::move(sources));
}

Term summed_to(const Term& term, std::string_view kept) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
    if (!has(kept, term.labels[axis])) axes.push_back(axis);
  }
  return {axes.empty() ? term.value : sum(term.value, axes), only_in(term.labels, kept)};
}

Term without_repeats(Term term) {
  for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
    const char label = term.labels[axis];
    const auto twin = static_cast<int>(term.labels.rfind(label));
    if (twin == axis) continue;
    const int last = term.value.shape().rank() - 1;
    term.value = diagonal(move_axis(move_axis(term.value, twin, last), axis, last));
    term.labels.erase(twin, 1).erase(axis, 1).push_back(label);
    return without_repeats(term);
  }
  return term;
}

class Contraction {
 public:
  Contraction(std::string_view text, std::span<const Value> values) : subscripts_(text, values) {
    for (std::size_t i = 0; i < values.size(); ++i)
      note_sizes(text, {values[i], subscripts_.operands[i]});
    for (std::size_t i = 0; i < values.size(); ++i)
      terms_.push_back(prepared({values[i], subscripts_.operands[i]}));
  }

  [[nodiscard]] Value result() const {
    Term total = terms_[0];
    for (std::size_t i = 1; i < terms_.size(); ++i) {
      std::string needed = subscripts_.result;
      for (std::size_t later = i + 1; later < terms_.size(); ++later)
        needed += terms_[later].labels;
      total = contracted(summed_to(total, needed + terms_[i].labels),
                         summed_to(terms_[i], needed + total.labels), needed);
    }
    return arranged(summed_to(total, subscripts_.result), subscripts_.result);
  }

 private:
  void note_sizes(std::string_view text, const Term& term) {
    const Extents own = extents(term.value);
    for (std::size_t axis = 0; axis < own.size(); ++axis) {
      if (own[axis].fixed == 1) continue;
      Extent& size = sizes_.try_emplace(term.labels[axis], own[axis]).first->second;
      if (size.fixed == kDynamic && own[axis].fixed != kDynamic) size = own[axis];
      if (own[axis].fixed != kDynamic && own[axis].fixed != size.fixed) {
        fail_subscripts(
            text, fmt::format("axis {} of {} must have size {}, like the others with its label",
                              axis, describe(node_of(term.value)), size.fixed));
      }
    }
  }

  // Drops axes of size 1, which broadcast. The others take their label's size, which a run checks.
  [[nodiscard]] Term prepared(const Term& term) const {
    Term kept{term.value, ""};
    for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
      if (term.value.shape()[axis] == 1) {
        kept.value = squeeze(kept.value, static_cast<int>(kept.labels.size()));
      } else {
        kept.labels += term.labels[axis];
      }
    }
    return without_repeats({broadcast_to(kept.value, sizes_of(kept.labels)), kept.labels});
  }

  [[nodiscard]] Extents sizes_of(std::string_view labels) const {
    Extents sizes;
    for (const char label : labels) sizes.push_back(sizes_.at(label));
    return sizes;
  }

  [[nodiscard]] Value as_matrices(const Term& term, const std::string& batch,
                                  const std::string& rows, const std::string& columns) const {
    Extents sizes = sizes_of(batch);
    for (const std::string& group : {rows, columns})
      sizes.push_back(merged_extent(term.value, sizes_of(group)));
    return reshape(arranged(term, batch + rows + columns), sizes);
  }

  [[nodiscard]] Term contracted(const Term& a, const Term& b, std::string_view needed) const {
    const std::string shared = only_in(a.labels, b.labels);
    const std::string batch = only_in(shared, needed);
    const std::string depth = not_in(shared, needed);
    const std::string rows = not_in(a.labels, shared);
    const std::string columns = not_in(b.labels, shared);
    const std::string labels = batch + rows + columns;
    // Outer and inner products fuse with their neighbours.
    if (depth.empty() || (rows.empty() && columns.empty()) || !is_floating(a.value.dtype())) {
      return summed_to({arranged(a, labels + depth) * arranged(b, labels + depth), labels + depth},
                       labels);
    }
    const Value product =
        matrix_product(as_matrices(a, batch, rows, depth), as_matrices(b, batch, depth, columns));
    return {reshape(product, sizes_of(labels)), labels};
  }

  Subscripts subscripts_;
  std::map<char, Extent> sizes_;
  std::vector<Term> terms_;
};

}  // namespace
}  // namespace detail

Value einsum(std::string_view subscripts, const ValueList& operands) {
  const detail::CallSite site(operands);
  return detail::Contraction(subscripts, operands.values()).result();
}

}  // namespace stitch
