#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace stitch::detail {

/// A bounded store of byte strings in a folder, which several processes may use at once. It is only
/// a cache, so nothing here throws: what cannot be read is a miss, and what cannot be written is
/// lost. Its entries are run as machine code, so it leaves alone a folder or file that someone else
/// could have filled.
class DiskStore {
 public:
  DiskStore(std::filesystem::path folder, std::size_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  /// `key` is a digest.
  [[nodiscard]] std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, std::string_view content) const;
  /// Removes the entries used least recently until the rest fit. Other files are left alone.
  void trim() const;

 private:
  std::filesystem::path folder_;
  std::size_t max_bytes_;
};

}  // namespace stitch::detail
