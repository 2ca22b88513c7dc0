#include <fmt/compile.h>
#include <fmt/format.h>
#include <stitch/fit/toys.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "fit/src/formats/results/stored_format.h"
#include "fit/src/model/lists.h"
#include "support/files/output_file.h"
#include "support/host/float_mode.h"
#include "support/json/json.h"
#include "support/json/json_trees.h"

namespace stitch::fit::stored {
struct Number {
  double value;
};
}  // namespace stitch::fit::stored

template <>
struct fmt::formatter<stitch::fit::stored::Number> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(stitch::fit::stored::Number number, auto& context) {
    const double x = number.value;
    if (std::isfinite(x) && x != 0) return fmt::format_to(context.out(), FMT_COMPILE("{}"), x);
    const std::string_view zero = std::signbit(x) ? "-0.0" : "0.0";
    const std::string_view infinity = x > 0 ? R"("inf")" : R"("-inf")";
    return fmt::format_to(context.out(), "{}", x == 0 ? zero : std::isnan(x) ? "null" : infinity);
  }
};

namespace stitch::fit {
namespace {

using JsonValue = nlohmann::ordered_json;
using support::append_member;

JsonValue json_number(double value) {
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

JsonValue numbers(std::span<const double> values) { return transformed(values, json_number); }

JsonValue matrix_rows(std::span<const double> values, std::size_t size) {
  if (values.empty() && size > 0) return nullptr;
  JsonValue rows = JsonValue::array();
  for (std::size_t first = 0; size > 0 && first + size <= values.size(); first += size) {
    rows.push_back(numbers(values.subspan(first, size)));
  }
  return rows;
}

JsonValue json_of(const FittedParameter& parameter, std::size_t index) {
  JsonValue json = {{"value", json_number(parameter.value)},
                    {"error", parameter.error},
                    {"at_limit", parameter.at_limit},
                    {"flat", std::isinf(parameter.error)},
                    {"lower_limit", parameter.limits.lower},
                    {"upper_limit", parameter.limits.upper},
                    {"index", index}};
  if (const std::optional<Interval>& interval = parameter.interval) {
    json["interval"] = {{"lower", interval->lower},
                        {"upper", interval->upper},
                        {"lower_at_limit", interval->lower_at_limit},
                        {"upper_at_limit", interval->upper_at_limit}};
  }
  return json;
}

[[noreturn]] void refuse_unreadable(const std::filesystem::path& path, std::string_view cause) {
  throw FileError(
      fmt::format("cannot write '{}', as it could not be read back: {}", path.string(), cause));
}

void check_file_size(const std::filesystem::path& path, std::size_t bytes) {
  if (bytes <= support::Json::kMaxBytes) return;
  refuse_unreadable(
      path, fmt::format("it is larger than {} MiB; save fewer toys in one file, or no covariance",
                        support::Json::kMaxBytes >> 20U));
}

// Results are plain data, which a program can put into a state that the reader refuses. `check`
// throws FileError then.
template <class Check>
void save_if_readable(const std::filesystem::path& path, const std::string& text, Check check) {
  check_file_size(path, text.size());
  try {
    check();
  } catch (const FileError& error) {
    refuse_unreadable(path, error.what());
  }
  support::write_file<FileError>(path, {text});
}

std::string text_of(const JsonValue& json, int indent = 2) {
  return json.dump(indent, ' ', false, JsonValue::error_handler_t::replace) + '\n';
}

// All of a study that does not depend on its toys.
JsonValue settings_of(const ToyStudy& study) {
  return {{"format", stored::kStudyFormat},
          {"version", stored::kVersion},
          {"seed", study.seed},
          {"names", study.names},
          {"truth", numbers(study.truth)},
          {"fingerprint", study.fingerprint}};
}

// What the reader requires of a study. To read a large one back would take ten times as long as to
// write it.
void check_study(const ToyStudy& study) {
  const std::size_t size = study.names.size();
  const auto is_whole = [&](const ToyFit& toy) {
    return toy.values.size() == size && toy.errors.size() == size;
  };
  if (study.truth.size() != size || !std::ranges::all_of(study.toys, is_whole)) {
    throw FileError("the truth and each toy need one entry for each parameter");
  }
  if (std::set<std::string_view>(study.names.begin(), study.names.end()).size() != size) {
    throw FileError("two parameters have one name");
  }
  if (std::ranges::adjacent_find(study.toys, std::greater_equal(), &ToyFit::number) !=
      study.toys.end()) {
    throw FileError("the toys must come by rising number, each once");
  }
}

}  // namespace

std::string_view stored::name_of(ErrorMethod wanted) {
  for (const auto& [method, name] : kErrorNames) {
    if (method == wanted) return name;
  }
  throw Error("a result's kind of errors is no ErrorMethod");
}

std::string FitResult::to_json() const {
  const support::StandardFloatMode float_mode;
  JsonValue json = {{"format", stored::kResultFormat},
                    {"version", stored::kVersion},
                    {"converged", converged()},
                    {"status", to_string(status)},
                    {"nll", json_number(nll)},
                    {"initial_nll", json_number(initial_nll)},
                    {"distance", json_number(distance)},
                    {"events", json_number(events)},
                    {"evaluations", evaluations},
                    {"errors", stored::name_of(error_method)},
                    {"parameters", JsonValue::object()},
                    {"fixed", JsonValue::object()},
                    {"covariance", matrix_rows(covariance, parameters.size())},
                    {"flat_directions", flat_directions},
                    {"warnings", warnings}};
  for (std::size_t k = 0; k < parameters.size(); ++k) {
    append_member(json["parameters"], parameters[k].name, json_of(parameters[k], k));
  }
  for (const FixedParameter& parameter : fixed)
    append_member(json["fixed"], parameter.name, json_number(parameter.value));
  if (!partial_covariance.empty()) {
    json["partial_covariance"] = matrix_rows(partial_covariance, parameters.size());
  }
  return text_of(json);
}

void FitResult::save(const std::filesystem::path& path) const {
  // The text of a covariance that is sure to be too long may not fit in memory either.
  constexpr std::string_view kShortestLine = "      0.0,\n";
  check_file_size(path, (covariance.size() + partial_covariance.size()) * kShortestLine.size());
  const std::string text = to_json();
  save_if_readable(path, text, [&] { std::ignore = from_json(text); });
}

std::string stored::unfinished_head(const ToyStudy& study) {
  const std::string object = text_of(settings_of(study), -1);
  return fmt::format("{}{},\"fits\":[\n", kUnfinishedStart,
                     object.substr(1, object.rfind('}') - 1));
}

void stored::append_toy_lines(std::string& text, std::span<const ToyFit> toys,
                              std::size_t earlier) {
  // A study may have a million lines, which hold no text of the user's. The JSON library would take
  // 40 % longer over them.
  const auto as_numbers = std::views::transform([](double x) { return Number{x}; });
  fmt::memory_buffer line;
  for (const ToyFit& toy : toys) {
    line.clear();
    fmt::format_to(fmt::appender(line),
                   R"({}{{"number":{},"status":"{}","nll":{},"initial_nll":{},"events":{},)"
                   R"("values":[{}],"errors":[{}]}})"
                   "\n",
                   earlier++ == 0 ? ' ' : ',', toy.number, to_string(toy.status), Number{toy.nll},
                   Number{toy.initial_nll}, Number{toy.events},
                   fmt::join(toy.values | as_numbers, ","),
                   fmt::join(toy.errors | as_numbers, ","));
    text.append(line.data(), line.size());
  }
}

std::string stored::unfinished_tail(std::size_t count) {
  return fmt::format("],\"toys\":{}}}\n", count);
}

std::string ToyStudy::to_json() const {
  const support::StandardFloatMode float_mode;
  JsonValue json = settings_of(*this);
  json["toys"] = toys.size();
  json["converged"] = converged_count();
  json["pulls"] = JsonValue::object();
  for (const std::string& name : names) {
    const Pulls of = pulls(name);
    append_member(json["pulls"], name,
                  {{"mean", of.mean},
                   {"width", of.width},
                   {"mean_error", of.mean_error},
                   {"width_error", of.width_error},
                   {"count", of.values.size()}});
  }
  std::string text = text_of(json);
  text.replace(text.rfind("\n}"), std::string::npos, ",\n  \"fits\": [\n");
  stored::append_toy_lines(text, toys, 0);
  text += "  ]\n}\n";
  return text;
}

void ToyStudy::save(const std::filesystem::path& path) const {
  save_if_readable(path, to_json(), [&] { check_study(*this); });
}

}  // namespace stitch::fit
