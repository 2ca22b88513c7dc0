#pragma once

#include <stitch/fit/minimize.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace stitch::fit {

struct ToyStudy;

struct ToyOptions {
  /// The study makes toys number `first` to `first + count - 1` of `seed`. A toy depends on its
  /// seed and number alone, so jobs with different numbers can be merged.
  std::uint64_t count = 1000;
  std::uint64_t seed = 0;
  std::uint64_t first = 0;
  /// `fit.session.threads` limits how many toys run at once.
  FitOptions fit;
  /// Called after each toy, on any thread but never twice at once. Returning
  /// false ends the study early, with the toys done so far.
  std::function<bool(std::uint64_t done, std::uint64_t total)> progress;
  /// The ranks to spread the toys over; by default those between which the loss's events are split.
  /// The study is then collective, and all ranks get all toys. `progress` gets an estimate, and
  /// ends the work of its own rank.
  Communicator communicator;
  /// A file that gets the finished toys every few seconds, and the whole study at the end. Toys
  /// that it already holds are not made again, so the same call resumes a study that was killed. Of
  /// several ranks, all give it and the first writes it.
  std::filesystem::path save;
  /// If an exception, such as Cancelled, ends the study, this first gets the toys that are done.
  std::function<void(ToyStudy finished)> salvage;
};

struct ToyFit {
  std::uint64_t number = 0;
  FitStatus status = FitStatus::kNotFinite;
  double nll = 0;
  /// The loss of this toy at the generating values.
  double initial_nll = 0;
  double events = 0;
  /// One per parameter of the study. Errors are as in FittedParameter.
  std::vector<double> values;
  std::vector<double> errors;
};

/// The distribution of (fitted - generating value) / error over the toys that converged and gave
/// the parameter a finite error. Mean and width are NaN if there are too few.
struct Pulls {
  std::vector<double> values;
  double mean = 0;
  double mean_error = 0;
  double width = 0;
  double width_error = 0;
};

struct STITCH_API ToyStudy {
  std::uint64_t seed = 0;
  /// The free parameters, and their generating values.
  std::vector<std::string> names;
  std::vector<double> truth;
  /// By rising number. Failed fits are kept.
  std::vector<ToyFit> toys;
  /// What else the toys depend on: digests of the model and of the data that shape them, fixed
  /// values, limits and the options of the fits. It is empty in a study that release 0.1 has
  /// stored.
  std::map<std::string, std::string> fingerprint;

  /// Not public. It spares `pulls` a search through all names.
  detail::NameIndex name_index;

  [[nodiscard]] std::size_t converged_count() const;
  /// Throws ModelError unless the name is in `names`.
  [[nodiscard]] Pulls pulls(std::string_view name) const;

  /// Adds the toys of another job. Throws ModelError, and changes nothing, unless seed, names,
  /// generating values and fingerprints agree, and no toy is in both. An empty fingerprint agrees
  /// with any.
  void merge(const ToyStudy& other);

  /// The counts, and a line of pulls per parameter.
  [[nodiscard]] std::string table() const;

  /// As those of FitResult. They also read the file of a study that still runs, or was killed.
  [[nodiscard]] std::string to_json() const;
  [[nodiscard]] static ToyStudy from_json(std::string_view text);
  void save(const std::filesystem::path& path) const;
  [[nodiscard]] static ToyStudy load(const std::filesystem::path& path);
};

/// Simulates data from `loss` at the parameters' current values, with new measured values in its
/// constraints, and fits each toy from those values. Neither parameters nor data are changed.
///
/// Toys run in parallel, and have the same bits on any number of threads. Throws ModelError if the
/// loss cannot be simulated. A `custom_loss` among its parts stays as it is.
///
/// Throws FileError, and leaves the file alone, if `options.save` holds anything but a part of this
/// study, or another study is writing it.
[[nodiscard]] STITCH_API ToyStudy run_toys(const Loss& loss, const ToyOptions& options = {});

}  // namespace stitch::fit
