#include "fit/src/likelihood/blinded.h"

#include <stitch/ops/arithmetic.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "fit/src/likelihood/require.h"
#include "fit/src/likelihood/term.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

// Only the blinded value is ever stored, so no result, table or file needs to hide anything. The
// true one exists only as a node of a graph, which is refused outside losses.

namespace stitch::fit {
namespace {

thread_local bool shows_blinded = false;

std::string blinded_name(std::string_view name) { return fmt::format("{}_blinded", name); }

/// The reverse, also for the copy "tau_blinded_a" that a state of `simultaneous` has.
std::string true_name(std::string name) {
  constexpr std::string_view kMark = "_blinded";
  const std::size_t place = name.rfind(kMark);
  return place == std::string::npos ? "" : name.erase(place, kMark.size());
}

struct Disguise {
  double sign = 1;
  double offset = 0;

  [[nodiscard]] double undo(double blinded) const { return sign * (blinded - offset); }
};

// Stored results depend on this for ever. It is FNV-1a, then the last step of SplitMix64. The scale
// and the flag are hashed too, or two fits that differ in one would give the offset away.
Disguise disguise_of(std::string_view name, const Blinding& blinding) {
  require(!blinding.secret.empty(), "blinding '{}' needs a secret", name);
  require(blinding.scale > 0 && std::isfinite(blinding.scale),
          "blinding '{}': the scale is {}, but must be positive and finite", name, blinding.scale);
  const std::string text =
      fmt::format("{}\n{}\n{:016x}\n{:d}", blinding.secret, name,
                  std::bit_cast<std::uint64_t>(blinding.scale), blinding.hides_sign);
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  hash = (hash ^ (hash >> 30U)) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ (hash >> 27U)) * 0x94d049bb133111eb;
  hash ^= hash >> 31U;
  const double fraction = std::ldexp(static_cast<double>(hash >> 11U), -52) - 1;
  return {blinding.hides_sign && (hash & 1U) != 0 ? -1.0 : 1.0, blinding.scale * fraction};
}

struct TrueValue {
  Value operator()(Stitcher& stitcher) const {
    require(shows_blinded,
            "'{0}' is blinded, and this would show its true value; use '{1}' in its place, or "
            "allow it with ShowBlinded, `with fit.show_blinded():` or --show-blinded",
            name, blinded.name());
    return disguise.sign * (stitcher(blinded) - disguise.offset);
  }

  std::string name;
  Parameter blinded;
  Blinding blinding;
  Disguise disguise = disguise_of(name, blinding);
};

detail::QuantityNode node_for(const TrueValue& value) {
  detail::QuantityNode node{.kind = QuantityKind::kFunction,
                            .name = value.name,
                            .arguments = {value.blinded},
                            .stitch = value};
  node.remake = [value](const auto& replaced) {
    // Each copy has its own offset, or the difference between two would not be blind.
    const Parameter copy = detail::Access::parameter(replaced(value.blinded));
    const TrueValue other{true_name(copy.name()), copy, value.blinding};
    return detail::Access::quantity(std::make_shared<detail::QuantityNode>(node_for(other)));
  };
  return node;
}

detail::QuantityNode true_value_node(const std::string& name, double start,
                                     const Blinding& blinding) {
  const support::StandardFloatMode float_mode;
  require(!name.empty(), "a parameter needs a name");
  const Parameter blinded(blinded_name(name), start);
  return node_for({name, blinded, blinding});
}

void negate_row_and_column(std::vector<double>& matrix, std::size_t size, std::size_t k) {
  for (std::size_t l = 0; l < size && !matrix.empty(); ++l) {
    matrix.at(k * size + l) *= -1;
    matrix.at(l * size + k) *= -1;
  }
}

}  // namespace

BlindParameter::BlindParameter(const std::string& name, double start, const Blinding& blinding)
    : Quantity(std::make_shared<detail::QuantityNode>(true_value_node(name, start, blinding))) {}

Parameter BlindParameter::blinded() const {
  return detail::Access::parameter(node_of(*this).arguments[0]);
}

