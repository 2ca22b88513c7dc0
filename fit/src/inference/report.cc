#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fit/src/inference/profiles/centre.h"
#include "fit/src/likelihood/domain.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

// As "(a, b) = (1, -1)" between `before` and `after`. The names are the warning's subject.
Warning about_direction(Warning::Kind kind, std::string_view before, const FitResult& result,
                        const std::vector<double>& direction, std::string_view after) {
  constexpr std::size_t kMostListed = 12;
  std::vector<std::string> names;
  std::vector<std::string> elements;
  for (std::size_t k = 0; k < direction.size() && names.size() <= kMostListed; ++k) {
    if (direction[k] == 0) continue;
    const bool is_cut = names.size() == kMostListed;
    names.push_back(is_cut ? "..." : result.parameters[k].name);
    elements.push_back(is_cut ? "..." : fmt::format("{:.3g}", direction[k]));
  }
  const std::string subject = fmt::format("({})", fmt::join(names, ", "));
  return {kind, subject,
          fmt::format("{} {} = ({}){}", before, subject, fmt::join(elements, ", "), after)};
}

Warning about_flat(const FitResult& result, const std::vector<double>& direction) {
  const auto moves = [](double element) { return element != 0; };
  if (std::ranges::count_if(direction, moves) != 1) {
    return about_direction(Warning::kFlat, "The Hessian is singular: the loss is flat along",
                           result, direction,
                           ", so these have no finite errors. Fix or constrain one of them.");
  }
  const std::string& name =
      result.parameters[std::ranges::find_if(direction, moves) - direction.begin()].name;
  return {Warning::kFlat, name,
          fmt::format("The Hessian is singular: the loss is flat in '{}', which has no finite "
                      "error. Fix or constrain it.",
                      name)};
}

bool is_nearer_lower_limit(const FittedParameter& parameter) {
  return parameter.value - parameter.limits.lower <= parameter.limits.upper - parameter.value;
}

Warning about_limit(const FittedParameter& parameter) {
  const Range& limits = parameter.limits;
  const bool is_lower = is_nearer_lower_limit(parameter);
  return {is_lower ? Warning::kAtLowerLimit : Warning::kAtUpperLimit, parameter.name,
          fmt::format("'{}' is at its limit, the {} one of {}. It has no symmetric error, and the "
                      "other errors hold it there; a profile interval tells how far it may move.",
                      parameter.name, is_lower ? "lower" : "upper",
                      is_lower ? limits.lower : limits.upper)};
}

std::string describe_negative(const NegativePart& part) {
  return fmt::format("'{}' is negative around {}, over {:.2g} % of its area", part.density,
                     part.place, 100 * part.fraction);
}

std::string describe_break(const FittedParameter& parameter, bool is_jump, ErrorMethod errors) {
  return fmt::format("The loss has a {} in '{}'{}.", is_jump ? "jump" : "kink", parameter.name,
                     errors == ErrorMethod::kNone ? ""
                     : std::isnan(parameter.error)
                         ? ", and its profile gives no error; look at a scan"
                         : ", so its error is taken from the profile");
}

std::string describe_non_finite(Fitter& fitter, const FitResult& result) {
  const Minimum& minimum = fitter.minimum();
  if (!std::isfinite(minimum.nll)) {
    std::string cause = explain_non_finite(fitter.evaluator(), minimum.values);
    if (cause.empty()) cause = fitter.evaluator().solver_failure();
    return fmt::format("The loss is {} at the start{}{}.",
                       minimum.nll > 0 || minimum.nll < 0 ? "infinite" : "NaN",
                       cause.empty() ? "" : ": ", cause);
  }
  const numeric::Iterate& point = fitter.point();
  for (std::size_t k = 0; k < point.size(); ++k) {
    const double curvature = point.hessian.empty() ? 0 : point.hessian.diagonal(k);
    if (std::isfinite(point.gradient[k]) && std::isfinite(curvature)) continue;
    return fmt::format("A derivative of the loss in '{}' is not finite at the start, {}.",
                       result.parameters[k].name, point.x[k]);
  }
  return "A second derivative of the loss is not finite at the start.";
}

