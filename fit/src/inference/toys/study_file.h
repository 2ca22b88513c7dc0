#pragma once

#include <stitch/fit/toys.h>

#include <filesystem>
#include <span>
#include <string_view>

namespace stitch::fit {

/// The file of a toy study that is running. Adding toys costs only their own lines, and a kill at
/// any moment leaves a file that `ToyStudy::load` reads. It is locked against other studies.
///
/// A pipe or a device gets only the final study. All members throw FileError.
class StudyFile {
 public:
  explicit StudyFile(std::filesystem::path path) : path_(std::move(path)) {}
  StudyFile(const StudyFile&) = delete;
  StudyFile& operator=(const StudyFile&) = delete;
  /// Removes a file that has got no toys.
  ~StudyFile();

  /// Gives `study`, which has no toys, those of an earlier run and their generating values. Changes
  /// nothing if the file holds anything but some of the `count` toys from `first` on.
  void resume(ToyStudy& study, std::uint64_t first, std::uint64_t count);
  /// Adds the toys of `study` that come after those written so far.
  void update(const ToyStudy& study);
  /// Replaces the file by the final form of `study`, whose toys are now in order.
  void finish(const ToyStudy& study);

 private:
  void open_and_lock();
  void write_at(std::size_t place, std::string_view text) const;
  [[noreturn]] void fail(std::string_view cause) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  bool is_empty_ = false;
  std::size_t toys_ = 0;
  std::size_t last_line_ = 0;  // Where it starts.
};

}  // namespace stitch::fit
