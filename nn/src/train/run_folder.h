#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace stitch::nn::detail {

inline constexpr std::string_view kModelFile = "model.stitch";
inline constexpr std::string_view kHistoryFile = "history.csv";
inline constexpr std::string_view kPlotFile = "history.svg";

std::string checkpoint_name(std::int64_t step);

/// The right to write to a run's folder, which one trainer has at a time. It ends with this object
/// or its process. All members throw FileError.
class RunFolder {
 public:
  /// Makes the folder if need be. Refuses one that has results but no checkpoint.
  explicit RunFolder(std::filesystem::path path);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  /// Their steps, in rising order.
  [[nodiscard]] std::vector<std::int64_t> checkpoints() const;
  void keep_checkpoints(std::int64_t count) const;

 private:
  [[noreturn]] void fail(std::string_view reason) const;

  std::filesystem::path path_;
  int lock_ = -1;
};

}  // namespace stitch::nn::detail
