// Input past the limits of docs/limits.md is refused by name, in 2 GiB of address space.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "tests/cli/command.h"

namespace stitch::test {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

#ifdef STITCH_SANITIZED
constexpr bool kCanCapMemory = false;
#else
constexpr bool kCanCapMemory = true;
#endif

// In `pattern`, {0} counts from 0 and {1} from 1.
std::string repeated(int count, std::string_view pattern, std::string_view separator = ",") {
  std::string text;
  for (int i = 0; i < count; ++i) {
    text.append(i == 0 ? "" : separator).append(fmt::format(fmt::runtime(pattern), i, i + 1));
  }
  return text;
}

std::string npy(const std::string& type, const std::string& shape, std::size_t bytes = 0) {
  const std::string header =
      fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': ({})}}", type, shape);
  std::string file = "\x93NUMPY\2\0"s;
  for (int shift = 0; shift < 32; shift += 8) file += static_cast<char>(header.size() >> shift);
  return file + header + std::string(bytes, '\0');
}

class SizeLimits : public Command {
 protected:
  // The program is started by `env`, which passes on to `prlimit`.
  static ProgramResult capped(Words words, const std::function<void(int)>& meanwhile = {}) {
    words.insert(words.end(), {"--threads", "1"});
    return run_program("stitch", words,
                       kCanCapMemory ? Words{"prlimit", "--as=2147483648"} : Words{}, meanwhile);
  }
  static std::string refusal(const Words& words, const std::function<void(int)>& meanwhile = {}) {
    const ProgramResult result = capped(words, meanwhile);
    EXPECT_EQ(result.status, 2) << result.err.substr(0, 500);
    EXPECT_LT(result.err.size(), 2000);
    return result.err.substr(0, 2000);
  }
  [[nodiscard]] std::string of_table(const std::string& bytes) const {
    return refusal({"fit", gaussian_, "--data", write("table", bytes)});
  }
  [[nodiscard]] std::string of_model(const std::string& text) const {
    return refusal({"inspect", write("model.json", text)});
  }
  [[nodiscard]] std::string of_config(const std::string& text) const {
    return refusal({"train", write("net.toml", text), "--output", path("run")});
  }
  [[nodiscard]] std::string sparse_file(std::string_view start, std::uintmax_t bytes) const {
    std::string file = write("sparse", start);
    std::filesystem::resize_file(file, bytes);
    return file;
  }

