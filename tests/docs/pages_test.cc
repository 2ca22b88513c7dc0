// The manual as text: every block has a test, and everything that it points to exists.

#include <algorithm>
#include <map>
#include <regex>

#include "tests/docs/docs.h"

namespace stitch::test {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

// The blocks that no test can run, and why. Their syntax is checked, and the names in them.
const std::map<std::string, std::string> kNotRun = {
    {"readme/top.sh", "it installs packages, and starts these tests"},
    {"contributing/build-test-and-lint.sh", "it starts these tests"},
    {"embedding/installing.sh", "it builds the library again"},
    {"python/install.sh", "it installs packages; scripts/check-wheel tries the same"},
};

// The first group of each match.
Strings matches(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

std::string in_lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(letter & 0xff));
  return text;
}

struct Page {
  explicit Page(const fs::path& file) : path(file) {
    std::istringstream lines(read_file(file));
    bool is_in_block = false;
    for (std::string line; std::getline(lines, line);) {
      if (!matches(line, R"(^[\s>]*(```|~~~))").empty()) {
        is_in_block = !is_in_block;
        if (is_in_block) ++block_count;
      } else if (!is_in_block) {
        prose += line + '\n';
        for (const std::string& heading : matches(line, "^#+ (.*)")) {
          anchors.push_back(std::regex_replace(in_lower_case(heading), std::regex("[^\\w -]"), ""));
          std::ranges::replace(anchors.back(), ' ', '-');
        }
      }
    }
  }

  fs::path path;
  std::string prose;
  Strings anchors;
  std::size_t block_count = 0;
};

std::vector<fs::path> files_in(const fs::path& folder, std::string_view extension = {}) {
  std::vector<fs::path> files;
  if (!exists(folder)) return files;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    if (extension.empty() ? is_regular_file(file) : file.extension() == extension) {
      files.push_back(file);
    }
  }
  return files;
}

std::vector<Page> pages() {
  std::vector<Page> all;
  for (const char* folder : {"", "docs", "docs/graphs"}) {
    for (const fs::path& file : files_in(source_folder() / folder, ".md")) all.emplace_back(file);
  }
  EXPECT_GT(all.size(), 2);
  return all;
}

// Checks the words that start with one of the repository's folders.
void expect_files_exist(const Strings& words, const std::string& place) {
  for (const fs::path path : words) {
    const std::string first = *path.begin();
    if (!path.has_parent_path() || path.is_absolute() || first.starts_with("build") ||
        first == "." || first == ".." || !is_directory(source_folder() / first)) {
      continue;
    }
    EXPECT_TRUE(exists(source_folder() / path)) << place << " names " << path;
  }
}

TEST(Pages, HaveATestForEveryBlock) {
  std::string tests;
  for (const char* folder : {"tests/docs", "tests/cuda"}) {
    for (const fs::path& file : files_in(source_folder() / folder)) tests += read_file(file);
  }
  for (const Page& page : pages()) {
    const fs::path folder = in_lower_case(page.path.stem());
    const std::vector<fs::path> blocks = files_in(STITCH_BLOCKS_DIR / folder);
    EXPECT_EQ(blocks.size(), page.block_count)
        << page.path << ": open each block with ``` and its language, at the start of a line";
    EXPECT_EQ(page.prose.find("\n\n    "), std::string::npos)
        << page.path << " has an indented block; fence it";
    for (const fs::path& file : blocks) {
      if (file.extension() == ".diagram") continue;
      const std::string name = folder / file.filename();
      EXPECT_TRUE(kNotRun.contains(name) || tests.find("#include \"" + name) != std::string::npos ||
                  tests.find("block(\"" + name) != std::string::npos)
          << "no test in tests/docs/ uses the block \"" << name << '"';
    }
  }
}

TEST(Pages, PointToFilesAndHeadingsThatExist) {
  for (const Page& page : pages()) {
    const std::string without_code = std::regex_replace(page.prose, std::regex("`[^`\n]*`"), "");
    for (const std::string& link : matches(without_code, R"re((?:\]\(|src=")([^)"]+))re")) {
      if (link.starts_with("https://")) continue;
      const std::size_t mark = link.find('#');
      const fs::path file = mark == 0 ? page.path : page.path.parent_path() / link.substr(0, mark);
      EXPECT_TRUE(exists(file)) << page.path << " links to " << link;
      if (mark == std::string::npos) continue;
      EXPECT_THAT(Page(file).anchors, testing::Contains(link.substr(mark + 1))) << page.path;
    }
    expect_files_exist(matches(page.prose, R"(`([\w./-]+)[` ])"), page.path);
  }
}

TEST(Pages, AreAllInTheReadmesTable) {
  const std::string readme = read_file(source_folder() / "README.md");
  const std::string table = readme.substr(readme.find("## Documentation"));
  for (const Page& page : pages()) {
    const std::string link = page.path.lexically_relative(source_folder());
    if (link == "README.md") continue;
    EXPECT_THAT(table, testing::HasSubstr('(' + link + ')'));
  }
}

TEST_F(Docs, CommandsThatCannotRunNameWhatExists) {
  const std::string presets = read_file(source_folder() / "CMakePresets.json");
  const std::string options = read_file("build/CMakeCache.txt");
  for (const auto& [name, reason] : kNotRun) {
    const std::string script = block(name);
    write("block.sh", script);
    shell("bash -n block.sh");
    expect_files_exist(matches(script, R"(([\w./-]+))"), name);
    for (const std::string& preset : matches(script, R"(--preset ([\w-]+))")) {
      EXPECT_NE(presets.find("\"name\": \"" + preset + '"'), std::string::npos) << preset;
    }
    for (const std::string& option : matches(script, R"(-D(\w+))")) {
      EXPECT_NE(options.find('\n' + option + ':'), std::string::npos) << option;
    }
  }
}

}  // namespace
}  // namespace stitch::test
