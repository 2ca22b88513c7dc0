#include "cache/src/disk_store.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

#include "cache/src/digest.h"
#include "support/files/output_file.h"
#include "support/files/private_folder.h"

// An entry is a digest of its key and content, and then the content.

namespace stitch::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".stitch-cache";

std::string checksum(const std::string& key, std::string_view content) {
  return digest(key + digest(content));
}

}  // namespace

std::optional<std::string> DiskStore::read(const std::string& key) const {
  const std::optional<fs::path> folder = support::private_folder(folder_, support::IfAbsent::kFail);
  if (!folder) return std::nullopt;
  const fs::path file = *folder / (key + std::string(kExtension));
  if (!support::is_private_file(file)) return std::nullopt;
  std::error_code error;
  if (fs::file_size(file, error) > max_bytes_ || error) return std::nullopt;
  std::ostringstream stream;
  stream << std::ifstream(file, std::ios::binary).rdbuf();
  const std::string entry = std::move(stream).str();

  const std::size_t head = std::min(entry.size(), digest("").size());
  std::string content = entry.substr(head);
  if (entry.compare(0, head, checksum(key, content)) != 0) return std::nullopt;
  fs::last_write_time(file, fs::file_time_type::clock::now(), error);
  return content;
}

void DiskStore::write(const std::string& key, std::string_view content) const {
  const std::optional<fs::path> folder = support::private_folder(folder_, support::IfAbsent::kMake);
  if (!folder) return;
  support::try_to_write(*folder / (key + std::string(kExtension)),
                        {checksum(key, content), content}, support::Keeping::kCached);
}

void DiskStore::trim() const {
  struct Entry {
    fs::file_time_type used;
    std::size_t bytes;
    fs::path path;
  };
  const std::optional<fs::path> folder = support::private_folder(folder_, support::IfAbsent::kFail);
  if (!folder) return;
  support::remove_leftovers(*folder);
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(*folder, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    if (file->path().extension() != kExtension) continue;
    std::error_code vanished;
    const std::size_t bytes = file->file_size(vanished);
    if (!vanished) entries.push_back({file->last_write_time(vanished), bytes, file->path()});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  std::size_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > max_bytes_) fs::remove(entry.path, error);
  }
}

}  // namespace stitch::detail