  // The Gaussian "bell" of x, and further objects, of which "top" is fitted to the data `channels`
  // times.
  static std::string hs3(const std::string& distributions, const std::string& functions = "",
                         int channels = 1) {
    Json model = gaussian();
    for (const Json& item : Json::parse("[" + distributions + "]"))
      model["distributions"].push_back(item);
    model["functions"] = Json::parse("[" + functions + "]");
    model["data"] = Json::parse(
        R"([{"name": "d", "type": "unbinned", "axes": [{"name": "x"}], "entries": [[1]]}])");
    model["likelihoods"] = {
        {{"name", "l"}, {"distributions", Words(channels, "top")}, {"data", Words(channels, "d")}}};
    return model.dump();
  }
};

TEST_F(SizeLimits, LeaveRoomForAFit) {
  EXPECT_EQ(capped({"fit", gaussian_, "--data", events_}).status, 0);
  const std::string widest = "x," + repeated(99'999, "c{0}") + "\n" + repeated(100'000, "1") + "\n";
  EXPECT_EQ(capped({"inspect", gaussian_, "--data", write("widest", widest)}).status, 0);
}

TEST_F(SizeLimits, OfTextTables) {
  const std::string wide = repeated(100'001, "1");
  EXPECT_THAT(of_table(wide + "\n" + wide), HasSubstr("line 1 has over 100000 columns"));
  EXPECT_THAT(of_table(repeated(100'001, "1", " ")), HasSubstr("line 1 has over 100000 columns"));
  const std::string rows = "x\n" + repeated(300, "1\n", "");
  EXPECT_THAT(of_table(rows + wide), HasSubstr("line 302 has over 100000 columns"));
  const std::string endless(9 << 20, '1');
  EXPECT_THAT(of_table("x\n" + endless), HasSubstr("line 2 is longer than 8 MiB"));
  EXPECT_THAT(of_table(rows + '"' + endless), HasSubstr("line 302 is longer than 8 MiB"));
}

TEST_F(SizeLimits, OfNpyFiles) {
  EXPECT_THAT(of_table(npy("'<f8'", "1000000000000,")), HasSubstr("cut short"));
  EXPECT_THAT(of_table(npy("'<f8'", "0, 4000000000, 4000000000")), HasSubstr("no file could hold"));
  EXPECT_THAT(of_table(npy("'<f8'", repeated(9, "1"), 8)), HasSubstr("more than 8 axes"));
  EXPECT_THAT(of_table(npy("[" + repeated(100'001, "('c{0}', '|u1')") + "]", "0,")),
              HasSubstr("over 100000 fields"));
  EXPECT_THAT(of_table("\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s), HasSubstr("longer than 8 MiB"));
}

TEST_F(SizeLimits, OfAPipe) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  const auto feed_without_end = [&](int /*process*/) {
    const auto before = std::signal(SIGPIPE, SIG_IGN);
    const std::string block(1 << 20, '\n');
    const int pipe = open(path("pipe").c_str(), O_WRONLY);
    while (::write(pipe, block.data(), block.size()) > 0) continue;
    close(pipe);
    std::signal(SIGPIPE, before);
  };
  EXPECT_THAT(refusal({"fit", gaussian_, "--data", path("pipe")}, feed_without_end),
              HasSubstr("pipe: the pipe has brought over 1 GiB"));
  const auto feed_mistake = [&](int /*process*/) { std::ignore = write("pipe", "x\n1\nbad\n"); };
  EXPECT_THAT(refusal({"fit", gaussian_, "--data", path("pipe")}, feed_mistake),
              HasSubstr("pipe: line 3"));
  EXPECT_THAT(refusal({"inspect", "/dev/zero"}), HasSubstr("a device"));
}

TEST_F(SizeLimits, LackOfMemoryIsBlamedOnTheFile) {
  if (!kCanCapMemory) GTEST_SKIP() << "sanitizers need more address space";
  const std::string header = npy("'<f8'", "400000000,");
  EXPECT_THAT(
      refusal({"fit", gaussian_, "--data", sparse_file(header, header.size() + 3'200'000'000)}),
      HasSubstr("sparse: there is not enough memory"));
}

TEST_F(SizeLimits, OfJsonAndPatches) {
  EXPECT_THAT(refusal({"inspect", sparse_file("{", (1UL << 30U) + 1)}),
              HasSubstr("larger than 1024 MiB"));
  EXPECT_THAT(of_model(std::string(100'000, '[')), HasSubstr("more than 64 levels"));
  const auto of_patch = [&](const std::string& first, const std::string& rest) {
    const std::string patch =
        R"([{"op": "add", "path": "/a", "value": )" + first + "}," + rest + "]";
    return refusal({"inspect", counting_, "--patch", write("patch.json", patch)});
  };
  EXPECT_THAT(of_patch("{\"" + std::string(1 << 20, 'k') + "\": 1}",
                       repeated(5000, R"({{"op": "copy", "from": "/a", "path": "/b{0}"}})")),
              HasSubstr("too large"));
}

TEST_F(SizeLimits, OfPyhfWorkspaces) {
  const auto with = [](int bins, const std::string& modifiers) {
    Json workspace = counting();
    workspace["channels"][0]["samples"][0]["data"] = std::vector(bins, 1);
    workspace["channels"][0]["samples"][0]["modifiers"] = Json::parse("[" + modifiers + "]");
    return workspace.dump();
  };
  EXPECT_THAT(of_model(with(1000, repeated(501, R"({{"name": "s{0}", "type": "shapefactor"}})"))),
              HasSubstr("over 500000 parameters"));
  EXPECT_THAT(of_model(with(20'000, repeated(5001, R"({{"name": "n{0}", "type": "normfactor"}})"))),
              HasSubstr("pairs of a bin and a modifier"));
  EXPECT_THAT(
      of_model(with(1, R"({"type": "shapefactor", "name": ")" + std::string(501, 'n') + "\"}")),
      HasSubstr("longer than 500 bytes"));
}

TEST_F(SizeLimits, OfHs3Functions) {
  const std::string top =
      R"({"name": "top", "type": "gaussian_dist", "x": "x", "mean": "f0", "sigma": 1})";
  const auto chain = [](int length, std::string_view end) {
    return repeated(length, R"({{"name": "f{0}", "type": "sum", "summands": ["f{1}", "f{1}"]}})") +
           fmt::format(R"(, {{"name": "f{}", "type": "generic_function", "expression": "{}"}})",
                       length, end);
  };
  EXPECT_EQ(capped({"inspect", write("doubling.json", hs3(top, chain(150, "mean")))}).status, 0);
  EXPECT_THAT(of_model(hs3(top, chain(1000, "mean"))), HasSubstr("more than 200 deep"));
  EXPECT_THAT(of_model(hs3(top, chain(2, "f0"))), HasSubstr("circular"));
  EXPECT_THAT(of_model(hs3(top, chain(1, "1" + std::string(1 << 20, ' ')))),
              HasSubstr("longer than 1 MiB"));
  EXPECT_THAT(of_model(hs3(top, chain(1, "mean" + std::string(1'000'000, ' ')), 20)),
              HasSubstr("over 2000000 shapes and terms"));
}

TEST_F(SizeLimits, OfHs3Distributions) {
  EXPECT_THAT(
      of_model(hs3(R"({"name": "top", "type": "chebychev_dist", "x": "x", "coefficients": [)" +
                   repeated(101, "0") + "]}")),
      HasSubstr("over 100 coefficients"));
  EXPECT_THAT(
      of_model(hs3(
          R"({"name": "top", "type": "product_dist", "factors": ["p0", "bell"]},
                              {"name": "p40", "type": "product_dist", "factors": ["bell"]},)" +
          repeated(40,
                   R"({{"name": "p{0}", "type": "product_dist", "factors": ["p{1}", "bell"]}})"))),
      HasSubstr("nested more than 8 deep"));
  const auto counts = [](const std::string& axes) {
    return R"({"name": "top", "type": "bincounts_extended_dist", "dist": "bell", "rate": 1, "axes": [)" +
           axes + "]}";
  };
  EXPECT_THAT(
      of_model(hs3(counts(repeated(501, R"({{"name": "x{0}", "min": 0, "max": 1, "nbins": 1}})")))),
      HasSubstr("over 500 observables"));
  EXPECT_THAT(of_model(hs3(
                  counts(repeated(3, R"({{"name": "x{0}", "min": 0, "max": 1, "nbins": 9999}})")))),
              HasSubstr("over 10000000 bins"));
  EXPECT_THAT(of_model(hs3(R"({"name": "top", "type": "histfactory_dist", "axes": [)" +
                           repeated(2, R"({{"name": "x{0}", "min": 0, "max": 1, "nbins": 3000}})") +
                           R"(], "samples": [{}, {}, {}, {}, {}, {}]})")),
              HasSubstr("over 50000000 bins and values"));
}

TEST_F(SizeLimits, OfConfigurations) {
  const std::string data = "data.train = {file = 'events.csv', inputs = 'x', targets = 'w'}\n";
  EXPECT_THAT(of_config(std::string(70'000, '#')), HasSubstr("larger than 64 KiB"));
  EXPECT_THAT(of_config("a = " + std::string(60'000, '[')), HasSubstr("nested"));
  EXPECT_THAT(of_config(repeated(4000, "a", ".") + " = 1"), HasSubstr("more than 32 levels"));
  const std::string deepest = repeated(32'000, "a", ".") + " = 1";
  EXPECT_THAT(of_config(deepest), HasSubstr("net.toml: it has over 4000 dots"));
  EXPECT_THAT(refusal({"train", write("net.toml", data), "--set", "model={" + deepest + "}"}),
              HasSubstr("over 4000 dots"));
  EXPECT_THAT(of_config(data + "model = {name = 'mlp', widths = [100, 1e8]}"),
              HasSubstr("over 4294967296 weights"));
  EXPECT_THAT(of_config(data + "model = " +
                        repeated(20, "{{name = 'mlp', widths = [1, 1, 1, 1], activation = ", "") +
                        "'relu'" + std::string(20, '}')),
              HasSubstr("over 10000 layers"));
}

TEST_F(SizeLimits, OfIdxFiles) {
  const auto of_idx = [&](const std::string& bytes) {
    std::ignore = write("x.idx", bytes);
    return of_config(
        "data.train = {inputs = 'x.idx', targets = 'x.idx'}\nmodel = {name = 'flatten'}");
  };
  EXPECT_THAT(of_idx("\0\0\x08\2\xFF\xFF\xFF\xFF\0\0\0\2"s), HasSubstr("over 4294967296 numbers"));
  EXPECT_THAT(of_idx("\0\0\x08\1\xFF\xFF\xFF\xFF"s), HasSubstr("cut off"));
}

}  // namespace
}  // namespace stitch::test
