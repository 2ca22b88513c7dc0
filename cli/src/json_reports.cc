#include "cli/src/json_reports.h"

#include <stitch/fit/histfactory.h>

#include <nlohmann/json.hpp>

namespace stitch::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

void add_rows(Json& json, const std::optional<fit::RowCounts>& rows) {
  if (!rows) return;
  json["rows"] = {{"read", rows->read},
                  {"kept", rows->kept},
                  {"missing_value", rows->missing_value},
                  {"failed_selection", rows->failed_selection},
                  {"outside_range", rows->outside_range}};
}

Json json_of(const fit::ClsResult& test) {
  return {{"mu", test.value},
          {"observed", test.observed},
          {"expected", test.expected},
          {"cl_sb", test.cl_sb},
          {"cl_b", test.cl_b},
          {"test_statistic", test.test_statistic},
          {"converged", test.converged},
          {"toys", test.toys},
          {"observed_error", test.observed_error},
          {"expected_errors", test.expected_errors},
          {"cl_sb_error", test.cl_sb_error},
          {"cl_b_error", test.cl_b_error}};
}

Json json_of(const fit::ModelChannel& channel) {
  Json json = {{"name", channel.name},
               {"density", channel.density.name()},
               {"extended", channel.density.is_extended()},
               {"observables", Json::object()}};
  for (const fit::Observable& observable : channel.density.observables()) {
    json["observables"][observable.name()] = {{"lower", observable.lower()},
                                              {"upper", observable.upper()}};
  }
  if (channel.events) json["events"] = channel.events->size();
  if (channel.histogram) json["bins"] = channel.histogram->counts().size();
  return json;
}

Json json_of(const fit::ChannelYields& channel) {
  Json json = {{"name", channel.name},
               {"bins", channel.observed.counts().size()},
               {"observed", channel.observed.counts()},
               {"samples", Json::object()}};
  for (const auto& sample : channel.samples) json["samples"][sample.name] = sample.expected;
  return json;
}

Json json_of(const std::vector<GraphFileSummary::Entry>& entries) {
  Json list = Json::array();
  for (const auto& [name, dtype, shape] : entries) {
    Json sizes = Json::array();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      sizes.push_back(shape[axis] == kDynamic ? Json() : Json(shape[axis]));
    }
    list.push_back({{"name", name}, {"dtype", to_string(dtype)}, {"shape", sizes}});
  }
  return list;
}

template <class T>
Json nested(std::span<const T> values, const Shape& shape, int axis = 0) {
  if (axis == shape.rank()) return values[0];
  Json list = Json::array();
  const auto count = static_cast<std::size_t>(shape[axis]);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t size = values.size() / count;
    list.push_back(nested(values.subspan(i * size, size), shape, axis + 1));
  }
  return list;
}

Json json_of(const Array& array) {
  if (array.dtype() == DType::kFloat64) return nested(array.values<double>(), array.shape());
  if (array.dtype() == DType::kFloat32) return nested(array.values<float>(), array.shape());
  if (array.dtype() == DType::kInt64) return nested(array.values<std::int64_t>(), array.shape());
  return nested(array.values<bool>(), array.shape());
}

}  // namespace

std::string to_json(const fit::FitResult& result, const std::optional<fit::RowCounts>& rows,
                    const std::optional<fit::GoodnessOfFit>& goodness) {
  if (!rows && !goodness) return result.to_json();
  Json json = Json::parse(result.to_json());
  add_rows(json, rows);
  if (goodness) {
    json["goodness"] = {{"chi_squared", goodness->chi_squared},
                        {"degrees_of_freedom", goodness->degrees_of_freedom},
                        {"p_value", goodness->p_value}};
  }
  return text_of(json);
}

std::string to_json(const Scan& scan) {
  Json json = {{"parameter", scan.parameter}, {"converged", scan.converged},
               {"best", scan.best},           {"nll", scan.nll},
               {"interval", nullptr},         {"points", Json::array()}};
  if (const auto& interval = scan.interval) {
    json["interval"] = {{"lower", interval->lower},
                        {"upper", interval->upper},
                        {"lower_at_limit", interval->lower_at_limit},
                        {"upper_at_limit", interval->upper_at_limit}};
  }
  for (const fit::ScanPoint& point : scan.points) {
    json["points"].push_back(
        {{"value", point.value}, {"delta_nll", point.delta_nll}, {"converged", point.converged}});
  }
  return text_of(json);
}

