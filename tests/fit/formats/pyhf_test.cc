#include "tests/fit/formats/model_text.h"

namespace stitch::fit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Its losses and digests below are from pyhf 0.7.6.
constexpr std::string_view kWorkspace = R"({"version": "1.0.0",
 "channels": [
  {"name": "signal", "samples": [
   {"name": "s", "data": [6.0, 9], "modifiers": [{"name": "mu", "type": "normfactor", "data": null}]},
   {"name": "b", "data": [50.5, 1e-05], "modifiers": [
    {"name": "lumi", "type": "lumi", "data": null},
    {"name": "n", "type": "normsys", "data": {"lo": 0.9, "hi": 1.2}},
    {"name": "h", "type": "histosys", "data": {"lo_data": [47, 0], "hi_data": [52, 0.5]}},
    {"name": "stat", "type": "staterror", "data": [3, 0]}]}]},
  {"name": "control", "samples": [
   {"name": "b", "data": [100], "modifiers": [
    {"name": "stat", "type": "staterror", "data": [4]},
    {"name": "g", "type": "shapesys", "data": [20]}]}]}],
 "observations": [{"name": "control", "data": [93]}, {"name": "signal", "data": [61, 4]}],
 "measurements": [
  {"name": "first", "config": {"poi": "mu", "parameters": [
   {"name": "lumi", "auxdata": [1.0], "sigmas": [0.02], "inits": [1.0], "bounds": [[0.5, 1.5]]}]}},
  {"name": "second", "config": {"poi": "mu", "parameters": [
   {"name": "lumi", "auxdata": [1.1], "sigmas": [0.1], "inits": [0.9], "bounds": [[0.5, 1.5]]},
   {"name": "n", "auxdata": [0.5], "inits": [-1.5], "fixed": true},
   {"name": "h", "inits": [0.25]},
   {"name": "stat", "inits": [1.1, 0.95, 1], "sigmas": [0.2, 0.1, 0.3]},
   {"name": "g", "auxdata": [12], "factors": [10], "inits": [1.05]}]}}]})";

constexpr std::string_view kPatchSet = R"({"version": "1.0.0",
 "metadata": {"description": "", "labels": ["mass"], "references": {"hepdata": "ins1234567"},
  "digests": {"sha256": "c62f1a3853627f55314259a2065c63ae3241eb74149ee795f9255ff45614e470",
              "md5": "e6a7284aa1b1efb136488229d5e905b8"}},
 "patches": [
  {"metadata": {"name": "light", "values": [100]},
   "patch": [{"op": "replace", "path": "/channels/0/samples/0/data", "value": [1, 2]}]},
  {"metadata": {"name": "heavy", "values": [200]},
   "patch": [{"op": "add", "path": "/channels/1/samples/0",
              "value": {"name": "t", "data": [7], "modifiers": []}}]}]})";

TEST(Pyhf, GivesPyhfsLossForEachMeasurement) {
  const Model first = read_text(kWorkspace);
  EXPECT_NEAR(first.loss.value(), 8.067670259739824, 1e-11);
  EXPECT_EQ(first.parameter_of_interest->name(), "mu");
  EXPECT_TRUE(parameter_named(first.loss, "stat[2]").is_fixed());
  const Model second = read_text(kWorkspace, {.measurement = "second"});
  EXPECT_NEAR(second.loss.value(), 19.817098243187427, 1e-11);
  EXPECT_TRUE(parameter_named(second.loss, "n").is_fixed());
  expect_refused(kWorkspace, "there is 'first', 'second'", {.measurement = "third"});
}

TEST(Pyhf, TakesANegativeStatErrorAndAMeasurementWithoutAName) {
  const std::string text = edited(edited(kWorkspace, "[3, 0]", "[-3, 0]"), R"("first")", R"("")");
  EXPECT_NEAR(read_text(text).loss.value(), 8.067670259739824, 1e-11);
}

TEST(Pyhf, SaysThatABinWithANegativeYieldLosesItsError) {
  EXPECT_THAT(read_text(edited(kWorkspace, "[100]", "[-100]")).notes,
              testing::Contains(HasSubstr("'g[0]', 'stat[0]' are fixed")));
}

TEST(Pyhf, ReadsAFileWithAByteOrderMark) {
  EXPECT_EQ(read_text("\xEF\xBB\xBF" + std::string(kWorkspace) + "\r\n").loss.value(),
            read_text(kWorkspace).loss.value());
}

TEST(Pyhf, IsDescribedForPeople) {
  const std::string text = to_string(read_text(kWorkspace));
  EXPECT_THAT(text, HasSubstr("channel signal: 65 events in 2 bins\n  s: 15 expected\n"));
  EXPECT_THAT(text, HasSubstr("parameters: 7 free, 1 fixed"));
}

TEST(Pyhf, AppliesPatchSetsAndPatchesInOrder) {
  const test::TemporaryFolder folder;
  const auto set = folder.write("set.json", kPatchSet);
  const auto patch = folder.write(
      "patch.json", R"([{"op": "replace", "path": "/channels/1/samples/0/name", "value": "u"}])");
  const std::vector<ChannelYields> channels =
      channel_yields(read_text(kWorkspace, {.patches = {set, patch}, .patch_name = "heavy"}).loss);
  EXPECT_EQ(channels[1].samples[0].name, "u");
  EXPECT_THAT(channels[1].samples[0].expected, ElementsAre(7));

  expect_refused(kWorkspace, "by name: 'light', 'heavy'", {.patches = {set}});
  expect_refused(kWorkspace, "no patch is named 'x'", {.patches = {set}, .patch_name = "x"});
  expect_refused(kWorkspace, "no patch set is given", {.patch_name = "heavy"});
  expect_refused(edited(kWorkspace, "50.5", "50.6"), "is for another workspace",
                 {.patches = {set}, .patch_name = "light"});
  expect_refused(kPatchSet, "looks like a patch");
}

