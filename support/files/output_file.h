#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The one way to write a file. The new one takes the place of the old in one step, once it is
// whole. Until then nothing changes, even if the process is killed.

namespace stitch::support {

enum class Keeping : std::uint8_t {
  /// The file is on the disk when the call returns. A link stays, and its target is replaced. The
  /// old file's owner and permissions are kept, and its write protection is respected. A pipe or a
  /// device is written in place.
  kDurable,
  /// Only its owner may use the file, a power cut may damage it, and it replaces whatever has its
  /// name.
  kCached,
};

/// A message with the path and the cause, or nothing if all went well.
using Failure = std::optional<std::string>;

/// The file holds `pieces`, end to end.
Failure try_to_write(const std::filesystem::path& path, const std::vector<std::string_view>& pieces,
                     Keeping keeping = Keeping::kDurable);

template <class Error>
void write_file(const std::filesystem::path& path, const std::vector<std::string_view>& pieces) {
  if (const Failure failure = try_to_write(path, pieces)) throw Error(*failure);
}

/// What would stop `write_file` before its first byte. It changes nothing, and opens no pipe.
Failure obstacle_to_writing(const std::filesystem::path& path);

/// Whether a file of that size is larger than `ulimit -f` allows.
bool exceeds_size_limit(std::size_t bytes);

/// Whether writing a file of that size would end the process, as it does past `ulimit -f` unless
/// the process handles the signal.
bool is_fatal_size(std::size_t bytes);

/// Whether `path` leads to a pipe, a device or an open stream such as /dev/stdout, and not to a
/// file that is replaced. False if it leads nowhere.
bool is_written_in_place(const std::filesystem::path& path);

/// Removes the temporary files of killed writers: those that have not changed for `age`.
void remove_leftovers(const std::filesystem::path& folder,
                      std::chrono::seconds age = std::chrono::hours(1));

}  // namespace stitch::support