std::string to_json(const std::string& parameter, const fit::ClsResult& test) {
  Json json = {{"parameter", parameter}};
  json.update(json_of(test));
  json["warnings"] = test.warnings;
  return text_of(json);
}

std::string to_json(const fit::UpperLimit& limit) {
  Json json = {{"parameter", limit.parameter},
               {"confidence", limit.confidence},
               {"observed", limit.observed},
               {"expected", limit.expected},
               {"converged", limit.converged},
               {"warnings", limit.warnings},
               {"toys", limit.toys},
               {"observed_error", limit.observed_error},
               {"expected_errors", limit.expected_errors},
               {"scan", Json::array()}};
  for (const fit::ClsResult& test : limit.scan) json["scan"].push_back(json_of(test));
  return text_of(json);
}

std::string to_json(const std::string& parameter, const fit::Significance& significance) {
  return text_of({{"parameter", parameter},
                  {"observed", significance.observed},
                  {"p_value", significance.p_value},
                  {"expected", significance.expected},
                  {"converged", significance.converged},
                  {"warnings", significance.warnings},
                  {"toys", significance.toys},
                  {"observed_error", significance.observed_error},
                  {"p_value_error", significance.p_value_error},
                  {"mu", significance.expected_signal}});
}

std::string to_json(const fit::ToyStudy& study, bool was_interrupted) {
  Json json = {{"toys", study.toys.size()},
               {"converged", study.converged_count()},
               {"seed", study.seed},
               {"interrupted", was_interrupted},
               {"pulls", Json::object()}};
  for (std::size_t i = 0; i < study.names.size(); ++i) {
    const fit::Pulls pulls = study.pulls(study.names[i]);
    json["pulls"][study.names[i]] = {{"mean", pulls.mean},
                                     {"width", pulls.width},
                                     {"mean_error", pulls.mean_error},
                                     {"width_error", pulls.width_error},
                                     {"count", pulls.values.size()},
                                     {"truth", study.truth[i]}};
  }
  return text_of(json);
}

std::string to_json(const fit::Model& model) {
  Json json = {{"format", model.format},
               {"measurement", model.measurement},
               {"parameter_of_interest", nullptr},
               {"has_data", model.has_data},
               {"events", model.loss.event_count()},
               {"channels", Json::array()},
               {"parameters", Json::object()}};
  if (const auto& signal = model.parameter_of_interest)
    json["parameter_of_interest"] = signal->name();
  for (const auto& channel : model.channels) json["channels"].push_back(json_of(channel));
  for (const auto& channel : channel_yields(model.loss))
    json["channels"].push_back(json_of(channel));
  for (const fit::Parameter& parameter : model.loss.parameters()) {
    json["parameters"][parameter.name()] = {{"value", parameter.value()},
                                            {"lower_limit", parameter.lower()},
                                            {"upper_limit", parameter.upper()},
                                            {"fixed", parameter.is_fixed()}};
  }
  add_rows(json, model.rows);
  return text_of(json);
}

std::string to_json(const NamedNumbers& timings, const fit::FitResult& result) {
  Json json;
  for (const auto& [name, milliseconds] : timings) json[name + "_ms"] = milliseconds;
  json.update({{"converged", result.converged()},
               {"evaluations", result.evaluations},
               {"events", result.events},
               {"free_parameters", result.parameters.size()}});
  return text_of(json);
}

std::string to_json(const GraphFileSummary& summary) {
  return text_of({{"format", "stored graph"},
                  {"version", summary.format_version},
                  {"inputs", json_of(summary.inputs)},
                  {"variables", json_of(summary.variables)},
                  {"outputs", json_of(summary.outputs)},
                  {"op_counts", summary.op_counts},
                  {"user_ops", summary.user_ops},
                  {"key_callbacks", summary.key_callbacks}});
}

std::string to_json(const nn::TrainResult& result, bool was_interrupted) {
  Json metrics;
  for (std::size_t i = 1; i < result.history.columns.size(); ++i) {
    metrics[result.history.columns[i]] = result.history.rows.back()[i];
  }
  return text_of({{"steps", result.steps},
                  {"first_step", result.first_step},
                  {"interrupted", was_interrupted},
                  {"metrics", metrics},
                  {"model_file", result.model_file.string()},
                  {"taken", result.taken},
                  {"notes", result.notes}});
}

std::string to_json(const NamedArrays& arrays) {
  Json json = Json::object();
  for (const auto& [name, array] : arrays) json[name] = json_of(array);
  return text_of(json);
}

}  // namespace stitch::cli
