#include "tests/cli/command.h"

namespace stitch::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST_F(Command, ExplainsItselfOnRequest) {
  const ProgramResult help = run_program("stitch", {"--help"});
  EXPECT_EQ(help.status, 0);
  for (const std::string name : {"fit", "cls", "limit", "scan", "toys", "bench", "inspect"}) {
    EXPECT_THAT(help.out, HasSubstr("  " + name + " "));
    const ProgramResult own = run_program("stitch", {name, "--help"});
    EXPECT_EQ(own.status, 0);
    EXPECT_THAT(own.out, AllOf(HasSubstr("--data"), HasSubstr("--threads"), HasSubstr("--json")));
  }
  EXPECT_THAT(complaint_of({}), HasSubstr("Usage"));
}

TEST_F(Command, NamesTheOptionAtFault) {
  const std::vector<std::pair<Words, std::string>> cases = {
      {{"fot", counting_}, "fot"},
      {{"fit"}, "MODEL"},
      {{"fit", counting_, "--erors", "hesse"}, "--erors"},
      {{"fit", counting_, "--errors", "best"}, "--errors takes hesse|"},
      {{"fit", counting_, "--device", "tpu"}, "--device takes cpu|cuda"},
      {{"fit", counting_, "--threads", "-1"}, "--threads needs a whole number"},
      {{"fit", counting_, "--data", ""}, "--data"},
      {{"fit", counting_, "--set", "mu"}, "--set needs NAME=VALUE"},
      {{"fit", counting_, "--set", "mu=-1"}, "'mu'"},
      {{"fit", counting_, "--fix", "nu"}, "no parameter 'nu'; it has mu"},
      {{"fit", counting_, "--limits", "mu=2:3"}, "'mu'"},
      {{"fit", counting_, "--select", "x > 1"}, "--data"},
      {{"cls", counting_, "--mu", "nan"}, "--mu needs a number"},
      {{"cls", counting_, "--fix", "mu"}, "fixed"},
      {{"limit", counting_, "--confidence", "95"}, "confidence"},
      {{"toys", counting_, "--toys", "2.5"}, "--toys needs a whole number"},
      {{"toys", gaussian_}, "--events"},
      {{"fit", gaussian_}, "--data"},
      {{"scan", gaussian_, "--data", events_}, "--parameter"}};
  for (const auto& [words, message] : cases) EXPECT_THAT(complaint_of(words), HasSubstr(message));
}

TEST_F(Command, NamesTheModelFileAndThePlaceInIt) {
  const auto complaint_about = [&](const Json& model) {
    const std::string text =
        complaint_of({"fit", write("bad.json", model.dump()), "--data", events_});
    EXPECT_THAT(text, HasSubstr("bad.json"));
    return text;
  };
  const auto with = [](const char* place, const Json& value) {
    Json model = gaussian();
    model[Json::json_pointer(place)] = value;
    return model;
  };
  EXPECT_THAT(complaint_about(with("/distributions/0/type", "bell_dist")), HasSubstr("bell_dist"));
  EXPECT_THAT(complaint_about(with("/distributions/0/sigma", "tau")), HasSubstr("tau"));
  EXPECT_THAT(complaint_about(with("/parameter_points/0/parameters/2/value", 50)),
              HasSubstr("sigma"));

  Json circular = with("/distributions/0/sigma", "loop");
  circular["functions"] = {
      {{"name", "loop"}, {"type", "generic_function"}, {"expression", "loop+1"}}};
  EXPECT_THAT(complaint_about(circular), HasSubstr("loop"));

  Json mismatched = counting();
  mismatched["observations"][0]["data"] = {130, 5};
  EXPECT_THAT(complaint_of({"fit", write("bins.json", mismatched.dump())}),
              AllOf(HasSubstr("bins.json"), HasSubstr("bin")));
  EXPECT_THAT(complaint_of({"fit", write("cut.json", "{\n\"channels\": [")}),
              AllOf(HasSubstr("cut.json"), HasSubstr("line 2")));
  EXPECT_THAT(complaint_of({"fit", path("absent.json")}), HasSubstr("absent.json"));
}

TEST_F(Command, NamesTheDataFileAndThePlaceInIt) {
  const std::string data = write("nan.csv", "x\n1\nNaN\n3\n");
  EXPECT_THAT(complaint_of({"fit", gaussian_, "--data", data}), HasSubstr("nan.csv: line 3"));
  EXPECT_EQ(json_from({"fit", gaussian_, "--data", data, "--drop-missing"}).at("events"), 2);
  EXPECT_THAT(complaint_of({"fit", gaussian_, "--data", write("other.csv", "y\n1\n")}),
              HasSubstr("other.csv"));
}

TEST_F(Command, RefusesOutputsBeforeItWorksAndSparesItsInputs) {
  EXPECT_THAT(complaint_of({"fit", counting_, "--plot", path("fit.png")}), HasSubstr(".svg"));
  EXPECT_THAT(
      complaint_of({"toys", counting_, "--toys", "1e8", "--save", path("absent/toys.json")}),
      HasSubstr("there is no folder"));
  EXPECT_THAT(complaint_of({"fit", counting_, "--save", counting_}), HasSubstr("another name"));
  EXPECT_EQ(Json::parse(read_file(counting_)), counting());
}

}  // namespace
}  // namespace stitch::test