// Looks a short way downhill for the edge that the search has run into.
std::string find_edge(Fitter& fitter) {
  const numeric::Iterate& point = fitter.point();
  if (point.hessian.empty()) return {};
  std::vector<double> x = point.x;
  for (std::size_t k = 0; k < x.size(); ++k) {
    const double curvature = std::abs(point.hessian.diagonal(k));
    const double reach = curvature > 0 ? 1 / std::sqrt(curvature) : std::abs(x[k]);
    if (fitter.box().blocks(k, point) || point.gradient[k] == 0) continue;
    x[k] = fitter.box().clamp(k, x[k] - std::copysign(0.01 * reach, point.gradient[k]));
  }
  return explain_non_finite(fitter.evaluator(), fitter.expand(x));
}

std::string describe_failure(Fitter& fitter, const FitResult& result) {
  if (result.status == FitStatus::kNotFinite) return describe_non_finite(fitter, result);
  if (const std::string cause = fitter.integration_failure(); !cause.empty()) {
    return fmt::format("The fit has failed: {}.", cause);
  }
  if (fitter.solution().stop == numeric::Stop::kInvalid) {
    return fmt::format(
        "The fit has gained likelihood where there are no events: {}. Start it where the density "
        "is positive, or use a form that always is.",
        describe_negative(fitter.negative_part(fitter.point().x).value_or(NegativePart())));
  }
  if (result.status == FitStatus::kOutOfEvaluations) {
    return fmt::format(
        "The fit has not converged in {} evaluations. The loss may have no minimum; if it has one, "
        "start closer to it or allow more evaluations.",
        result.evaluations);
  }
  if (fitter.solution().stop == numeric::Stop::kUnsettled) {
    return "The fit has stalled: each refinement of its numeric integrals moves the minimum again. "
           "A shape may have a feature that is too narrow for them.";
  }
  const std::string edge = find_edge(fitter);
  if (!edge.empty()) {
    return fmt::format(
        "The fit has stalled at the edge of the model's domain, with the loss still falling. Just "
        "beyond it, {}. Limits on the parameters can keep the fit inside.",
        edge);
  }
  return "The fit has stalled: no step lowers the loss, though its gradient is not zero. It may "
         "have wrong derivatives here, or no minimum.";
}

FitResult list_parameters(const Fitter& fitter) {
  const Minimum& minimum = fitter.minimum();
  FitResult result{.status = minimum.status,
                   .nll = minimum.nll,
                   .initial_nll = fitter.solution().initial_value,
                   .distance = fitter.solution().distance,
                   .events = event_count_of(fitter.evaluator().data()),
                   .evaluations = static_cast<int>(fitter.evaluations())};
  result.parameters.reserve(fitter.free().size());
  const std::vector<Parameter>& parameters = fitter.evaluator().parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const double value = minimum.values[i];
    if (const std::optional<std::size_t> k = fitter.position_of(i)) {
      Range limits{fitter.box().lower[*k], fitter.box().upper[*k]};
      const bool at_limit = value == limits.lower || value == limits.upper;
      // A default limit is shown until the fit has passed it.
      if (limits == node_of(parameters[i]).hard_limits) limits = limits_at(parameters[i], value);
      result.parameters.push_back({parameters[i].name(), value, NAN, limits, at_limit});
    } else {
      result.fixed.push_back({parameters[i].name(), value});
    }
  }
  return result;
}

void clear_row_and_column(std::vector<double>& matrix, std::size_t size, std::size_t k) {
  for (std::size_t l = 0; l < size; ++l) matrix[k * size + l] = matrix[l * size + k] = NAN;
}

/// A covariance, of which only the diagonal is certain to be there.
struct Variances {
  std::vector<double> diagonal;
  std::vector<double> whole;

