// Machine code comes only from places that nobody else can have filled.

#include <gmock/gmock.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/src/disk_store.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kSomeoneElse = 54321;

detail::DiskStore store_in(const fs::path& folder) { return {folder, 1000}; }
bool loads_from(const fs::path& folder) { return store_in(folder).read("key") == "code"; }
void set_mode(const fs::path& path, mode_t mode) { ASSERT_EQ(chmod(path.c_str(), mode), 0); }

struct CodeFolder : testing::Test {
  void SetUp() override {
    store_in(folder).write("key", "code");
    ASSERT_TRUE(loads_from(folder));
  }

  TemporaryFolder top;
  fs::path parent = top.path() / "parent";
  fs::path folder = parent / "code";
  fs::path file = folder / "key.stitch-cache";
};

struct CodeFolderAsRoot : CodeFolder {
  void SetUp() override {
    CodeFolder::SetUp();
    if (chown(top.write("probe", "").c_str(), kSomeoneElse, kSomeoneElse) != 0) {
      GTEST_SKIP() << "only root can give files away";
    }
  }
};

TEST_F(CodeFolder, OthersMayReadButNotWrite) {
  for (const fs::path& path : {file, folder, parent, top.path()}) {
    set_mode(path, 0757);
    EXPECT_FALSE(loads_from(folder)) << path;
    set_mode(path, 0755);
    EXPECT_TRUE(loads_from(folder)) << path;
  }
}

TEST_F(CodeFolder, MayBeInAStickyFolderButMayNotBeOne) {
  set_mode(parent, 01777);
  EXPECT_TRUE(loads_from(folder));
  set_mode(folder, 01777);
  EXPECT_FALSE(loads_from(folder));
}

TEST_F(CodeFolder, IsMadePrivateUnderAnyUmask) {
  const fs::path deep = parent / "a" / "b" / "c";
  const mode_t usual = umask(0);
  store_in(deep).write("key", "code");
  umask(usual);
  EXPECT_TRUE(loads_from(deep));
  EXPECT_EQ(fs::status(parent / "a").permissions(), fs::perms::owner_all);
}

TEST_F(CodeFolder, LinksCountWithWhereTheyAreAndWhereTheyLead) {
  const fs::path links = top.path() / "links";
  fs::create_directory(links);
  set_mode(links, 0755);
  fs::create_symlink("../parent/./code/", links / "relative");
  fs::create_symlink(folder, links / "absolute");
  for (const char* name : {"relative", "absolute"}) {
    EXPECT_TRUE(loads_from(links / name)) << name;
    for (const fs::path& path : {links, parent}) {
      set_mode(path, 0777);
      EXPECT_FALSE(loads_from(links / name)) << name << path;
      set_mode(path, 0755);
    }
  }
  fs::create_symlink("circle", links / "circle");
  EXPECT_FALSE(loads_from(links / "circle"));
}

TEST_F(CodeFolder, MayBeRelative) { EXPECT_TRUE(loads_from(fs::relative(folder))); }

TEST_F(CodeFolder, AnEntryIsAPlainFileAndAnyOtherIsReplaced) {
  fs::rename(file, parent / "elsewhere");
  fs::create_symlink(parent / "elsewhere", file);
  EXPECT_FALSE(loads_from(folder));
  store_in(folder).write("key", "code");
  EXPECT_TRUE(loads_from(folder));
}

TEST_F(CodeFolder, OneThatOthersMayWriteIsLeftAlone) {
  set_mode(folder, 0777);
  store_in(folder).write("other", "code");
  detail::DiskStore(folder, 0).trim();
  EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator(folder), {}),
              testing::ElementsAre(file));
}

TEST_F(CodeFolderAsRoot, NothingOnTheWayMayBeSomeoneElses) {
  const fs::path link = top.path() / "link";
  fs::create_symlink(folder, link);
  for (const fs::path& path : {file, folder, parent, link}) {
    ASSERT_EQ(lchown(path.c_str(), kSomeoneElse, getegid()), 0);
    EXPECT_FALSE(loads_from(link)) << path;
    ASSERT_EQ(lchown(path.c_str(), geteuid(), getegid()), 0);
    EXPECT_TRUE(loads_from(link)) << path;
  }
}

TEST_F(CodeFolderAsRoot, ASharedGroupMayNotWrite) {
  for (const gid_t group : {gid_t{0}, gid_t{kSomeoneElse}}) {
    for (const fs::path& path : {file, folder, parent}) {
      ASSERT_EQ(chown(path.c_str(), geteuid(), group), 0);
      set_mode(path, 0770);
      EXPECT_FALSE(loads_from(folder)) << path;
      set_mode(path, 0750);
      EXPECT_TRUE(loads_from(folder)) << path;
    }
  }
}

TEST_F(CodeFolderAsRoot, AUsersOwnGroupMayWrite) {
  // Debian has this account, with a group of the same name and no other members.
  const passwd* user = getpwnam("daemon");
  if (user == nullptr) GTEST_SKIP() << "there is no such account";
  for (const fs::path& path : {file, folder, parent, top.path()}) {
    ASSERT_EQ(chown(path.c_str(), user->pw_uid, user->pw_gid), 0);
    set_mode(path, 0775);
  }
  ASSERT_EQ(seteuid(user->pw_uid), 0);
  const bool is_loaded = loads_from(folder);
  ASSERT_EQ(seteuid(0), 0);
  EXPECT_TRUE(is_loaded);
}

}  // namespace
}  // namespace stitch::test
