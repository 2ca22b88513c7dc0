#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <cstdint>

#include "fit/src/formats/hs3/densities/shapes.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/shapes/integrals.h"

namespace stitch::fit::hs3 {
namespace {

// RooFit's numbers.
enum class Direction : std::uint8_t { kForward, kBoth, kBackward };

Direction read_direction(const Json& json) {
  const double code = json.number();
  if (code != 0 && code != 1 && code != 2) {
    json.fail("the types are 0 for positive times, 1 for both signs and 2 for negative times");
  }
  return static_cast<Direction>(static_cast<int>(code));
}

struct Decay {
  Quantity t;
  Quantity lifetime;
  Direction direction;

  // Has the same integral over all times for any resolution, so that those add by their fractions.
  [[nodiscard]] Quantity through(const Json& model, Scope& scope, Trail& trail) const {
    const TrailStep step(trail, model);
    scope.document.size.terms.add(1, model);
    const std::string& type = type_of(model);
    if (type == "mixture_model") return through_mixture(model, scope, trail);
    if (type == "truth_model_function") {
      allow_fields(model, {"x"});
      const auto sharp = [side = direction](const Value& time, const Value& tau) {
        Value both = exp(-abs(time) / tau);
        if (side == Direction::kBoth) return both;
        return select(side == Direction::kForward ? time >= 0.0 : time <= 0.0, both, 0.0);
      };
      return derived({t, lifetime}, sharp, "decay");
    }
    if (type != "gauss_model_function") {
      model.at("type").fail(
          "the resolution models are gauss_model_function, truth_model_function and mixture_model");
    }
    allow_fields(model, {"x", "mean", "sigma"});
    const auto blurred = [side = direction](const Value& time, const Value& tau, const Value& s) {
      const auto smeared = [&](const Value& at) {
        return exp(log_smeared_exponential(at, tau, s));
      };
      if (side == Direction::kBoth) return smeared(time) + smeared(-time);
      return smeared(side == Direction::kForward ? time : -time);
    };
    return derived({t - scope(model.at("mean")), lifetime, scope(model.at("sigma"))}, blurred,
                   "decay");
  }

  [[nodiscard]] Quantity through_mixture(const Json& model, Scope& scope, Trail& trail) const {
    allow_fields(model, {"summands", "coefficients", "extended"});
    const std::vector<Json> summands = model.at("summands").nonempty_items();
    std::vector<Quantity> terms = scope.list(model.at("coefficients"));
    if (terms.size() + 1 != summands.size()) {
      model.at("coefficients").fail("a resolution needs one fraction fewer than summands");
    }
    terms.push_back(terms.empty() ? Quantity(1.0) : 1.0 - sum_of(terms));
    for (std::size_t i = 0; i < terms.size(); ++i) {
      terms[i] = terms[i] * through(scope.document.distribution(summands[i]), scope, trail);
    }
    return sum_of(terms);
  }
};

}  // namespace

Density read_decay(const Json& json, Scope& scope) {
  allow_fields(json, {"t", "tau", "resolutionModel", "decayType"});
  const Decay law{scope(json.at("t")), scope(json.at("tau")), read_direction(json.at("decayType"))};
  const Json& model = scope.document.distribution(json.at("resolutionModel"));
  const std::vector<Observable> times = law.t.observables();
  // The two commonest kinds have closed integrals.
  if (law.direction == Direction::kForward && type_of(model) == "gauss_model_function") {
    allow_fields(model, {"x", "mean", "sigma"});
    return decay(law.t, law.lifetime, scope(model.at("sigma")), scope(model.at("mean")));
  }
  if (law.direction == Direction::kForward && type_of(model) == "truth_model_function" &&
      times.size() == 1 && times[0].is(law.t) && times[0].lower() >= 0) {
    return exponential(law.t, -1.0 / law.lifetime);
  }
  Trail trail;
  const Quantity shape = law.through(model, scope, trail);
  return custom(shape, without(shape.observables(), times));
}

bool is_resolution_model(const Json& distribution) {
  const std::string_view type = type_or_none(distribution);
  return type.ends_with("_model_function") || type == "mixture_model";
}

}  // namespace stitch::fit::hs3
