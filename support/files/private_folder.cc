#include "support/files/private_folder.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <deque>
#include <string_view>

// The path is checked from the root down. Each folder that passes keeps others from replacing the
// next, so nothing can change between the check and the use.

namespace stitch::support {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinksInPath = 40;
constexpr mode_t kOwnerOnly = 0700;

bool is_trusted(uid_t owner) { return owner == ::geteuid() || owner == 0; }

// Many systems give each user a group of the same name, and a umask that lets that group write.
// Root's group is no such group: system accounts and the users of some containers are in it.
bool is_own_group(gid_t id) {
  std::array<char, 4096> user_text{};
  std::array<char, 4096> group_text{};
  passwd user_entry{};
  group group_entry{};
  passwd* user = nullptr;
  group* found = nullptr;
  if (id == 0) return false;
  ::getpwuid_r(::geteuid(), &user_entry, user_text.data(), user_text.size(), &user);
  if (user == nullptr || user->pw_gid != id) return false;
  ::getgrgid_r(id, &group_entry, group_text.data(), group_text.size(), &found);
  const std::string_view name = user->pw_name;
  if (found == nullptr || found->gr_name != name) return false;
  for (char* const* member = found->gr_mem; *member != nullptr; ++member) {
    if (*member != name) return false;
  }
  return true;
}

bool others_may_write(const fs::path& path, const struct stat& status) {
  if ((status.st_mode & S_IWOTH) != 0) return true;
  if ((status.st_mode & S_IWGRP) == 0) return false;
  // With an access control list, the group's bits stand for all whom the list names.
  const bool has_list = ::lgetxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
  return has_list || !is_own_group(status.st_gid);
}

bool is_private(const fs::path& path, mode_t kind) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && (status.st_mode & S_IFMT) == kind &&
         is_trusted(status.st_uid) && !others_may_write(path, status);
}

// In a sticky folder, such as /tmp, others may add names but cannot replace ours.
bool keeps_its_entries(const fs::path& folder, const struct stat& status) {
  return S_ISDIR(status.st_mode) &&
         ((status.st_mode & S_ISVTX) != 0 || !others_may_write(folder, status));
}

bool look_up(const fs::path& path, IfAbsent if_absent, struct stat& status) {
  if (::lstat(path.c_str(), &status) == 0) return true;
  if (errno != ENOENT || if_absent == IfAbsent::kFail) return false;
  // Another process may make it first, and the checks that follow judge either outcome.
  ::mkdir(path.c_str(), kOwnerOnly);
  return ::lstat(path.c_str(), &status) == 0;
}

}  // namespace

std::optional<fs::path> private_folder(const fs::path& folder, IfAbsent if_absent) {
  std::error_code error;
  const fs::path whole = fs::absolute(folder, error);
  struct stat root{};
  if (error || ::lstat("/", &root) != 0) return {};

  std::deque<fs::path> ahead(whole.begin(), whole.end());
  fs::path reached;
  for (int links = 0; !ahead.empty();) {
    const fs::path name = std::move(ahead.front());
    ahead.pop_front();
    if (name.empty() || name == ".") continue;
    const fs::path next = name == ".." ? reached.parent_path() : reached / name;
    struct stat status{};
    if (!look_up(next, if_absent, status)) return {};
    // In a container that a user started, root's folders show the same other owner as "/" does.
    if (!is_trusted(status.st_uid) && status.st_uid != root.st_uid) return {};
    if (S_ISLNK(status.st_mode)) {
      const fs::path target = fs::read_symlink(next, error);
      if (error || ++links > kMostLinksInPath) return {};
      ahead.insert(ahead.begin(), target.begin(), target.end());
    } else if (keeps_its_entries(next, status)) {
      reached = next;
    } else {
      return {};
    }
  }
  if (!is_private(reached, S_IFDIR)) return {};
  return reached;
}

bool is_private_file(const fs::path& file) { return is_private(file, S_IFREG); }

}  // namespace stitch::support