ShowBlinded::ShowBlinded() : was_shown_(std::exchange(shows_blinded, true)) {}
ShowBlinded::~ShowBlinded() { shows_blinded = was_shown_; }

std::vector<Parameter> blinded_parameters(const Loss& loss) {
  std::vector<Quantity> roots;
  for (const auto& term : terms_of(loss)) {
    std::ranges::move(quantities_of(term->description()), std::back_inserter(roots));
  }
  std::vector<Parameter> found;
  for (const Quantity& quantity : in_dependency_order(roots)) {
    const auto* value = node_of(quantity).stitch.target<TrueValue>();
    if (value != nullptr) found.push_back(value->blinded);
  }
  return found;
}

void refuse_blinded(const Loss& loss, const Parameter& parameter, std::string_view why) {
  const auto is_it = [&](const Parameter& blinded) { return blinded.is(parameter); };
  require(std::ranges::none_of(blinded_parameters(loss), is_it),
          "'{}' is blinded, but {}; do that without blinding, once the analysis is final",
          parameter.name(), why);
}

Parameter blind_in_place(const Parameter& parameter, const Blinding& blinding) {
  const std::string& name = parameter.name();
  require(!parameter.is_fixed(), "'{}' is fixed, so no fit gives it a value to blind", name);
  disguise_of(name, blinding);
  const Range limits = node_of(parameter).hard_limits;
  const Range safe = blinding.hides_sign ? Range{std::max(limits.lower, -limits.upper),
                                                 std::min(limits.upper, -limits.lower)}
                                         : limits;
  require(safe.lower < safe.upper,
          "the sign of '{}' cannot be hidden, as its limits [{}, {}] give it away", name,
          limits.lower, limits.upper);
  require(safe.lower + blinding.scale <= safe.upper - blinding.scale,
          "blinding '{}': a scale of {} could start it beyond its limits [{}, {}]; take {} or less",
          name, blinding.scale, limits.lower, limits.upper, (safe.upper - safe.lower) / 2);
  const double start =
      std::clamp(parameter.value(), safe.lower + blinding.scale, safe.upper - blinding.scale);
  detail::QuantityNode& node = detail::Access::node(parameter);
  node = true_value_node(name, start, blinding);
  return detail::Access::parameter(node.arguments[0]);
}

double unblind(double value, std::string_view name, const Blinding& blinding) {
  const support::StandardFloatMode float_mode;
  return disguise_of(name, blinding).undo(value);
}

FitResult unblind(FitResult result, std::string_view name, const Blinding& blinding) {
  const support::StandardFloatMode float_mode;
  const Disguise disguise = disguise_of(name, blinding);
  const auto is_it = [&](const auto& one) { return true_name(one.name) == name; };
  const auto fixed = std::ranges::find_if(result.fixed, is_it);
  if (fixed != result.fixed.end()) {
    *fixed = {std::string(name), disguise.undo(fixed->value)};
    return result;
  }
  const auto found = std::ranges::find_if(result.parameters, is_it);
  const std::size_t k =
      result.index_of(found != result.parameters.end() ? found->name : blinded_name(name));
  FittedParameter& parameter = result.parameters[k];
  parameter.name = name;
  parameter.value = disguise.undo(parameter.value);
  const auto undo_ends = [&](auto& ends) {
    ends.lower = disguise.undo(ends.lower);
    ends.upper = disguise.undo(ends.upper);
    if (disguise.sign < 0) std::swap(ends.lower, ends.upper);
  };
  undo_ends(parameter.limits);
  if (parameter.interval) undo_ends(*parameter.interval);
  if (disguise.sign > 0) return result;
  if (auto& interval = parameter.interval) {
    std::swap(interval->lower_at_limit, interval->upper_at_limit);
  }
  negate_row_and_column(result.covariance, result.parameters.size(), k);
  negate_row_and_column(result.partial_covariance, result.parameters.size(), k);
  for (std::vector<double>& direction : result.flat_directions) direction.at(k) *= -1;
  return result;
}

}  // namespace stitch::fit
