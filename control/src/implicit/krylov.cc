#include "control/src/implicit/krylov.h"

#include <stitch/control/loops.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include <cmath>

#include "control/src/user_rules/rule_checks.h"
#include "graph/src/apply.h"

// Both methods run in cycles. A cycle gets the true residual, scaled to a norm of 1, and gives a
// correction. So the residual that a recurrence only estimates never decides on convergence.

namespace stitch::detail {
namespace {

struct Cycle {
  ArrayMap matvec;
  Value residual;
  Value target;  // The norm at which it may stop.
  Value budget;  // The most products.
};

struct Correction {
  Value x;
  Value products;
};

Correction conjugate_gradients(const Cycle& cycle) {
  enum Slot : std::uint8_t { kX, kResidual, kDirection, kSquaredNorm, kCount };
  const auto goes_on = [&](const Values& now) {
    return now[kSquaredNorm] > square(cycle.target) && now[kCount] < cycle.budget;
  };
  const auto step = [&](const Values& now) {
    const Value image = cycle.matvec(now[kDirection]);
    const Value curvature = sum(now[kDirection] * image);
    // An operator that is not positive definite ends the cycle.
    const Value length = select(curvature > 0, now[kSquaredNorm] / curvature, 0);
    const Value residual = now[kResidual] - length * image;
    const Value squared_norm = select(curvature > 0, sum(square(residual)), 0);
    return Values{now[kX] + length * now[kDirection], residual,
                  residual + squared_norm / now[kSquaredNorm] * now[kDirection], squared_norm,
                  now[kCount] + 1};
  };
  const Value& r = cycle.residual;
  const Values last =
      while_loop({zeros_like(r), r, r, literal(r, 1), index_literal(r, 0)}, goes_on, step);
  return {last[kX], last[kCount]};
}

// Saad and Schultz's method. Rows of the basis that are not yet filled are zero, so every step has
// the same shapes. The Givens rotations are kept as their product, of which later steps need only
// the finished rows and the one that the next rotation will mix.
Correction gmres(const Cycle& cycle, const Extent& length) {
  enum Slot : std::uint8_t { kBasis, kNext, kRotations, kOpenRow, kColumns, kEstimate, kCount };
  const Value start = flatten(cycle.residual);
  const Graph graph = start.graph();
  const Value places = arange(graph, length);
  const Value limit = minimum(cycle.budget, size(places));
  const auto unit = [&](const Value& place) { return cast(places == place, start.dtype()); };

  const auto goes_on = [&](const Values& now) {
    return now[kEstimate] > cycle.target && now[kCount] < limit;
  };
  const auto step = [&](const Values& now) {
    const Value& j = now[kCount];
    const Value basis = scatter_add(now[kBasis], j, now[kNext]);
    Value image = flatten(cycle.matvec(reshape(now[kNext], extents(cycle.residual))));
    // Classical Gram-Schmidt, done twice, is as stable as the modified one and needs only products.
    const Value first = matmul(basis, image);
    image -= matmul(first, basis);
    const Value second = matmul(basis, image);
    image -= matmul(second, basis);
    const Value column = first + second;

    const Value below = safe_norm(image);
    const Value pivot = sum(now[kOpenRow] * column);
    const Value diagonal = hypot(pivot, below);
    // A column of zeros, from a singular operator, ends the cycle and adds nothing.
    const Value cosine = select(diagonal > 0, pivot / diagonal, 0);
    const Value sine = select(diagonal > 0, below / diagonal, 0);
    const Value rotated =
        matmul(now[kRotations], column) + select(diagonal > 0, diagonal, 1) * unit(j);
    return Values{basis,
                  select(below > 0, image / below, 0),
                  scatter_add(now[kRotations], j, cosine * now[kOpenRow] + sine * unit(j + 1)),
                  cosine * unit(j + 1) - sine * now[kOpenRow],
                  scatter_add(now[kColumns], j, rotated),
                  now[kEstimate] * sine,
                  j + 1};
  };
  const Value zero = literal(start, 0);
  const Value square_of_zeros = broadcast_to(zero, {length, length});
  const Value none = index_literal(start, 0);
  const Values last =
      while_loop({broadcast_to(zero, {length, extents(start)[0]}), start, square_of_zeros,
                  unit(none), square_of_zeros, literal(start, 1), none},
                 goes_on, step);

  const Value is_unused = places >= last[kCount] && expand_dims(places, 1) == places;
  const Value weights = triangular_solve(transpose(select(is_unused, 1, last[kColumns])),
                                         at(last[kRotations], 0, 1), Triangle::kUpper);
  return {reshape(matmul(weights, last[kBasis]), extents(cycle.residual)), last[kCount]};
}

// Short cycles are cheap, and do for most systems. Where they are slow, long ones take over, whose
// basis has a bounded size.
Extents cycle_lengths(const Value& b, const KrylovSettings& settings) {
  constexpr std::int64_t kShort = 64;
  constexpr std::int64_t kLong = 1024;
  constexpr std::int64_t kMostBasisElements = 1 << 25;
  const bool is_fixed = settings.restart > 0 || settings.method != LinearMethod::kGmres;
  const std::int64_t first = settings.restart > 0 ? settings.restart : kShort;
  if (!b.shape().is_static()) {
    if (is_fixed) return {first};
    const Value count = maximum(size(b), 1);
    return {first, minimum(count, clip(floor_divide(kMostBasisElements, count), kShort, kLong))};
  }
  const std::int64_t count = std::max<std::int64_t>(b.shape().element_count(), 1);
  const std::int64_t second = std::min({count, kLong, kMostBasisElements / count});
  if (is_fixed || second <= first) return {std::min(first, count)};
  return {first, second};
}

}  // namespace

KrylovOutcome iterate_krylov(const ArrayMap& matvec, const Value& b, const Value& initial,
                             const KrylovSettings& settings) {
  enum Slot : std::uint8_t { kX, kResidual, kNorm, kCount, kIsGaining };
  const double epsilon = machine_epsilon(b.dtype());
  const Value size_of_b = safe_norm(b);
  const Value target = maximum(settings.rtol * size_of_b, underflow_limit(b.dtype()));
  const Value budget =
      settings.max_steps > 0 ? index_literal(b, settings.max_steps) : 1000 + 20 * size(b);

  // Computing a residual has an error of about epsilon |A| |x|. A singular operator lets x grow
  // until that covers any residual, so it is capped.
  const Value probe = 0.4 + irregular_like(b, 0);
  const Value size_of_operator = finite_or_zero(safe_norm(matvec(probe)) / safe_norm(probe));
  const auto rounding = [&](const Value& x) {
    return minimum(epsilon * (size_of_operator * safe_norm(x) + size_of_b),
                   std::cbrt(epsilon) / 16 * size_of_b);
  };

  // A start that is worse than zero is dropped, as it is for a `b` of zeros.
  Value x = zeros_like(b);
  if (!initial.empty()) x = select(safe_norm(b - matvec(initial)) < size_of_b, initial, x);
  const Value residual = b - matvec(x);

  // A cycle that leaves more than `least_gain` of the residual is the last of its length.
  const auto step = [&](const Values& now, const Extent& length, double least_gain) {
    const Cycle cycle{matvec, now[kResidual] / now[kNorm],
                      maximum(0.5 * target / now[kNorm], epsilon), budget - now[kCount]};
    const Correction correction =
        settings.method == LinearMethod::kGmres ? gmres(cycle, length) : conjugate_gradients(cycle);
    const Value next = now[kX] + now[kNorm] * correction.x;
    const Value next_residual = b - matvec(next);
    const Value next_norm = safe_norm(next_residual);
    const Value improves = next_norm < now[kNorm];
    return Values{select(improves, next, now[kX]), select(improves, next_residual, now[kResidual]),
                  select(improves, next_norm, now[kNorm]), now[kCount] + correction.products,
                  next_norm < least_gain * now[kNorm]};
  };
  const auto goes_on = [&](const Values& now) {
    return now[kIsGaining] && now[kCount] < budget &&
           now[kNorm] > maximum(target, rounding(now[kX]));
  };
  Values last = {x, residual, safe_norm(residual), index_literal(b, 0), Value()};
  const Extents lengths = cycle_lengths(b, settings);
  for (const Extent& length : lengths) {
    const double least_gain = &length == &lengths.back() ? 0.9999 : 0.8;
    last[kIsGaining] = isfinite(last[kNorm]);
    last =
        while_loop(last, goes_on, [&](const Values& now) { return step(now, length, least_gain); });
  }
  const Value is_finite = isfinite(last[kNorm]);
  return {last[kX], is_finite && last[kNorm] <= maximum(target, 16 * rounding(last[kX])), is_finite,
          last[kCount] < budget};
}

}  // namespace stitch::detail
