#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// Places whose content nobody but this user and root can have chosen, or can change.

namespace stitch::support {

enum class IfAbsent : std::uint8_t {
  kFail,
  kMake,  ///< Missing folders are made for this user alone, whatever the umask.
};

/// The folder's absolute path without links, if nobody else owns it or may write to it, and nobody
/// else can redirect the way to it. The answer then stays true, so the path is safe to use later.
std::optional<std::filesystem::path> private_folder(const std::filesystem::path& folder,
                                                    IfAbsent if_absent);

/// Whether `file`, which is in a private folder, is a plain file that nobody else owns or may
/// write.
bool is_private_file(const std::filesystem::path& file);

}  // namespace stitch::support
