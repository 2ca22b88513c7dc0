#pragma once

#include <stitch/fit/histfactory.h>

#include <vector>

#include "fit/src/plot/spectrum.h"

namespace stitch::fit::detail {

/// One spectrum for each of the channel's observables. `bins` is as in PlotOptions.
std::vector<Spectrum> project(const ModelChannel& channel, std::size_t bins);

/// All channels side by side. Samples of one name share a layer.
Spectrum stack(const std::vector<ChannelYields>& channels);

}  // namespace stitch::fit::detail
