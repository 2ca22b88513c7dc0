#include <fmt/format.h>
#include <stitch/fit/histfactory.h>
#include <stitch/fit/model_file.h>

#include <algorithm>
#include <numeric>

#include "fit/src/likelihood/blinded.h"
#include "fit/src/model/description.h"
#include "fit/src/model/lists.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

double total(const std::vector<double>& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 0.0);
}

std::string label_of(const Quantity& quantity) {
  if (!quantity.name().empty()) return quantity.name();
  std::vector<std::string> names;
  for (const Observable& observable : quantity.observables()) names.push_back(observable.name());
  for (const Parameter& parameter : quantity.parameters()) names.push_back(parameter.name());
  return names.empty() ? fmt::format("{:g}", quantity.value())
                       : fmt::format("f({})", fmt::join(names, ", "));
}

void add_density(std::string& text, const Density& density, std::size_t depth) {
  const DensityDescription& description = describe(density);
  const std::vector<std::string> labels = transformed(description.arguments, label_of);
  text +=
      fmt::format("{:{}}{}{}{}({})\n", "", 2 * depth, description.name,
                  description.name.empty() ? "" : ": ", description.kind, fmt::join(labels, ", "));
  for (const Density& part : description.parts) add_density(text, part, depth + 1);
}

void add_channel(std::string& text, const ModelChannel& channel, bool has_data) {
  std::string data = "no data";
  if (channel.histogram && has_data) {
    data = fmt::format("{:g} events in {} bins", total(channel.histogram->counts()),
                       channel.histogram->counts().size());
  } else if (channel.events && has_data) {
    data = fmt::format("{} {}events", channel.events->size(),
                       channel.events->is_weighted() ? "weighted " : "");
  }
  text += fmt::format("\nchannel {}: {}", channel.name, data);
  for (const Observable& observable : channel.density.observables()) {
    text += fmt::format(", {} in [{:g}, {:g}]", observable.name(), observable.lower(),
                        observable.upper());
  }
  if (!channel.range.is_everything()) text += "; fit range: " + to_string(channel.range);
  text += '\n';
  add_density(text, channel.density, 1);
}

void add_channel(std::string& text, const ChannelYields& channel, bool is_blinded) {
  text += fmt::format("\nchannel {}: {:g} events in {} bins\n", channel.name,
                      total(channel.observed.counts()), channel.observed.counts().size());
  for (const ChannelYields::Sample& sample : channel.samples) {
    text += is_blinded ? fmt::format("  {}\n", sample.name)
                       : fmt::format("  {}: {:g} expected\n", sample.name, total(sample.expected));
  }
}

void add_parameters(std::string& text, const std::vector<Parameter>& parameters) {
  constexpr std::size_t kWidestColumn = 80;
  std::size_t width = 0;
  for (const Parameter& parameter : parameters) width = std::max(width, parameter.name().size());
  width = std::min(width, kWidestColumn);
  const auto fixed = std::ranges::count_if(parameters, &Parameter::is_fixed);
  text += fmt::format("\nparameters: {} free, {} fixed\n", std::ssize(parameters) - fixed, fixed);
  for (const Parameter& parameter : parameters) {
    text += fmt::format("  {:{}}  {:>12g}  {}\n", parameter.name(), width, parameter.value(),
                        parameter.is_fixed()
                            ? "fixed"
                            : fmt::format("in [{:g}, {:g}]", parameter.lower(), parameter.upper()));
  }
}

}  // namespace

std::string to_string(const Model& model) {
  const support::StandardFloatMode float_mode;
  std::string text = fmt::format("format: {}\n", model.format);
  if (!model.measurement.empty()) text += fmt::format("measurement: {}\n", model.measurement);
  if (model.parameter_of_interest) {
    text += fmt::format("parameter of interest: {}\n", model.parameter_of_interest->name());
  }
  for (const ModelChannel& channel : model.channels) add_channel(text, channel, model.has_data);
  // Yields at a known blinded value would show the offset, so only their names are listed.
  const bool is_blinded = !blinded_parameters(model.loss).empty();
  const ShowBlinded true_values;
  for (const ChannelYields& channel : channel_yields(model.loss))
    add_channel(text, channel, is_blinded);
  add_parameters(text, model.loss.parameters());
  // Names come from the file, and must not reach a terminal as commands.
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' && c != '\n'; }, '?');
  return text;
}

}  // namespace stitch::fit
