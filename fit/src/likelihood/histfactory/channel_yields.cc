#include <stitch/executor/session.h>
#include <stitch/fit/histfactory.h>

#include "fit/src/likelihood/histfactory/yields.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

Array cell_yields(const hist::Spec& spec) {
  std::vector<double> values;
  values.reserve(spec.inputs.size());
  for (const Quantity& input : spec.inputs) values.push_back(input.value());
  Graph graph;
  const hist::Yields yields(hist::Layout(spec), graph.constant(Array::view(values)));
  return Session(graph, {.engine = Engine::kInterpreted}).evaluate(yields.cells);
}

}  // namespace

std::vector<ChannelYields> channel_yields(const Loss& loss) {
  const support::StandardFloatMode float_mode;
  std::vector<ChannelYields> channels;
  for (const hist::Spec* spec : hist::specs_of(loss)) {
    const Array cells = cell_yields(*spec);
    auto next = cells.values<double>().begin();
    for (const hist::Channel& channel : spec->channels) {
      channels.push_back({channel.name, channel.observed, {}});
      for (const hist::Sample& sample : channel.samples) {
        const auto end = next + std::ssize(sample.nominal);
        channels.back().samples.push_back({sample.name, {next, end}});
        next = end;
      }
    }
  }
  return channels;
}

}  // namespace stitch::fit
