#include "fit/src/likelihood/histfactory/builder.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "fit/src/likelihood/require.h"
#include "fit/src/model/arrays/arrays.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

using detail::HistFactoryState;
using hist::ParameterSet;
using hist::Role;

struct Convention {
  std::string_view modifier;
  bool is_per_bin;
  double start;
  Range limits;
};

const Convention& convention_of(Role role) {
  static constexpr std::array<Convention, 6> kByRole{{
      {"normfactor", false, 1, {0, 10}},
      {"lumi", false, 1, {0, 10}},
      {"normsys or histosys", false, 0, {-5, 5}},
      {"shapefactor", true, 1, {0, 10}},
      {"shapesys", true, 1, {1e-10, 10}},
      {"staterror", true, 1, {1e-10, 10}},
  }};
  return kByRole[static_cast<std::size_t>(role)];
}

// The parameters that `name` has so far.
std::size_t known_count(const HistFactoryState& state, const std::string& name, Role role) {
  require(!name.empty(), "a modifier needs a name");
  const auto known = state.sets.find(name);
  if (known == state.sets.end()) return 0;
  require(known->second.role == role, "'{}' is both a {} and a {}; give them different names", name,
          convention_of(known->second.role).modifier, convention_of(role).modifier);
  return known->second.parameters.size();
}

// The set of that name, grown to `count` parameters.
ParameterSet& grown_set(HistFactoryState& state, const std::string& name, Role role,
                        std::size_t count) {
  const Convention& convention = convention_of(role);
  std::vector<Parameter> added;
  for (std::size_t i = known_count(state, name, role); i < count; ++i) {
    added.emplace_back(convention.is_per_bin ? fmt::format("{}[{}]", name, i) : name,
                       convention.start, convention.limits.lower, convention.limits.upper);
    make_limits_soft(added.back());
    require(!state.parameters.contains(added.back().name()),
            "two modifiers have a parameter named '{}'; rename one", added.back().name());
  }
  ParameterSet& set = state.sets[name];
  set.role = role;
  for (const Parameter& parameter : added) {
    set.parameters.push_back(parameter);
    state.parameters.emplace(parameter.name(), parameter);
  }
  return set;
}

hist::Input systematic(HistFactoryState& state, const std::string& name) {
  ParameterSet& set = grown_set(state, name, Role::kSystematic, 1);
  set.measured = {0};
  set.scales = {1};
  return state.spec.input(set.parameters[0]);
}

void add_bin_factors(hist::Spec& spec, hist::Sample& sample, const ParameterSet& set,
                     std::size_t first) {
  std::vector<hist::Input>& inputs = sample.bin_factors.emplace_back();
  for (std::size_t bin = 0; bin < sample.nominal.size(); ++bin) {
    inputs.push_back(spec.input(set.parameters[first + bin]));
  }
}

void check_bin_errors(const hist::Sample& sample, const std::vector<double>& errors) {
  require(errors.size() == sample.nominal.size(),
          "there are {} errors, but the sample '{}' has {} bins", errors.size(), sample.name,
          sample.nominal.size());
  hist::check_errors(errors);
}

// pyhf keeps the constraint of a bin that it fixes, with a scale of 1.
void constrain_bin(ParameterSet& set, std::size_t i, bool is_usable, double scale) {
  set.scales.resize(set.parameters.size());
  set.measured.resize(set.parameters.size());
  set.scales[i] = is_usable ? scale : 1;
  set.measured[i] = set.role == Role::kShapeSys ? set.scales[i] : 1;
  is_usable ? set.parameters[i].release() : set.parameters[i].fix();
}

}  // namespace

