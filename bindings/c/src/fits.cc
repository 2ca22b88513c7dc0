#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/minimize.h>

#include <cmath>
#include <mutex>
#include <utility>

#include "bindings/c/src/arrays.h"
#include "bindings/c/src/boundary.h"
#include "bindings/c/src/models.h"

using namespace stitch;
using namespace stitch::c;

struct stitch_result {
  std::string status;
  std::string warnings;
  fit::FitResult content;
  // These are made when they are first asked for, as they may hold a large covariance.
  mutable std::string table;
  mutable std::string json;
  mutable std::mutex mutex;
};

namespace {

fit::FitOptions fit_options_from(const stitch_fit_options* options, const SessionOptions& session) {
  using fit::Covariance;
  using fit::ErrorMethod;
  using fit::Method;
  const stitch_fit_options given =
      read_struct(options, "the fit's options", offsetof(stitch_fit_options, starts));
  const auto count = [](const char* name, std::int64_t value) {
    if (std::in_range<int>(value)) return static_cast<int>(value);
    throw ArgumentError(
        fmt::format("{} is {}, which is out of range; 0 is the default", name, value));
  };
  return {.method =
              chosen(given.method, "the method", {Method::kAuto, Method::kNewton, Method::kLbfgs}),
          .errors = chosen(given.errors, "the kind of errors",
                           {ErrorMethod::kAuto, ErrorMethod::kNone, ErrorMethod::kHesse,
                            ErrorMethod::kSandwich, ErrorMethod::kProfile}),
          .tolerance = given.tolerance != 0 ? given.tolerance : fit::FitOptions().tolerance,
          .max_evaluations = count("max_evaluations", given.max_evaluations),
          .session = session,
          .starts = given.starts != 0 ? count("starts", given.starts) : 1,
          .start_seed = static_cast<std::uint64_t>(given.start_seed),
          .covariance = chosen(count("covariance", given.covariance), "the covariance",
                               {Covariance::kAuto, Covariance::kFull, Covariance::kNone})};
}

const fit::FitResult& fit_of(const stitch_result* result) {
  return required(result, "the result").content;
}

}  // namespace

stitch_status stitch_model_fit(stitch_model* model, const stitch_fit_options* options,
                               stitch_result** result) {
  return making(__func__, result, [&] {
    const fit::Loss& loss = loss_of(model);
    fit::FitResult found = minimize(loss, fit_options_from(options, model->session));
    const std::string status(to_string(found.status));
    return new stitch_result{status, as_lines(found.warnings), std::move(found)};
  });
}

void stitch_result_free(stitch_result* result) { delete result; }

stitch_status stitch_result_summarize(const stitch_result* result, stitch_result_summary* summary) {
  return guarded(__func__, [&] {
    const fit::FitResult& found = fit_of(result);
    write_struct({.converged = found.converged() ? 1 : 0,
                  .evaluations = found.evaluations,
                  .status = result->status.c_str(),
                  .nll = found.nll,
                  .initial_nll = found.initial_nll,
                  .events = found.events,
                  .parameter_count = found.parameters.size(),
                  .warnings = result->warnings.c_str()},
                 summary, "the summary");
  });
}

stitch_status stitch_result_find(const stitch_result* result, const char* name, size_t* index) {
  return making(__func__, index,
                [&] { return fit_of(result).index_of(text_of(name, "the name")); });
}

stitch_status stitch_result_get(const stitch_result* result, size_t index,
                                stitch_parameter* parameter) {
  return guarded(__func__, [&] {
    require_index(index, fit_of(result).parameters.size());
    const fit::FittedParameter& found = result->content.parameters[index];
    const fit::Interval interval = found.interval.value_or(fit::Interval{NAN, NAN});
    write_struct({.name = found.name.c_str(),
                  .value = found.value,
                  .lower = found.limits.lower,
                  .upper = found.limits.upper,
                  .at_limit = found.at_limit ? 1 : 0,
                  .error = found.error,
                  .interval_lower = interval.lower,
                  .interval_upper = interval.upper},
                 parameter, "the parameter");
  });
}

stitch_status stitch_result_covariance(const stitch_result* result, stitch_buffer* covariance) {
  return guarded(__func__, [&] {
    const fit::FitResult& found = fit_of(result);
    const std::size_t count = found.parameters.size();
    if (found.covariance.size() != count * count) {
      throw fit::ModelError(
          "there is no covariance, as the fit failed, computed no errors, or kept only "
          "those; STITCH_COVARIANCE_FULL keeps it at any size");
    }
    const Array matrix = Array::view(found.covariance, {count, count});
    copy_results({&matrix, 1}, listed(covariance, 1, "the buffer"));
  });
}

stitch_status stitch_result_table(const stitch_result* result, const char** text) {
  return making(__func__, text, [&] {
    const fit::FitResult& found = fit_of(result);
    const std::scoped_lock lock(result->mutex);
    if (result->table.empty()) result->table = found.table();
    return result->table.c_str();
  });
}

stitch_status stitch_result_json(const stitch_result* result, const char** text) {
  return making(__func__, text, [&] {
    const fit::FitResult& found = fit_of(result);
    const std::scoped_lock lock(result->mutex);
    if (result->json.empty()) result->json = found.to_json();
    return result->json.c_str();
  });
}
