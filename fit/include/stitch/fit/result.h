#pragma once

#include <stitch/fit/loss.h>
#include <stitch/fit/name_index.h>

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stitch::fit {

enum class FitStatus : std::uint8_t {
  kConverged,
  kSaddle,   ///< The gradient vanishes, but the loss curves down in some direction.
  kStalled,  ///< No step lowers the loss, as at the edge of its domain; or a density stays
             ///< negative; or an integral cannot be made accurate.
  kOutOfEvaluations,
  kNotFinite,  ///< The loss or one of its derivatives is infinite or NaN at the start.
};

/// Such as "converged" or "out_of_evaluations".
[[nodiscard]] STITCH_API std::string_view to_string(FitStatus status);

enum class ErrorMethod : std::uint8_t {
  kAuto,  ///< kSandwich for weighted data, else kHesse.
  kNone,
  kHesse,     ///< The inverse of the exact Hessian H.
  kSandwich,  ///< H^-1 C H^-1, which is right for weighted events.
  kScatter,   ///< For least squares whose errors are unknown: (J'J)^-1 chi-squared / (rows - free).
  kProfile,   ///< As kAuto, and a profile (MINOS) interval for each parameter.
};

/// The values of a parameter at which the profiled loss stays below a level.
struct Interval {
  /// The ends themselves, not their distances from the best value. NaN if the search failed.
  double lower = 0;
  double upper = 0;
  /// Whether that end is the parameter's limit, which may be infinite, rather than a crossing.
  bool lower_at_limit = false;
  bool upper_at_limit = false;
};

struct FittedParameter {
  std::string name;
  double value = 0;
  /// NaN at a limit, after a failed fit, and if no errors were asked for. Infinite if a flat
  /// direction moves the parameter.
  double error = 0;
  Range limits;
  bool at_limit = false;
  std::optional<Interval> interval;
};

struct FixedParameter {
  std::string name;
  double value = 0;
};

/// What a fit found. It is plain data, and refers to parameters by name.
struct STITCH_API FitResult {
  FitStatus status = FitStatus::kNotFinite;
  /// The loss at the end and at the start.
  double nll = 0;
  double initial_nll = 0;
  /// The estimated fall of the loss that remains.
  double distance = 0;
  /// The sum of the weights of the events, or of the counts of the bins.
  double events = 0;
  /// Passes over all the data that the minimiser made.
  int evaluations = 0;

  /// The free parameters, in the order of `Loss::parameters`.
  std::vector<FittedParameter> parameters;
  std::vector<FixedParameter> fixed;

  /// The source of the errors: never kAuto or kProfile.
  ErrorMethod error_method = ErrorMethod::kNone;
  /// Row by row, with the parameters that are at a limit held there. It is NaN for parameters
  /// without a finite error. It is empty if `error_method` is kNone, and if the fit kept only the
  /// errors, as large ones do by default; see `FitOptions::covariance`.
  std::vector<double> covariance;
  /// Changes of `parameters` that leave the loss unchanged. The largest element of each is 1.
  std::vector<std::vector<double>> flat_directions;
  /// Only if there are flat directions and a `covariance`: one that holds for the combinations of
  /// parameters which do not change along them. `propagate` uses it.
  std::vector<double> partial_covariance;

  /// A sentence for each thing that a user should know: why the fit failed, a parameter at its
  /// limit, a flat direction, an integral that is short of accuracy.
  std::vector<std::string> warnings;

  /// Not public. It spares `index_of` a search through all parameters.
  detail::NameIndex name_index;

  [[nodiscard]] bool converged() const { return status == FitStatus::kConverged; }

  /// These throw ModelError unless the fit had a free parameter of that name.
  [[nodiscard]] std::size_t index_of(std::string_view name) const;
  const FittedParameter& operator[](std::string_view name) const {
    return parameters[index_of(name)];
  }
  const FittedParameter& operator[](const Parameter& parameter) const {
    return (*this)[parameter.name()];
  }
  /// NaN unless both have finite errors. Throws ModelError if the fit kept errors but no
  /// covariance.
  [[nodiscard]] double correlation(const Parameter& a, const Parameter& b) const;

  /// Gives the parameters of `loss` that share a name with a free or fixed one here its value.
  /// Throws ModelError, and changes nothing, if a value is beyond a parameter's limits.
  void apply(const Loss& loss) const;

  /// The status, a line per parameter, and the warnings.
  [[nodiscard]] std::string table() const;

  /// Versioned JSON that keeps every digit. Reading throws FileError if the text is not such a
  /// result, or is of a later version.
  [[nodiscard]] std::string to_json() const;
  [[nodiscard]] static FitResult from_json(std::string_view text);
  void save(const std::filesystem::path& path) const;
  [[nodiscard]] static FitResult load(const std::filesystem::path& path);
};

/// Writes `result.table()`.
STITCH_API std::ostream& operator<<(std::ostream& stream, const FitResult& result);

}  // namespace stitch::fit
