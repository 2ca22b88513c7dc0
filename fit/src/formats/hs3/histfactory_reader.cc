#include "fit/src/formats/hs3/histfactory_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "fit/src/formats/hs3/scope.h"
#include "fit/src/formats/hs3/traces.h"

namespace stitch::fit::hs3 {
namespace {

// ROOT's choices for parameters that the file does not list.
constexpr ParameterDefaults kNormFactor{1, {-3, 5}};
constexpr ParameterDefaults kSystematic{0, {-5, 5}};
constexpr Range kShapeFactorLimits{0, 1000};
constexpr Range kGammaLimits{0, 10};

bool has_staterror(const Json& sample) {
  return std::ranges::any_of(sample.items_at("modifiers"),
                             [](const Json& modifier) { return type_of(modifier) == "staterror"; });
}

// The key under which a modifier states its constraint, if it does. Null states that it has none.
std::optional<Json> stated_constraint(const Json& modifier) {
  for (const auto* key : {"constraint_name", "constraint", "constraint_type"}) {
    if (auto value = modifier.find(key)) return value;
  }
  if (std::ranges::count(modifier.keys(), "constraint") > 0) return modifier.at("constraint");
  return std::nullopt;
}

// stitch's own files say under "misc" if their model stops variations at 0, as RooFit's do.
bool stops_at_zero(const Document& document) {
  if (document.origin.is_roofit) return true;
  if (!document.origin.is_own) return false;
  const std::optional<Json> misc = document.root.find("misc");
  const std::optional<Json> remarks = misc ? misc->find("stitch") : std::nullopt;
  return remarks && remarks->at("yields_stop_at_zero").boolean();
}

// ROOT lists per-bin parameters in another order than the bins' contents.
std::vector<hist::Input> from_first_axis_fastest(const std::vector<hist::Input>& inputs,
                                                 const std::vector<Axis>& axes) {
  std::vector<hist::Input> ordered(inputs.size());
  for (std::size_t listed = 0; listed < inputs.size(); ++listed) {
    std::size_t bin = 0;
    std::size_t rest = listed;
    for (const Axis& axis : axes) {
      bin = (bin * axis.bin_count()) + (rest % axis.bin_count());
      rest /= axis.bin_count();
    }
    ordered[bin] = inputs[listed];
  }
  return ordered;
}

ConstraintKind kind_named(const Json& name) {
  const std::string& text = name.string();
  if (text == "Gauss" || text == "Gaussian") return ConstraintKind::kGaussian;
  if (text == "Poisson") return ConstraintKind::kPoisson;
  if (text == "Const" || text == "None") return ConstraintKind::kNone;
  name.fail("{} is neither Gauss, Poisson or Const, nor the name of a distribution",
            in_quotes(text));
}

struct StatErrors {
  std::vector<double> relative;
  // Whether the bin's samples add up to less than nothing.
  std::vector<bool> is_negative;
  double threshold = 0;
  ConstraintKind kind = ConstraintKind::kPoisson;
};

StatErrors stat_errors(const Json& channel, const std::vector<Axis>& axes, Document& document) {
  StatErrors stat{.relative = std::vector<double>(bin_count(axes))};
  if (const auto settings = channel.find("staterror")) {
    settings->allow_keys({"relThreshold", "constraint", "constraint_type"});
    if (const auto threshold = settings->find("relThreshold")) stat.threshold = threshold->number();
    for (const auto* key : {"constraint", "constraint_type"}) {
      if (const auto kind = settings->find(key)) stat.kind = kind_named(*kind);
    }
  }
  std::vector<double> yields(stat.relative.size());
  for (const Json& sample : channel.at("samples").nonempty_items()) {
    if (!has_staterror(sample)) continue;
    const Histogram histogram = read_histogram(sample.at("data"), axes);
    // Like any ROOT histogram, one without errors counts as unweighted.
    if (histogram.variances().empty() && !document.origin.is_roofit) {
      sample.at("data").fail("the sample has a staterror, so this needs 'errors'");
    }
    const std::vector<double>& variances =
        histogram.variances().empty() ? histogram.counts() : histogram.variances();
    for (std::size_t bin = 0; bin < yields.size(); ++bin) {
      yields[bin] += histogram.counts()[bin];
      stat.relative[bin] += std::abs(variances[bin]);
    }
  }
  for (std::size_t bin = 0; bin < yields.size(); ++bin) {
    if (yields[bin] == 0 && stat.relative[bin] > 0) {
      document.note(
          "A bin of {} has a stat error but no yield, so no factor can stand for that error.",
          in_quotes(channel.name()));
    }
    stat.relative[bin] =
        yields[bin] == 0 ? 0 : std::sqrt(stat.relative[bin]) / std::abs(yields[bin]);
    stat.is_negative.push_back(yields[bin] < 0);
  }
  return stat;
}

// The errors of a shapesys, relative to the yields.
std::vector<double> relative_errors(const Json& json, std::size_t bins, Document& document) {
  const Json data = json.at("data");
  data.allow_keys({"vals"});
  std::vector<double> errors = data.at("vals").numbers(bins, "bin");
  hist::check_errors(errors);
  // ROOT gives relative errors, but 6.28 gave the counts of a Poisson constraint. The standard
  // gives the roots of those counts.
  const std::optional<Json> stated = stated_constraint(json);
  const bool are_counts = document.origin.is_root_628 &&
                          (!stated || (stated->is_string() && stated->string() == "Poisson"));
  if (document.origin.is_roofit && !are_counts) return errors;
  for (double& error : errors) {
    if (error == 0) continue;
    error = 1 / (are_counts ? std::sqrt(error) : error);
    if (are_counts) continue;
    document.note(
        "The 'vals' of a shapesys are read as the standard has them, as roots of "
        "Poisson counts; in RooFit's dialect they are relative errors.");
  }
  return errors;
}

}  // namespace

struct HistFactoryReader::ChannelContext {
  Json json;
  std::string name;
  std::vector<Axis> axes;
  StatErrors stat;
};

void HistFactoryReader::add_channel(const Json& json, const Data* data) {
  allow_fields(json, {"axes", "samples", "staterror", "default_interpolation"});
  const std::vector<Axis> axes = json.has("axes") || data == nullptr || !data->histogram
                                     ? read_axes(json.at("axes"))
                                     : data->histogram->axes();
  const std::size_t bins = bin_count(axes);
  document_.size.numbers.add(bins * json.at("samples").size(), json);
  std::vector<double> counts = data != nullptr ? binned_like(*data, axes, json, document_).counts()
                                               : std::vector<double>(bins);
  json.blame([&] { hist::check_counts(counts); });
  constexpr std::string_view kPrefix = "model_";
  const ChannelContext context{
      json, json.name().substr(json.name().starts_with(kPrefix) ? kPrefix.size() : 0), axes,
      stat_errors(json, axes, document_)};
  hist::Channel channel{context.name, Histogram(axes, std::move(counts)), {}};
  NameSet names;
  for (const Json& item : json.at("samples").nonempty_items()) {
    allow_fields(item, {"data", "modifiers"});
    document_.size.modified_bins.add(bins * item.items_at("modifiers").size(), item);
    hist::Sample sample{
        .name = item.has("name") ? item.name() : fmt::format("sample_{}", channel.samples.size()),
        .nominal = read_histogram(item.at("data"), axes).counts(),
        .is_clipped = stops_at_zero(document_)};
    if (!names.insert(sample.name).second) {
      item.fail("this name is used twice; rename one");
    }
    for (const Json& modifier : item.items_at("modifiers")) {
      modifier.blame([&] { add_modifier(modifier, context, sample); });
    }
    channel.samples.push_back(std::move(sample));
  }
  spec.channels.push_back(std::move(channel));
}

void HistFactoryReader::add_modifier(const Json& json, const ChannelContext& channel,
                                     hist::Sample& sample) {
  const std::string& type = type_of(json);
  std::vector<std::string_view> keys{"parameter",       "parameters",      "constraint",
                                     "constraint_name", "constraint_type", "constraints"};
  if (type == "normsys" || type == "histosys") keys.insert(keys.end(), {"data", "interpolation"});
  if (type == "shapesys" || type == "shapefactor" || !json.has("data")) keys.emplace_back("data");
  if (type == "custom") keys.clear();
  allow_fields(json, keys);

  if (type == "normfactor") {
    sample.factors.push_back(scalar_input(json, "", kNormFactor, ConstraintKind::kNone));
  } else if (type == "normsys") {
    sample.norm_variations.push_back(read_variation(json, channel));
    hist::check_variation(sample.norm_variations.back(), {1});
  } else if (type == "histosys") {
    sample.shape_variations.push_back(read_variation(json, channel));
    shape_places_.push_back(json);
  } else if (type == "shapesys" || type == "shapefactor" || type == "staterror") {
    add_bin_factors(json, channel, sample);
  } else if (type == "custom") {
    add_custom(json, channel, sample);
  } else {
    json.at("type").fail(
        "unknown modifier type {}; the types are normfactor, normsys, "
        "histosys, shapefactor, shapesys, staterror and custom",
        in_quotes(type));
  }
}

hist::Input HistFactoryReader::scalar_input(const Json& json, const std::string& prefix,
                                            ParameterDefaults defaults, ConstraintKind usual) {
  std::optional<Json> reference = json.find("parameter");
  if (const auto list = json.find("parameters")) {
    const Json listed = list->item(0, 1, "modifier");
    if (reference && reference->string() != listed.string())
      listed.fail("differs from 'parameter'");
    reference = listed;
  }
  const std::string name = reference ? reference->string() : prefix + json.name();
  const hist::Input input =
      spec.input(document_.functions.contains(name) ? Scope(document_).named(name, json)
                                                    : document_.parameter(name, json, defaults));
  const Variable* centre = document_.variable("nom_" + name);
  constrain(
      json, 0, usual,
      {input, centre != nullptr ? centre->value.value_or(defaults.value) : defaults.value, 1});
  return input;
}

hist::Variation HistFactoryReader::read_variation(const Json& json, const ChannelContext& channel) {
  hist::Variation variation = read_interpolation(json, channel.json);
  // In the standard only a stated constraint counts. RooFit adds one where none is stated.
  variation.input =
      scalar_input(json, "alpha_", kSystematic,
                   document_.origin.is_roofit ? ConstraintKind::kGaussian : ConstraintKind::kNone);
  if (!document_.origin.is_roofit && !stated_constraint(json))
    unconstrained_.insert(variation.input);
  const Json data = json.at("data");
  data.allow_keys({"lo", "hi"});
  const auto side = [&](std::string_view key) -> std::vector<double> {
    if (type_of(json) == "histosys") return read_histogram(data.at(key), channel.axes).counts();
    const double factor = data.at(key).number();
    // ROOT raises a factor that has no logarithm to the smallest that it trusts.
    const bool is_raised = document_.origin.is_roofit && factor <= 0 &&
                           variation.interpolation == Interpolation::kSmoothExponential;
    return {is_raised ? std::numeric_limits<double>::epsilon() : factor};
  };
  variation.low = side("lo");
  variation.high = side("hi");
  if (document_.origin.is_export() && type_of(json) == "normsys" && variation.high[0] != 0 &&
      variation.low[0] == -variation.high[0] &&
      variation.interpolation == Interpolation::kExponential) {
    data.fail(
        "RooFit's export has split a formula, and garbled its piece (1 + c * parameter) into this; "
        "export the formula as a call such as pow(FORMULA, 1)");
  }
  return variation;
}

// Modifiers share their parameters exactly if they have the same "parameter". Their names may
// differ or agree regardless.
std::string HistFactoryReader::stem_of(const Json& modifier) {
  if (!modifier.has("parameter")) return modifier.name();
  const std::string& parameter = modifier.at("parameter").string();
  if (const auto known = stems_.find(parameter); known != stems_.end()) return known->second;
  const bool keeps_name = modifier.has("name") && taken_stems_.insert(modifier.name()).second;
  return stems_[parameter] = keeps_name ? modifier.name() : parameter;
}

void HistFactoryReader::add_bin_factors(const Json& json, const ChannelContext& channel,
                                        hist::Sample& sample) {
  const std::size_t bins = sample.nominal.size();
  const bool is_stat = type_of(json) == "staterror";
  std::vector<double> errors = is_stat ? channel.stat.relative : std::vector<double>(bins);
  if (json.has("data")) errors = relative_errors(json, bins, document_);
  const std::optional<Json> listed = json.find("parameters");
  const std::vector<Json> names = listed ? listed->items(bins, "bin") : std::vector<Json>();
  const bool has_names = json.has("constraints");
  const bool is_free = !is_stat && !json.has("data") && !has_names;
  std::string stem;
  if (!listed) stem = is_stat ? "stat_" + channel.name : stem_of(json);
  files::check_bin_name(stem, json);

  std::vector<hist::Input>& inputs = sample.bin_factors.emplace_back();
  for (std::size_t bin = 0; bin < bins; ++bin) {
    const std::string name =
        listed ? names[bin].string() : fmt::format("gamma_{}_bin_{}", stem, bin);
    // RooFit takes the relative error of a negative sum as negative, and so as below any threshold.
    const bool is_negative = is_stat && document_.origin.is_roofit && channel.stat.is_negative[bin];
    const bool is_idle =
        errors[bin] == 0 || is_negative || (is_stat && errors[bin] < channel.stat.threshold);
    inputs.push_back(spec.input(
        document_.parameter(name, json,
                            ParameterDefaults{1, is_free ? kShapeFactorLimits : kGammaLimits,
                                              is_idle && !is_free && !has_names})));
    if (is_negative && errors[bin] > 0 && is_constant(spec.inputs[inputs.back()])) {
      fixed_as_negative_.insert(name);
    }
    if (is_stat && errors[bin] == 0 && !has_names && !is_constant(spec.inputs[inputs.back()])) {
      document_.note("{} is free, but has no error to constrain it.", in_quotes(name));
    }
    // In the standard, a constrained shapefactor has a width of 1.
    const ConstraintKind usual = is_stat ? channel.stat.kind : ConstraintKind::kPoisson;
    constrain(json, bin, is_free ? ConstraintKind::kNone : usual,
              {inputs.back(), 1, is_free && !document_.origin.is_roofit ? 1 : errors[bin]});
  }
  if (document_.origin.is_roofit) inputs = from_first_axis_fastest(inputs, channel.axes);
}

void HistFactoryReader::add_custom(const Json& json, const ChannelContext& channel,
                                   hist::Sample& sample) {
  const auto factor_at = [&](std::size_t bin) {
    std::map<std::string, Quantity> centres;
    for (const Axis& axis : std::views::reverse(channel.axes)) {
      const std::size_t i = bin % axis.bin_count();
      centres.emplace(axis.name(), std::midpoint(axis.edges()[i], axis.edges()[i + 1]));
      bin /= axis.bin_count();
    }
    return Scope(document_, std::move(centres))(json.at("name"));
  };
  std::map<std::string, Quantity> observables;
  for (const Axis& axis : channel.axes) observables.emplace(axis.name(), Observable(axis.name()));
  const Quantity factor = Scope(document_, std::move(observables))(json.at("name"));
  check_split_formula(document_, json);
  if (factor.observables().empty()) return sample.factors.push_back(spec.input(factor));
  std::vector<hist::Input>& inputs = sample.bin_factors.emplace_back();
  for (std::size_t bin = 0; bin < sample.nominal.size(); ++bin) {
    inputs.push_back(spec.input(factor_at(bin)));
  }
}

void HistFactoryReader::constrain(const Json& json, std::size_t index, ConstraintKind usual,
                                  hist::Constraint gaussian) {
  std::optional<Json> stated = stated_constraint(json);
  const std::optional<Json> list = json.find("constraints");
  if (list) {
    const std::size_t listed = json.has("parameters") ? json.at("parameters").size() : 0;
    stated = list->item(index, std::max(listed, index + 1), "parameter");
  }
  if (stated && !stated->is_null() &&
      (list || json.has("constraint_name") || document_.distributions.contains(stated->string()))) {
    named_constraints.push_back(document_.distribution(*stated));
    has_named_constraint_.insert(gaussian.input);
    return;
  }
  ConstraintKind kind = usual;
  if (stated) kind = stated->is_null() ? ConstraintKind::kNone : kind_named(*stated);
  if (gaussian.scale == 0 || (kind == ConstraintKind::kNone && !stated)) return;
  if (kind == ConstraintKind::kPoisson && gaussian.measured == 0) {
    json.fail("a parameter that is nominally 0 cannot have a Poisson constraint");
  }
  const Implied implied{kind, gaussian, stated.has_value()};
  const auto [first, is_new] = implied_.try_emplace(gaussian.input, implied);
  if (is_new || (first->second.is_stated && !stated)) return;
  const bool overrides = stated && !first->second.is_stated;
  if (!overrides &&
      (first->second.kind != kind || first->second.constraint.scale != gaussian.scale)) {
    json.fail("another modifier gives {} a different constraint",
              in_quotes(spec.inputs[gaussian.input].name()));
  }
  first->second = implied;
}

// ROOT writes the varied yields. The standard's text speaks of shifts from the nominal ones, yet
// its formulas and most files follow ROOT. The two lie far apart, so the numbers tell which it is.
void HistFactoryReader::settle_shape_variations() {
  const auto for_each_variation = [&](auto work) {
    for (hist::Channel& channel : spec.channels) {
      for (hist::Sample& sample : channel.samples) {
        for (hist::Variation& variation : sample.shape_variations) work(variation, sample.nominal);
      }
    }
  };
  double as_yields = 0;
  double as_shifts = 0;
  for_each_variation([&](const hist::Variation& variation, const std::vector<double>& nominal) {
    for (std::size_t bin = 0; bin < nominal.size(); ++bin) {
      const double middle = std::midpoint(variation.low[bin], variation.high[bin]);
      as_yields += std::abs(middle - nominal[bin]);
      as_shifts += std::abs(middle);
    }
  });
  const bool is_open =
      !document_.origin.is_roofit && !document_.origin.is_own && !shape_places_.empty();
  const bool are_shifts = is_open && as_shifts < as_yields;
  constexpr double kClearlyCloser = 2;
  if (is_open && std::max(as_shifts, as_yields) < kClearlyCloser * std::min(as_shifts, as_yields)) {
    document_.flag_ambiguity(
        shape_places_[0],
        "the contents of the histosys modifiers fit shifts from the nominal yields "
        "about as well as varied yields",
        "read them as varied yields, in RooFit's dialect (--dialect roofit)");
  }
  if (is_open) {
    document_.note("The contents of each histosys are read as {}.",
                   are_shifts ? "shifts from the nominal yields" : "the varied yields");
  }
  auto place = shape_places_.begin();
  for_each_variation([&](hist::Variation& variation, const std::vector<double>& nominal) {
    for (std::size_t bin = 0; bin < nominal.size() && are_shifts; ++bin) {
      variation.low[bin] += nominal[bin];
      variation.high[bin] += nominal[bin];
    }
    (place++)->blame([&] { hist::check_variation(variation, nominal); });
  });
}

void HistFactoryReader::finish() {
  settle_shape_variations();
  if (!fixed_as_negative_.empty()) {
    document_.note("As in RooFit, a bin with a negative yield has no error: {} {} fixed.",
                   in_quotes(fixed_as_negative_), fixed_as_negative_.size() == 1 ? "is" : "are");
  }
  std::vector<std::string> unconstrained;
  for (const hist::Input input : unconstrained_) {
    if (implied_.contains(input) || has_named_constraint_.contains(input)) continue;
    unconstrained.push_back(spec.inputs[input].name());
  }
  if (!unconstrained.empty()) {
    document_.note(
        "The modifiers of {} state no constraint, so they add none; in RooFit's "
        "dialect they would.",
        in_quotes(unconstrained));
  }
  for (const auto& [input, implied] : implied_) {
    if (has_named_constraint_.contains(input)) continue;
    const double count = 1 / std::pow(implied.constraint.scale, 2);
    if (implied.kind == ConstraintKind::kGaussian) {
      spec.gaussian_constraints.push_back(implied.constraint);
    } else if (implied.kind == ConstraintKind::kPoisson) {
      spec.poisson_constraints.push_back({input, count, count});
    }
  }
}

}  // namespace stitch::fit::hs3
