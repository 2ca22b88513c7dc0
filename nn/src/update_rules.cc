#include "nn/src/update_rules.h"

#include <fmt/format.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <array>
#include <limits>

#include "nn/src/checks.h"

namespace stitch::nn {
namespace {

using Settings = UpdateRule::Settings;

Value moving_average(WeightPart& part, std::string_view name, double kept, const Value& sample) {
  return part.advance(name, [&](const Value& last) { return kept * last + (1 - kept) * sample; });
}

// An epsilon that is 0 in the weight's type would give 0 / 0 for a weight without gradient.
Value over_root(const Value& x, const Value& squares, const Settings& s) {
  const double least = x.dtype() == DType::kFloat32 ? std::numeric_limits<float>::min() : 0;
  return x / (sqrt(squares) + std::max(s.epsilon, least));
}

Value sgd(WeightPart& part, const Settings& /*settings*/) { return part.gradient; }

Value momentum(WeightPart& part, const Settings& s) {
  return part.advance("velocity",
                      [&](const Value& last) { return s.momentum * last + part.gradient; });
}

Value adagrad(WeightPart& part, const Settings& s) {
  const Value total =
      part.advance("squares", [&](const Value& last) { return last + square(part.gradient); });
  return over_root(part.gradient, total, s);
}

Value rmsprop(WeightPart& part, const Settings& s) {
  return over_root(part.gradient, moving_average(part, "square", s.decay, square(part.gradient)),
                   s);
}

Value adam(WeightPart& part, const Settings& s) {
  const auto unbiased = [&](std::string_view name, double kept, const Value& sample) {
    return moving_average(part, name, kept, sample) *
           cast(1 / (1 - pow(kept, s.step)), sample.dtype());
  };
  const Value mean = unbiased("mean", s.momentum, part.gradient);
  return over_root(mean, unbiased("square", s.decay, square(part.gradient)), s);
}

// Anil, Gupta, Koren and Singer, "Memory-efficient adaptive optimization" (2019), SM3-II: Adagrad's
// sums of squares are bounded by their maxima along each axis, and only those are kept.
Value sm3_direction(WeightPart& part, const Settings& s) {
  const Shape& shape = part.weight.shape();
  if (shape.rank() < 2) return adagrad(part, s);
  std::vector<Variable> maxima;
  Value bound;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    std::vector<std::int64_t> sizes(shape.rank(), 1);
    sizes[axis] = shape[axis];
    maxima.push_back(part.make_state(fmt::format("squares{}", axis), Shape(sizes)));
    const Value last = axis == 0 ? part.read(maxima.back()) : Value(maxima.back());
    bound = bound.empty() ? last : minimum(bound, last);
  }
  const Value total = bound + square(part.gradient);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Value largest = total;
    for (int other = 0; other < shape.rank(); ++other) {
      if (other != axis) largest = expand_dims(max(largest, other), other);
    }
    if (axis == 0) {
      part.write(maxima[0], largest);
    } else {
      part.updates.push_back(assign(maxima[axis], maximum(maxima[axis], largest)));
    }
  }
  return over_root(part.gradient, total, s);
}

Value sm3(WeightPart& part, const Settings& s) {
  const Value direction = sm3_direction(part, s);
  return s.momentum == 0 ? direction : moving_average(part, "mean", s.momentum, direction);
}

constexpr std::array kRules = {
    UpdateRule{"sgd", sgd},
    UpdateRule{"momentum", momentum, 0.9},
    UpdateRule{"adagrad", adagrad, {}, {}, 1e-8},
    UpdateRule{"rmsprop", rmsprop, {}, 0.9, 1e-8},
    UpdateRule{"adam", adam, 0.9, 0.999, 1e-8},
    UpdateRule{"sm3", sm3, 0.9, {}, 1e-8},
};

}  // namespace

const UpdateRule& UpdateRule::named(std::string_view name) {
  std::array<std::string_view, kRules.size()> names;
  std::ranges::transform(kRules, names.begin(), &UpdateRule::name);
  return kRules[detail::position_of(name, names, "there is no optimiser")];
}

}  // namespace stitch::nn