Loss HistFactoryState::loss_with_constraints(hist::Spec model) const {
  require(!model.channels.empty(), "the HistFactory model has no channel");
  for (const hist::Channel& channel : model.channels) {
    require(!channel.samples.empty(), "the channel '{}' has no sample", channel.name);
  }
  for (const auto& [name, set] : sets) {
    auto& list =
        set.role == Role::kShapeSys ? model.poisson_constraints : model.gaussian_constraints;
    for (std::size_t i = 0; i < set.scales.size(); ++i) {
      list.push_back({model.input(set.parameters[i]), set.measured[i], set.scales[i]});
    }
  }
  return hist::make_loss(std::move(model));
}

HistFactory::HistFactory() : state_(std::make_shared<HistFactoryState>()) {}

HistFactory::Channel HistFactory::channel(std::string name, std::vector<double> observed) const {
  const support::StandardFloatMode float_mode;
  std::vector<hist::Channel>& channels = state_->spec.channels;
  require(!state_->channel_names.contains(name), "there is already a channel named '{}'", name);
  hist::check_counts(observed);
  state_->channel_names.insert(name);
  channels.push_back({std::move(name), hist::numbered_bins(std::move(observed)), {}});
  return {state_, channels.size() - 1};
}

Loss HistFactory::loss() const {
  const support::StandardFloatMode float_mode;
  return state_->loss_with_constraints(state_->spec);
}

Parameter HistFactory::parameter(const std::string& name) const {
  const auto found = state_->parameters.find(name);
  if (found != state_->parameters.end()) return found->second;
  throw ModelError(fmt::format(
      "the model has no parameter '{}'{}", name,
      state_->sets.contains(name) ? fmt::format("; that of the first bin is '{}[0]'", name) : ""));
}

HistFactory::Sample HistFactory::Channel::sample(std::string name,
                                                 std::vector<double> yields) const {
  const support::StandardFloatMode float_mode;
  hist::Channel& channel = state_->spec.channels[index_];
  require(!state_->sample_names.contains({index_, name}),
          "the channel '{}' already has a sample named '{}'", channel.name, name);
  require(yields.size() == channel.observed.counts().size(),
          "the sample '{}' has {} yields, but the channel '{}' has {} bins", name, yields.size(),
          channel.name, channel.observed.counts().size());
  require(std::ranges::all_of(yields, [](double yield) { return std::isfinite(yield); }),
          "the sample '{}' has a yield that is not finite", name);
  state_->sample_names.emplace(index_, name);
  channel.samples.push_back({.name = std::move(name), .nominal = std::move(yields)});
  return {state_, index_, channel.samples.size() - 1};
}

HistFactory::Sample HistFactory::Sample::scaled_by(const Quantity& factor) const {
  if (!factor.observables().empty()) {
    throw ModelError(fmt::format("a sample's factor cannot depend on the observable '{}'",
                                 factor.observables().front().name()));
  }
  hist::Sample& sample = state_->sample(channel_, index_);
  if (!is_array(factor)) {
    sample.factors.push_back(state_->spec.input(factor));
    return *this;
  }
  require(factor.shape() == Shape{sample.nominal.size()},
          "the sample '{}' has {} bins, but its factor, {}, has shape {}", sample.name,
          sample.nominal.size(), label_of(factor), to_string(factor.shape()));
  sample.bin_factors.push_back(transformed(
      elements_of({factor}), [&](const Quantity& one) { return state_->spec.input(one); }));
  return *this;
}

HistFactory::Sample HistFactory::Sample::normfactor(const std::string& name) const {
  return scaled_by(grown_set(*state_, name, Role::kNormFactor, 1).parameters[0]);
}

HistFactory::Sample HistFactory::Sample::lumi(double error, const std::string& name) const {
  const support::StandardFloatMode float_mode;
  require(std::isfinite(error) && error > 0, "the error of '{}' is {}, but must be positive", name,
          error);
  if (known_count(*state_, name, Role::kLumi) > 0 && state_->sets[name].scales[0] != error) {
    throw ModelError(fmt::format("'{}' has an error of {} here, but of {} in another sample", name,
                                 error, state_->sets[name].scales[0]));
  }
  ParameterSet& set = grown_set(*state_, name, Role::kLumi, 1);
  set.measured = {1};
  set.scales = {error};
  return scaled_by(set.parameters[0]);
}

