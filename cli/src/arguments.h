#pragma once

#include <stitch/fit/limits.h>
#include <stitch/fit/model_file.h>
#include <stitch/fit/plot.h>

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace stitch::cli {

enum class ExitStatus : std::uint8_t { kDone = 0, kFailed = 1, kBadInput = 2, kInterrupted = 130 };

/// Changes to a model's parameters, as the user wrote them.
struct ParameterChanges {
  std::string start_file;
  std::vector<std::string> set;
  std::vector<std::string> fix;
  std::vector<std::string> free;
  std::vector<std::string> limits;
};

/// The command line. Each command reads the part that it has options for.
struct Arguments {
  ExitStatus (*command)(const Arguments&) = nullptr;
  std::string file;
  std::vector<std::string> files;
  int threads = 0;
  bool json = false;

  fit::ModelOptions model;
  std::vector<std::string> ranges;
  ParameterChanges changes;
  std::vector<std::string> blind;
  std::vector<std::string> blind_signs;
  std::string secret;
  bool shows_blinded = false;
  fit::FitOptions fit;
  bool goodness = false;

  /// The parameter that is tested or scanned.
  std::string parameter;
  std::optional<double> mu;
  std::optional<double> confidence;
  fit::TestStatistic statistic = fit::TestStatistic::kQTilde;
  bool asymptotic = false;
  std::optional<double> from;
  std::optional<double> to;
  std::size_t points = 0;

  std::uint64_t toys = 0;
  std::optional<std::uint64_t> min_toys;
  std::uint64_t seed = 0;
  std::uint64_t first_toy = 0;
  std::size_t events = 0;
  bool toys_from_fit = false;

  std::vector<std::string> feeds;
  std::vector<std::string> fetches;
  std::string output_folder;

  std::string plot_file;
  fit::PlotOptions plot;
  std::vector<std::string> labels;
  std::vector<std::string> plot_axes;
  std::vector<std::string> plot_cuts;
  std::string save_file;
  std::string hs3_file;
  std::string dot_file;
};

/// Gives a status instead if it has printed help or a complaint. Throws Error for other bad input.
std::variant<Arguments, ExitStatus> parse_arguments(int count, const char* const* words);

}  // namespace stitch::cli
