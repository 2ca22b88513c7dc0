#include <stitch/fit/toys.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

#include "fit/src/formats/results/stored_format.h"
#include "fit/src/model/lists.h"
#include "support/files/file_bytes.h"
#include "support/host/float_mode.h"
#include "support/json/json.h"

namespace stitch::fit {
namespace {

using support::in_quotes;
using support::Json;

double number(const Json& json) {
  if (json.is_null()) return NAN;
  if (json.is_string() && json.string() == "inf") return kInfinity;
  if (json.is_string() && json.string() == "-inf") return -kInfinity;
  return json.number();
}

double number_at(const Json& json, std::string_view key, double if_null = NAN) {
  const std::optional<Json> member = json.find(key);
  return member ? number(*member) : if_null;
}

std::vector<double> per_parameter(const Json& json, std::size_t count) {
  return transformed(json.items(count, "parameter"), number);
}

std::vector<double> square_matrix(const std::optional<Json>& json, std::size_t size) {
  std::vector<double> values;
  if (!json) return values;
  for (const Json& row : json->items(size, "parameter")) {
    const std::vector<double> elements = per_parameter(row, size);
    values.insert(values.end(), elements.begin(), elements.end());
  }
  return values;
}

void check_format(const Json& json, std::string_view format) {
  const std::optional<Json> found = json.find("format");
  if (!found || found->string() != format) {
    json.fail("not a {}: its \"format\" is {}", format,
              found ? in_quotes(found->string()) : "missing");
  }
  const std::uint64_t version = json.at("version").natural_number();
  if (version != stored::kVersion) {
    json.fail(
        "written in version {} of the format, but this stitch reads version {}; use a newer one",
        version, stored::kVersion);
  }
}

FitStatus status_of(const Json& json) {
  for (const FitStatus status : {FitStatus::kConverged, FitStatus::kSaddle, FitStatus::kStalled,
                                 FitStatus::kOutOfEvaluations, FitStatus::kNotFinite}) {
    if (json.string() == to_string(status)) return status;
  }
  json.fail("{} is not the status of a fit", in_quotes(json.string()));
}

ErrorMethod errors_of(const Json& json) {
  for (const auto& [method, name] : stored::kErrorNames) {
    if (json.string() == name) return method;
  }
  json.fail("{} is not a kind of errors", in_quotes(json.string()));
}

Interval interval_of(const Json& json) {
  const bool lower_at_limit = json.at("lower_at_limit").boolean();
  const bool upper_at_limit = json.at("upper_at_limit").boolean();
  return {number_at(json, "lower", lower_at_limit ? -kInfinity : NAN),
          number_at(json, "upper", upper_at_limit ? kInfinity : NAN), lower_at_limit,
          upper_at_limit};
}

// Tools reorder the keys of an object, so each parameter states its row of the covariance.
std::vector<FittedParameter> parameters_of(const Json& json) {
  const std::vector<std::string> names = json.keys();
  std::vector<FittedParameter> parameters(names.size());
  std::vector<bool> is_taken(names.size());
  for (const std::string& name : names) {
    const Json entry = json.at(name);
    const std::uint64_t index = entry.at("index").natural_number();
    if (index >= names.size() || is_taken[index]) {
      entry.at("index").fail("the indices must be 0 to {}, each once", names.size() - 1);
    }
    is_taken[index] = true;
    parameters[index] = {
        name,
        number(entry.at("value")),
        number_at(entry, "error", entry.at("flat").boolean() ? kInfinity : NAN),
        {number_at(entry, "lower_limit", -kInfinity), number_at(entry, "upper_limit", kInfinity)},
        entry.at("at_limit").boolean()};
    if (const std::optional<Json> interval = entry.find("interval")) {
      parameters[index].interval = interval_of(*interval);
    }
  }
  return parameters;
}

FitResult result_of(const Json& json) {
  check_format(json, stored::kResultFormat);
  FitResult result{.status = status_of(json.at("status")),
                   .nll = number_at(json, "nll"),
                   .initial_nll = number_at(json, "initial_nll"),
                   .distance = number_at(json, "distance"),
                   .events = number_at(json, "events"),
                   .evaluations = static_cast<int>(std::min<std::uint64_t>(
                       json.at("evaluations").natural_number(), std::numeric_limits<int>::max())),
                   .parameters = parameters_of(json.at("parameters")),
                   .error_method = errors_of(json.at("errors")),
                   .warnings = json.at("warnings").strings()};
  const Json fixed = json.at("fixed");
  for (const std::string& name : fixed.keys())
    result.fixed.push_back({name, number(fixed.at(name))});
  const std::size_t size = result.parameters.size();
  result.covariance = square_matrix(json.find("covariance"), size);
  result.partial_covariance = square_matrix(json.find("partial_covariance"), size);
  for (const Json& direction : json.at("flat_directions").items()) {
    result.flat_directions.push_back(per_parameter(direction, size));
  }
  return result;
}

ToyStudy study_of(const Json& json) {
  check_format(json, stored::kStudyFormat);
  ToyStudy study{.seed = json.at("seed").natural_number(), .names = json.at("names").strings()};
  const std::size_t size = study.names.size();
  study.truth = per_parameter(json.at("truth"), size);
  if (const std::optional<Json> fingerprint = json.find("fingerprint")) {
    for (const std::string& key : fingerprint->keys()) {
      study.fingerprint[key] = fingerprint->at(key).string();
    }
  }
  const Json fits = json.at("fits");
  for (const Json& fit : fits.items(json.at("toys").natural_number(), "toy")) {
    study.toys.push_back({fit.at("number").natural_number(), status_of(fit.at("status")),
                          number_at(fit, "nll"), number_at(fit, "initial_nll"),
                          number_at(fit, "events"), per_parameter(fit.at("values"), size),
                          per_parameter(fit.at("errors"), size)});
  }
  if (json.has("unfinished")) std::ranges::sort(study.toys, {}, &ToyFit::number);
  const auto pair = std::ranges::adjacent_find(study.toys, std::greater_equal(), &ToyFit::number);
  if (pair != study.toys.end()) {
    fits.fail("the toys must come by rising number, each once, but {} follows {}", pair[1].number,
              pair[0].number);
  }
  return study;
}

// Keeps the whole lines of toys in an unfinished study, and gives them a last line. A kill may have
// cut it anywhere, and a power cut may have left zeros at its end.
std::string mended(std::string text) {
  text.resize(std::min(text.size(), text.find('\0')));
  std::size_t end = text.find('\n');
  if (end == std::string::npos || !std::string_view(text).substr(0, end).ends_with('['))
    return text;
  std::size_t count = 0;
  for (; text[end + 1] != ']'; ++count) {
    const std::size_t next = text.find('\n', end + 1);
    if (next == std::string::npos) break;
    end = next;
  }
  text.resize(end + 1);
  text += stored::unfinished_tail(count);
  return text;
}

// The text of a file if it is an unfinished study, which may grow while it is read.
std::optional<std::string> unfinished_text(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error || size > Json::kMaxBytes) return std::nullopt;
  std::ifstream file(path, std::ios::binary);
  std::string text(stored::kUnfinishedStart.size(), '\0');
  file.read(text.data(), std::ssize(text));
  if (text != stored::kUnfinishedStart) return std::nullopt;
  text.resize(size);
  file.seekg(0).read(text.data(), std::ssize(text));
  if (file.bad()) throw FileError(path.string() + ": reading it has failed");
  return text;
}

}  // namespace

FitResult FitResult::from_json(std::string_view text) {
  const support::StandardFloatMode float_mode;
  return result_of(Json::parse(text, "the JSON text"));
}

FitResult FitResult::load(const std::filesystem::path& path) {
  const support::StandardFloatMode float_mode;
  return result_of(Json::read(path));
}

ToyStudy ToyStudy::from_json(std::string_view text) {
  const support::StandardFloatMode float_mode;
  const bool is_unfinished = text.starts_with(stored::kUnfinishedStart);
  return study_of(Json::parse(is_unfinished ? mended(std::string(text)) : text, "the JSON text"));
}

ToyStudy ToyStudy::load(const std::filesystem::path& path) {
  const support::StandardFloatMode float_mode;
  return support::within_memory(path, [&] {
    std::optional<std::string> text = unfinished_text(path);
    return study_of(text ? Json::parse(mended(std::move(*text)), path.string()) : Json::read(path));
  });
}

}  // namespace stitch::fit
