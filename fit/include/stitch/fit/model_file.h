#pragma once

#include <stitch/fit/blinding.h>
#include <stitch/fit/loss.h>
#include <stitch/fit/table.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace stitch::fit {

/// Whose meaning an HS3 file has, where the standard and RooFit differ.
enum class Dialect : std::uint8_t {
  kAuto,  ///< RooFit's, in the version named, if ROOT is among `metadata.packages`.
  kStandard,
  kRooFit,
};

struct ModelOptions {
  /// A table that replaces the file's data: the events of a model with one channel, or for
  /// HistFactory one count per bin, channel after channel, in the only column or in "count".
  std::filesystem::path data;
  DataOptions data_options;
  /// JSON patches and pyhf patch sets, told apart by content and applied in order.
  std::vector<std::filesystem::path> patches;
  /// The patch to take from a patch set that holds several.
  std::string patch_name;
  /// The name of a pyhf measurement, or of an HS3 analysis or likelihood. By default it is the
  /// first, passing over those that ROOT makes for Asimov data.
  std::string measurement;
  Dialect dialect = Dialect::kAuto;
  /// With several ranks, reading is collective, and each keeps only its share of unbinned events.
  Communicator communicator;
  /// What HS3 cannot say: the distributions that are conditional, as `gx` is in RooFit's
  /// `PROD::model(gx|y, gy)`. The name of an observable stands for all shapes that depend on it
  /// without being a distribution of it.
  std::vector<std::string> conditional;
  /// Takes an HS3 file as it stands where it shows signs of having lost part of its model.
  bool as_written = false;
  /// The fit range of each channel that depends on one of its names. HistFactory models take none.
  FitRange range;
  /// Free parameters to blind, by name. Each gives way to NAME_blinded, which has no limits, and
  /// starts at least its scale inside those of the file; see BlindParameter.
  std::map<std::string, Blinding> blind;
};

/// A density with its events or its histogram.
struct ModelChannel {
  std::string name;
  Density density;
  std::optional<Dataset> events;  ///< Those in range.
  std::optional<Histogram> histogram;
  /// The fit range. `read_model` leaves no events or counts beyond it.
  FitRange range;
};

/// What a model file holds. Its parameters are at the file's start values.
struct Model {
  Loss loss;
  /// The first that the file names, if any.
  std::optional<Parameter> parameter_of_interest;
  /// All channels but HistFactory's, which `channel_yields(loss)` gives.
  std::vector<ModelChannel> channels;
  /// False if neither the file nor the options gave data. The loss then has no events: it can be
  /// described, or give toys if it is extended, but there is nothing to fit.
  bool has_data = true;
  /// What became of the rows of `ModelOptions::data`. Empty with a fit range, as it would tell how
  /// many lie beyond that.
  std::optional<RowCounts> rows;
  /// For people: "pyhf workspace", "HS3 (RooFit dialect)" or "HS3 (standard)".
  std::string format;
  /// The measurement, analysis or likelihood that was read; empty if the file has none.
  std::string measurement;
  /// Sentences that the user should see: a choice made for them, events dropped.
  std::vector<std::string> notes;
};

/// Reads an HS3 file or a pyhf workspace, told apart by content.
///
/// Throws FileError, naming the file and the place in it, for whatever is malformed, unknown or
/// inconsistent in the parts that the chosen likelihood uses, and where RooFit's export has visibly
/// lost part of the model.
[[nodiscard]] STITCH_API Model read_model(const std::filesystem::path& path,
                                          const ModelOptions& options = {});

/// Lists the format, the channels with their densities or samples, and the parameters.
[[nodiscard]] STITCH_API std::string to_string(const Model& model);

/// Writes `loss` with its data and its parameters' current values, in forms of HS3 that RooFit and
/// the standard read alike.
///
/// Throws ModelError, and leaves the file alone, if a part has no such form, as a lambda has none.
/// If events are split between ranks, it is collective, and the first rank writes all of them.
STITCH_API void write_hs3(const std::filesystem::path& path, const Loss& loss,
                          const std::optional<Parameter>& parameter_of_interest = {});

}  // namespace stitch::fit