  void add_outer_product(std::span<const double> move) {
    for (std::size_t a = 0; a < move.size(); ++a) {
      diagonal[a] += move[a] * move[a];
      for (std::size_t b = 0; b < move.size() && !whole.empty(); ++b) {
        whole[a * move.size() + b] += move[a] * move[b];
      }
    }
  }
};

Variances variances_of(const numeric::Inverse& inverse, bool keeps_covariance) {
  return {inverse.diagonal(), keeps_covariance ? inverse.dense() : std::vector<double>()};
}

Variances sandwich_variances(Fitter& fitter, const numeric::Inverse& inverse,
                             bool keeps_covariance) {
  const numeric::SymmetricMatrix middle = fitter.sandwich(fitter.point().x);
  return {inverse.sandwich_diagonal(fitter.point().hessian, middle),
          keeps_covariance ? inverse.sandwich(middle) : std::vector<double>()};
}

// Its flat directions are those of J'J, and replace those in `is_flat` and the report.
Variances scatter_variances(Fitter& fitter, bool keeps_covariance, std::vector<bool>& is_flat,
                            Report& report) {
  numeric::Iterate linear{.x = fitter.point().x};
  fitter.evaluate(linear, numeric::HessianKind::kGaussNewton);
  numeric::Curvature of_squares = analyse_curvature(
      fitter, linear, fitter.solution().smooth_part(fitter.box()), fitter.stop_rule());
  report.result.flat_directions = std::move(of_squares.flat_directions);
  is_flat = std::move(of_squares.is_flat);
  const double scatter = fitter.scatter(linear.x);
  if (std::isnan(scatter)) {
    report.warnings.push_back(
        {.text = "There are no more rows than free parameters, so the scatter gives no errors."});
  }
  Variances variances = variances_of(*of_squares.inverse, keeps_covariance);
  for (double& element : variances.diagonal) element *= scatter;
  for (double& element : variances.whole) element *= scatter;
  return variances;
}

void add_errors(Fitter& fitter, bool keeps_covariance, Report& report) {
  FitResult& result = report.result;
  const numeric::Curvature& curvature = fitter.curvature();
  std::vector<bool> is_flat = curvature.is_flat;
  Variances variances;
  if (result.error_method == ErrorMethod::kSandwich) {
    variances = sandwich_variances(fitter, *curvature.inverse, keeps_covariance);
  } else if (result.error_method == ErrorMethod::kScatter) {
    variances = scatter_variances(fitter, keeps_covariance, is_flat, report);
  } else {
    variances = variances_of(*curvature.inverse, keeps_covariance);
  }
  std::vector<bool> is_held = curvature.is_at_limit;
  for (const auto& [k, move, scale] : break_errors(fitter, result.error_method)) {
    is_held[k] = move.empty();
    variances.add_outer_product(move);
  }

  // The errors have the same bits whether or not the covariance is kept.
  auto& [diagonal, whole] = variances;
  const std::size_t size = diagonal.size();
  for (std::size_t k = 0; k < size && keeps_covariance; ++k) whole[k * size + k] = diagonal[k];
  if (!result.flat_directions.empty()) result.partial_covariance = whole;
  for (std::size_t k = 0; k < size; ++k) {
    if (keeps_covariance && (is_flat[k] || is_held[k])) clear_row_and_column(whole, size, k);
    result.parameters[k].error = is_flat[k] ? kInfinity : is_held[k] ? NAN : std::sqrt(diagonal[k]);
  }
  result.covariance = std::move(whole);
}

