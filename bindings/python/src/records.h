#pragma once

#include <nanobind/stl/map.h>
#include <stitch/fit.h>
#include <stitch/fit/density_families.h>
#include <stitch/fit/parameter_state.h>
#include <stitch/nn.h>

#include <tuple>

#include "bindings/python/src/casters.h"

// A struct that has `fields` here reaches Python as a tuple of them, also within a list, an
// optional or another such struct. The order is that of the package's class of the same name.

namespace stitch::python {

inline auto fields(const ValueType& t) { return std::tuple(sizes_of(t.shape), t.dtype); }
inline auto fields(const NamedValue& v) { return std::tie(v.name, v.value); }
inline auto fields(const LoadedGraph& g) { return std::tie(g.graph, g.inputs, g.outputs); }
inline auto fields(const PrunedGraph& g) { return std::tie(g.graph, g.inputs, g.outputs); }
inline auto fields(const ConcreteFunction& f) { return std::tie(f.graph, f.inputs, f.outputs); }
inline auto fields(const FunctionStatistics& s) { return std::tie(s.hits, s.misses, s.traces); }
inline auto fields(const GraphFileSummary::Entry& e) {
  return std::tuple(e.name, sizes_of(e.shape), e.dtype);
}
inline auto fields(const GraphFileSummary& f) {
  return std::tie(f.format_version, f.inputs, f.variables, f.outputs, f.op_counts, f.user_ops,
                  f.key_callbacks);
}
inline auto fields(const SessionStatistics& s) {
  return std::tie(s.plans_made, s.plans_reused, s.loops_compiled, s.loops_interpreted,
                  s.loops_skipped, s.loops_parallel, s.scans_compiled, s.step_tasks, s.calls_run,
                  s.calls_skipped, s.pinned_hits, s.pinned_misses, s.bytes_held, s.peak_bytes,
                  s.device_launches, s.device_graph_launches, s.bytes_to_device,
                  s.bytes_from_device);
}

inline auto fields(const fit::Range& r) { return std::tie(r.lower, r.upper); }
inline auto fields(const fit::ChannelYields::Sample& s) { return std::tie(s.name, s.expected); }
inline auto fields(const fit::ChannelYields& c) { return std::tie(c.name, c.observed, c.samples); }
inline auto fields(const fit::detail::HiddenState& s) {
  return std::tie(s.stated_value, s.hard_limits.lower, s.hard_limits.upper);
}
inline auto fields(const fit::detail::DensityArgument& a) {
  return std::tuple(a.name, int{a.kind}, a.default_value);
}
inline auto fields(const fit::detail::DensitySignature& s) {
  return std::tie(s.name, s.arguments, s.doc);
}
inline auto fields(const fit::RowCounts& r) {
  return std::tie(r.read, r.missing_value, r.failed_selection, r.outside_range, r.kept);
}
inline auto fields(const fit::ModelChannel& c) {
  return std::tie(c.name, c.density, c.events, c.histogram);
}

inline auto fields(const fit::FixedParameter& p) { return std::tie(p.name, p.value); }
inline auto fields(const fit::Estimate& e) { return std::tie(e.value, e.error); }
inline auto fields(const fit::ScanPoint& p) { return std::tie(p.value, p.delta_nll, p.converged); }
inline auto fields(const fit::ContourPoint& p) {
  return std::tie(p.x, p.y, p.at_limit, p.converged);
}
inline auto fields(const fit::Interval& i) {
  return std::tie(i.lower, i.upper, i.lower_at_limit, i.upper_at_limit);
}
inline auto fields(const fit::FittedParameter& p) {
  return std::tie(p.name, p.value, p.error, p.limits, p.at_limit, p.interval);
}
inline auto fields(const fit::GoodnessOfFit& g) {
  return std::tie(g.chi_squared, g.degrees_of_freedom, g.p_value);
}
inline auto fields(const fit::Pulls& p) {
  return std::tie(p.values, p.mean, p.mean_error, p.width, p.width_error);
}

inline auto fields(const fit::Band& band) { return std::tuple_cat(band); }
inline auto fields(const fit::ClsResult& r) {
  return std::tie(r.value, r.observed, r.expected, r.cl_sb, r.cl_b, r.test_statistic, r.converged,
                  r.warnings, r.toys, r.observed_error, r.expected_errors, r.cl_sb_error,
                  r.cl_b_error);
}
inline auto fields(const fit::UpperLimit& u) {
  return std::tie(u.observed, u.expected, u.scan, u.converged, u.warnings, u.toys, u.observed_error,
                  u.expected_errors);
}
inline auto fields(const fit::Significance& z) {
  return std::tie(z.observed, z.p_value, z.expected, z.converged, z.warnings, z.toys,
                  z.observed_error, z.p_value_error, z.expected_signal);
}

inline auto fields(const nn::Applied& a) { return std::tie(a.outputs, a.state_updates); }
inline auto fields(const nn::Decoded& d) { return std::tie(d.tokens, d.log_probability); }
inline auto fields(const nn::History& h) { return std::tie(h.columns, h.rows); }
inline auto fields(const nn::TrainResult& r) {
  return std::tie(r.first_step, r.steps, r.history, r.values, r.model_file, r.taken, r.notes);
}

template <class T>
concept Record = requires(const T& record) { python::fields(record); };

}  // namespace stitch::python

template <stitch::python::Record T>
struct nanobind::detail::type_caster<T> {
  static constexpr auto Name = const_name("tuple");  // NOLINT(readability-identifier-naming)

  static handle from_cpp(const T& record, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    const auto to_tuple = [](const auto&... each) { return nb::make_tuple(each...); };
    return or_python_error([&] { return std::apply(to_tuple, stitch::python::fields(record)); });
  }
};
