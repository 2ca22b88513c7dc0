#include <fmt/format.h>

#include <set>

#include "fit/src/formats/hs3/write/output.h"

// Readers derive the constraints of per-bin modifiers in different ways. So here those modifiers
// imply none, and each constraint is a distribution of its own.

namespace stitch::fit::hs3 {
namespace {

class HistFactoryWriter {
 public:
  HistFactoryWriter(Output& output, const hist::Spec& spec) : output_(output), spec_(spec) {}

  void write() {
    for (const hist::Constraint& c : spec_.gaussian_constraints) {
      constraints_.emplace(
          c.input, output_.add_gaussian_constraint(spec_.inputs[c.input], c.measured, c.scale));
    }
    for (const hist::Constraint& c : spec_.poisson_constraints) {
      constraints_.emplace(
          c.input, output_.add_poisson_constraint(spec_.inputs[c.input] * c.scale, c.measured));
    }
    for (const hist::Channel& channel : spec_.channels) write_channel(channel);
    for (const auto& [input, name] : constraints_) {
      if (!named_by_modifiers_.contains(name)) output_.constraints.push_back(name);
    }
  }

 private:
  void write_channel(const hist::Channel& channel) {
    // Readers order the parameters of several axes differently, so those become one.
    const Histogram flat = channel.observed.axes().size() == 1
                               ? channel.observed
                               : hist::numbered_bins(channel.observed.counts());
    // RooFit keeps the bins with the variable, so each channel needs its own.
    const Axis axis(fmt::format("{}_{}", flat.axes()[0].name(), channel.name),
                    flat.axes()[0].edges());
    const std::vector observables{
        Observable(axis.name(), axis.edges().front(), axis.edges().back())};
    const Histogram observed({axis}, flat.counts());
    const Tree samples = transformed(channel.samples, [&](const hist::Sample& sample) {
      return Tree{{"name", output_.new_name(sample.name)},
                  {"data", contents(sample.nominal)},
                  {"modifiers", modifiers(sample)}};
    });
    output_.models.push_back(output_.add_distribution(
        "model_" + channel.name, "histfactory_dist",
        {{"axes", output_.axes(observed, observables)}, {"samples", samples}}));
    output_.observed.push_back(output_.add_histogram(channel.name, observed, observables));
  }

  static Tree contents(const std::vector<double>& yields) { return {{"contents", yields}}; }

  Tree modifiers(const hist::Sample& sample) {
    if (!sample.shape_variations.empty() || !sample.norm_variations.empty()) {
      if (output_.stops_at_zero == !sample.is_clipped) {
        refuse_to_write("HistFactory models of which only some stop their yields at 0",
                        "write the one from RooFit to a file of its own");
      }
      output_.stops_at_zero = sample.is_clipped;
    }
    Tree list = Tree::array();
    for (const hist::Input input : sample.factors) {
      const std::string name = output_.name_of(spec_.inputs[input]);
      const bool is_plain = node_of(spec_.inputs[input]).arguments.empty();
      list.push_back({{"name", name}, {"type", is_plain ? "normfactor" : "custom"}});
      if (is_plain) list.back()["parameter"] = name;
    }
    for (const hist::Variation& variation : sample.norm_variations) {
      list.push_back(modifier(variation, "normsys", variation.low[0], variation.high[0]));
      if (variation.interpolation == Interpolation::kSmoothExponential) continue;
      list.back()["interpolation"] = code_of(variation, sample);
    }
    for (const hist::Variation& variation : sample.shape_variations) {
      if (variation.interpolation != Interpolation::kSmoothLinear || variation.is_factor) {
        refuse_interpolation(sample);
      }
      list.push_back(
          modifier(variation, "histosys", contents(variation.low), contents(variation.high)));
    }
    for (const std::vector<hist::Input>& inputs : sample.bin_factors)
      list.push_back(per_bin(inputs));
    return list;
  }

  [[noreturn]] static void refuse_interpolation(const hist::Sample& sample) {
    refuse_to_write(fmt::format("an interpolation in the sample '{}'", sample.name),
                    "RooFit would take another; use the default");
  }

  static int code_of(const hist::Variation& variation, const hist::Sample& sample) {
    if (variation.interpolation == Interpolation::kExponential) return 1;
    if (variation.interpolation == Interpolation::kSmoothLinearFactor) return 6;
    // ROOT's shifts of a norm depend on the order of the modifiers.
    refuse_interpolation(sample);
  }

  std::string parameter_name(hist::Input input) {
    if (!node_of(spec_.inputs[input]).arguments.empty()) {
      refuse_to_write("a function as the parameter of a modifier", "use a plain parameter");
    }
    return output_.name_of(spec_.inputs[input]);
  }

  Tree modifier(const hist::Variation& variation, std::string_view type, const Tree& low,
                const Tree& high) {
    const std::string name = parameter_name(variation.input);
    const auto constraint = constraints_.find(variation.input);
    if (constraint == constraints_.end()) {
      refuse_to_write(fmt::format("the {} '{}' without a constraint of its own", type, name),
                      "RooFit would add one");
    }
    named_by_modifiers_.insert(constraint->second);
    return {{"name", name},
            {"type", type},
            {"parameter", name},
            {"constraint_name", constraint->second},
            {"data", {{"lo", low}, {"hi", high}}}};
  }

  Tree per_bin(const std::vector<hist::Input>& inputs) {
    const auto names = transformed(inputs, [&](hist::Input one) { return parameter_name(one); });
    return {{"name", output_.new_name("bin_factors")},
            {"type", "shapesys"},
            {"parameters", names},
            {"constraint_type", "Gauss"},
            {"data", {{"vals", std::vector<double>(inputs.size())}}}};
  }

  Output& output_;
  const hist::Spec& spec_;
  std::multimap<hist::Input, std::string> constraints_;
  std::set<std::string> named_by_modifiers_;
};

}  // namespace

void write_histfactory(Output& output, const hist::Spec& spec) {
  HistFactoryWriter(output, spec).write();
}

}  // namespace stitch::fit::hs3