// A search may end a rounding error short of a limit. A parameter stays there only if the loss is
// undefined on the limit itself. They are tried together, and in halves if that fails.
void move_onto_limits(Fitter& fitter, std::span<const std::size_t> near, FitResult& result) {
  if (near.empty()) return;
  std::vector<double> x = fitter.point().x;
  for (const std::size_t k : near) {
    const FittedParameter& parameter = result.parameters[k];
    x[k] = is_nearer_lower_limit(parameter) ? parameter.limits.lower : parameter.limits.upper;
  }
  if (x == fitter.point().x) return;
  if (std::isfinite(fitter.value(x))) {
    for (const std::size_t k : near) result.parameters[k].value = x[k];
  } else if (near.size() > 1) {
    move_onto_limits(fitter, near.first(near.size() / 2), result);
    move_onto_limits(fitter, near.subspan(near.size() / 2), result);
  }
}

void examine_minimum(Fitter& fitter, ErrorMethod errors, bool keeps_covariance, Report& report) {
  FitResult& result = report.result;
  const numeric::Curvature& curvature = fitter.curvature();
  std::vector<std::size_t> at_limits;
  for (std::size_t k = 0; k < result.parameters.size(); ++k) {
    result.parameters[k].at_limit = curvature.is_at_limit[k];
    if (curvature.is_at_limit[k]) at_limits.push_back(k);
  }
  move_onto_limits(fitter, at_limits, result);
  if (!curvature.saddle_direction.empty()) {
    result.status = FitStatus::kSaddle;
    report.warnings.push_back(about_direction(
        Warning::kOther, "The fit has ended on a saddle: the loss curves down along", result,
        curvature.saddle_direction, ". Start it elsewhere."));
    return;
  }
  result.flat_directions = curvature.flat_directions;
  result.error_method = errors;
  if (errors == ErrorMethod::kAuto || errors == ErrorMethod::kProfile) {
    result.error_method =
        is_weighted(fitter.evaluator().data()) ? ErrorMethod::kSandwich : ErrorMethod::kHesse;
  }
  if (errors != ErrorMethod::kNone && !result.parameters.empty()) {
    add_errors(fitter, keeps_covariance, report);
  }
}

void qualify_minimum(Fitter& fitter, Report& report) {
  auto& [result, warnings] = report;
  for (const FittedParameter& parameter : result.parameters) {
    if (parameter.at_limit) warnings.push_back(about_limit(parameter));
  }
  for (const auto& [k, is_jump] : fitter.solution().breaks) {
    if (result.parameters[k].at_limit) continue;
    const std::string text = describe_break(result.parameters[k], is_jump, result.error_method);
    warnings.push_back({.subject = text, .text = text});
  }
  if (fitter.solution().is_on_boundary) {
    warnings.push_back(
        {.kind = Warning::kOnBoundary,
         .text = "The fit has ended where the model touches zero, and would go on if that could be "
                 "negative. Its errors are rough there; use profile intervals."});
  } else if (const std::optional<NegativePart>& part = fitter.negative_part(fitter.point().x)) {
    warnings.push_back(
        {.subject = part->density,
         .text = fmt::format("At the minimum {}, which is too little to bias the fit.",
                             describe_negative(*part))});
  }
  if (fitter.has_tried_all_starts()) return;
  warnings.push_back(
      {.subject = "the search",
       .text = fmt::format(
           "The search for a lower minimum was cut short after {} evaluations; allow more.",
           result.evaluations)});
}

}  // namespace

Report make_report(Fitter& fitter, ErrorMethod errors, bool keeps_covariance) {
  Report report{list_parameters(fitter)};
  auto& [result, warnings] = report;
  if (!result.converged()) {
    warnings.push_back({.text = describe_failure(fitter, result)});
  } else if (fitter.point().has_hessian()) {
    examine_minimum(fitter, errors, keeps_covariance, report);
  }
  if (result.converged()) qualify_minimum(fitter, report);
  for (const std::vector<double>& direction : result.flat_directions) {
    warnings.push_back(about_flat(result, direction));
  }
  for (const std::string& text : fitter.evaluator().integrals().shortfalls(Meshes::kSmallError)) {
    // Its last word is the accuracy.
    warnings.push_back({.subject = text.substr(0, text.rfind(' ')), .text = text});
  }
  return report;
}

}  // namespace stitch::fit
