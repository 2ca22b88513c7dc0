#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace stitch::test {

/// The folder of reference cases and real data beside the repository. It may be absent.
std::filesystem::path shared_folder();
std::filesystem::path source_folder();
/// A program of this build.
std::filesystem::path program_path(std::string_view name);

/// A new empty folder, removed with its content at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Writes a file into the folder and returns its path.
  [[nodiscard]] std::filesystem::path write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

}  // namespace stitch::test

#define STITCH_SKIP_WITHOUT_SHARED_FOLDER()                    \
  if (!std::filesystem::exists(stitch::test::shared_folder())) \
  GTEST_SKIP() << "the reference data are absent: " << stitch::test::shared_folder()
