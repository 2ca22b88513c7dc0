#pragma once

#include <nanobind/stl/function.h>
#include <stitch/fit/minimize.h>

#include "bindings/python/src/module.h"

namespace stitch::python {

void bind_profiles(nb::module_& module);
void bind_toys(nb::module_& module);
void bind_limits(nb::module_& module);

using Progress = std::optional<std::function<bool(std::uint64_t done, std::uint64_t total)>>;

/// Takes the last of the options, and throws a TypeError if one is unknown.
fit::FitOptions read_fit_options(Options& options);
nb::object to_tuple(const std::optional<fit::Interval>& interval);

}  // namespace stitch::python