HistFactory::Sample HistFactory::Sample::normsys(const std::string& name, double low, double high,
                                                 Interpolation interpolation) const {
  const support::StandardFloatMode float_mode;
  hist::Variation variation{0, interpolation, {low}, {high}};
  hist::check_variation(variation, {1});
  variation.input = systematic(*state_, name);
  state_->sample(channel_, index_).norm_variations.push_back(std::move(variation));
  return *this;
}

HistFactory::Sample HistFactory::Sample::histosys(const std::string& name, std::vector<double> low,
                                                  std::vector<double> high,
                                                  Interpolation interpolation) const {
  const support::StandardFloatMode float_mode;
  hist::Sample& sample = state_->sample(channel_, index_);
  hist::Variation variation{0, interpolation, std::move(low), std::move(high)};
  hist::check_variation(variation, sample.nominal);
  variation.input = systematic(*state_, name);
  sample.shape_variations.push_back(std::move(variation));
  return *this;
}

HistFactory::Sample HistFactory::Sample::shapefactor(const std::string& name) const {
  hist::Sample& sample = state_->sample(channel_, index_);
  const std::size_t known = known_count(*state_, name, Role::kShapeFactor);
  require(known == 0 || known == sample.nominal.size(),
          "the shapefactor '{}' has {} bins here, but {} in another sample", name,
          sample.nominal.size(), known);
  add_bin_factors(state_->spec, sample,
                  grown_set(*state_, name, Role::kShapeFactor, sample.nominal.size()), 0);
  return *this;
}

HistFactory::Sample HistFactory::Sample::shapesys(const std::string& name,
                                                  const std::vector<double>& errors) const {
  const support::StandardFloatMode float_mode;
  hist::Sample& sample = state_->sample(channel_, index_);
  check_bin_errors(sample, errors);
  require(known_count(*state_, name, Role::kShapeSys) == 0,
          "the shapesys '{}' is used twice; it belongs to one sample", name);
  ParameterSet& set = grown_set(*state_, name, Role::kShapeSys, errors.size());
  for (std::size_t bin = 0; bin < errors.size(); ++bin) {
    set.yields.push_back(sample.nominal[bin]);
    set.variances.push_back(errors[bin] * errors[bin]);
    const double count = std::pow(sample.nominal[bin] / errors[bin], 2);
    constrain_bin(set, bin, sample.nominal[bin] > 0 && std::isnormal(count), count);
  }
  add_bin_factors(state_->spec, sample, set, 0);
  return *this;
}

HistFactory::Sample HistFactory::Sample::staterror(const std::string& name,
                                                   const std::vector<double>& errors) const {
  const support::StandardFloatMode float_mode;
  hist::Sample& sample = state_->sample(channel_, index_);
  check_bin_errors(sample, errors);
  const std::size_t known = known_count(*state_, name, Role::kStatError);
  const bool has_channel = known > 0 && state_->sets[name].channel_starts.contains(channel_);
  ParameterSet& set =
      grown_set(*state_, name, Role::kStatError, has_channel ? known : known + errors.size());
  const std::size_t first = set.channel_starts.try_emplace(channel_, known).first->second;
  set.yields.resize(set.parameters.size());
  set.variances.resize(set.parameters.size());
  for (std::size_t bin = 0; bin < errors.size(); ++bin) {
    const double yield = set.yields[first + bin] += sample.nominal[bin];
    const double width = std::sqrt(set.variances[first + bin] += errors[bin] * errors[bin]) / yield;
    constrain_bin(set, first + bin, yield > 0 && std::isnormal(width), width);
  }
  add_bin_factors(state_->spec, sample, set, first);
  return *this;
}

}  // namespace stitch::fit