TEST(Pyhf, RefusesPatchesThatDoNotApplyOrExplode) {
  const test::TemporaryFolder folder;
  const auto refuses = [&](const std::string& operations, const std::string& message) {
    expect_refused(kWorkspace, message,
                   {.patches = {folder.write("p.json", "[" + operations + "]")}});
  };
  refuses(R"({"op": "remove", "path": "/channels/7"})", "p.json: [0]: does not apply");
  refuses(R"({"op": "test", "path": "/version", "value": "2"})", "does not apply");
  refuses(R"({"op": "add", "path": "/version/x", "value": 1})", "not inside an object");
  refuses(R"({"op": "remove", "path": "/channels/0/samples/0/data/0"})", "patched by");
  std::string doubling = R"({"op": "copy", "from": "/channels", "path": "/channels/0"})";
  for (int i = 0; i < 6; ++i) doubling += "," + doubling;
  refuses(doubling, "too large");
}

TEST(Pyhf, TakesCountsFromATable) {
  const test::TemporaryFolder folder;
  const Model model = read_text(kWorkspace, {.data = folder.write("n.csv", "n\n1\n2\n3\n")});
  EXPECT_THAT(channel_yields(model.loss)[1].observed.counts(), ElementsAre(3));
  EXPECT_THAT([&] { return read_text(kWorkspace, {.data = folder.write("n.csv", "n\n1\n2\n")}); },
              testing::ThrowsMessage<FileError>(HasSubstr("n.csv: has 2 counts")));
}

TEST(Pyhf, DoesNotBlameTheModelForAMistakeInTheSelection) {
  const test::TemporaryFolder folder;
  ModelOptions options{.data = folder.write("n.csv", "n\n1\n2\n3\n")};
  options.data_options.selection = "n >";
  EXPECT_THAT([&] { return read_text(kWorkspace, options); },
              testing::ThrowsMessage<FileError>(testing::StartsWith("the selection")));
}

TEST(Pyhf, NamesThePlaceOfEachFault) {
  const std::vector<std::array<std::string, 3>> faults{
      {"\"normsys\"", "\"normsis\"",
       "channels[0]('signal').samples[1]('b').modifiers[1]('n').type: unknown modifier type"},
      {"[6.0, 9]", "[6.0]", "samples[0]('s').data: has 1 entries, but needs 2"},
      {"[47, 0]", "[47]", "data.lo_data: has 1 entries"},
      {"[61, 4]", "[61, NaN]", "observations[1]('signal').data: not valid JSON, whose numbers"},
      {"[61, 4]", "[61, 1e999]", "not valid JSON"},
      {"[61, 4]", "[61, null]", "data[1]: expected a number, but found null"},
      {"[61, 4]", "[61, \"4\"]", "expected a number, but found the string '4'"},
      {"[61, 4]", "[61, -4]", "observations[1]('signal'): the observed count of bin 1 is -4"},
      {"\"lo\": 0.9", "\"lo\": -0.9", "must be positive"},
      {"\"lo\": 0.9", "\"lo\": 0.9, \"lo\": 0.8",
       "modifiers[1]('n').data: the key 'lo' appears twice"},
      {"\"inits\": [1.0]", "\"inits\": [2.0]", "parameters[0]('lumi'): parameter 'lumi'"},
      {"\"inits\": [1.0]", "\"init\": [1.0]", "unknown key 'init'"},
      {"\"sigmas\": [0.02]", "\"sigmas\": [0]", "must be positive"},
      {"\"sigmas\": [0.02], ", "", "the key 'sigmas' is missing"},
      {"\"poi\": \"mu\"", "\"poi\": \"nu\"", "no modifier is named 'nu'"},
      {"\"poi\": \"mu\"", "\"poi\": \"stat\"", "a parameter per bin"},
      {"\"control\", \"data\"", "\"kontrol\", \"data\"", "nothing here is named 'control'"},
      {"\"control\", \"samples\"", "\"signal\", \"samples\"", "used twice"},
      {"\"name\": \"h\"", "\"name\": \"mu\"", "both a normfactor and a normsys or histosys"},
      {"1.0.0", "2.0.0", "only 1.0.0 is known"},
      {"[93]", std::string(100'000, '['), "nested more than 64"},
  };
  for (const auto& [from, to, message] : faults)
    expect_refused(edited(kWorkspace, from, to), message);
}

TEST(ModelFile, RefusesWhatIsNoModel) {
  expect_refused("", "is empty");
  expect_refused("x,y\n1,2\n", "line 1");
  expect_refused("{}", "neither an HS3 file");
  expect_refused("3", "expected an object");
  expect_refused(std::string("\x1F\x8B\x08\0", 4), "unpack it");
  expect_refused(kWorkspace.substr(0, kWorkspace.size() - 1), "unexpected end");
  EXPECT_THROW(std::ignore = read_model("no/such/file.json"), FileError);
}

}  // namespace
}  // namespace stitch::fit
