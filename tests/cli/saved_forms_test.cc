// Files as spreadsheets, editors and other programs save them give the clean file's result.

#include <cmath>

#include "tests/cli/command.h"
#include "tests/support/utf16.h"

namespace stitch::test {
namespace {

using testing::HasSubstr;

using SavedForms = Command;

Words encodings_of(const std::string& text) {
  std::string crlf;
  for (const char c : text) crlf += c == '\n' ? "\r\n" : std::string(1, c);
  return {crlf, "\xEF\xBB\xBF" + text, "\xFF\xFE" + utf16(crlf, false),
          "\xFE\xFF" + utf16(text, true)};
}

TEST_F(SavedForms, OfATableGiveTheSameFit) {
  const auto fit = [&](const std::string& table) {
    return json_from({"fit", gaussian_, "--data", write("table.csv", table)});
  };
  const std::string clean = "x,run\n0.5,1\n2.5,1\n4.5,2\n6.5,2\n";
  const Json expected = fit(clean);
  EXPECT_NEAR(expected["parameters"]["mean"]["value"], 3.5, 1e-4);
  EXPECT_NEAR(expected["parameters"]["sigma"]["value"], std::sqrt(5), 1e-4);

  Words forms = encodings_of(clean);
  forms.insert(
      forms.end(),
      {"x;run\n0,5;1\n2,5;1\n4,5;2\n6,5;2\n", "x\trun\n0.5\t1\n2.5\t1\n4.5\t2\n6.5\t2\n",
       "\"x\",\"run\"\n\"0.5\",\"1\"\n\"2.5\",\"1\"\n\"4.5\",\"2\"\n\"6.5\",\"2\"\n",
       "Events of 3 May\n\n" + clean, "# Exported, as usual\n" + clean + "# The end\n",
       "x,run\n\n0.5,1\n,\n2.5,1\n4.5,2\n6.5,2\n,\n\n", "X,RUN\n0.5,1\n2.5,1\n4.5,2\n6.5,2\n",
       "Dur\351e en \265s\r\nx;\351tat\r\n0,5;\200\r\n2,5;1\r\n4,5;2\r\n6,5;2\r\n",
       " x , run \n0.5,1\n2.5,1\n4.5,2\n6.5,2\n",
       "   x    run\n 5.0D-1  1\n 0.25D+1  1\n 4.5d0  2\n 0.65D+01  2\n",
       "\xFF\xFE" +
           utf16("Title;\r\n;\r\n\" X \";Run\r\n5,0D-1;1\r\n2,5;1\r\n4,5;2\r\n6,5;2\r\n", false)});
  for (const std::string& form : forms) EXPECT_EQ(fit(form), expected) << form;
}

TEST_F(SavedForms, OfAModelAndAPatchGiveTheSameFit) {
  const Json expected = json_from({"fit", gaussian_, "--data", events_});
  for (const std::string& form : encodings_of(gaussian().dump(1))) {
    EXPECT_EQ(json_from({"fit", write("hs3.json", form), "--data", events_}), expected);
  }
  const Words workspaces = encodings_of(counting().dump(1));
  const Words patches = encodings_of(
      "[{\"op\": \"replace\",\n\"path\": \"/observations/0/data/0\", \"value\": 120}]\n");
  for (std::size_t i = 0; i < patches.size(); ++i) {
    const Json result = json_from(
        {"fit", write("pyhf.json", workspaces[i]), "--patch", write("patch.json", patches[i])});
    EXPECT_NEAR(result["parameters"]["mu"]["value"], 2, 1e-4);
  }
}

TEST_F(SavedForms, ThatAreNoJsonAreNamed) {
  const auto complaint = [&](const char* text) {
    return complaint_of({"fit", write("m.json", text)});
  };
  EXPECT_THAT(complaint("// My model\n{}"), HasSubstr("no comments"));
  EXPECT_THAT(complaint("{'channels': []}"), HasSubstr("double quotes"));
  EXPECT_THAT(complaint("[1.0D+3]"), HasSubstr("exponents follow an e"));
  EXPECT_THAT(complaint("{\n\"a\": \"\xB5\"}"), HasSubstr("line 2 is not UTF-8"));
  EXPECT_THAT(complaint("{\u201Ca\u201D: 1}"), HasSubstr("\\xe2"));
  EXPECT_THAT(complaint_of({"fit", write("m.json", utf16("{}", false))}),
              HasSubstr("without a byte-order mark"));
}

TEST_F(SavedForms, InWindows1252HideNoObservable) {
  const std::string model = write(
      "m.json",
      R"({"distributions": [{"name": "g", "type": "gaussian_dist", "x": "x", "mean": "m", "sigma": "é"}],
      "parameter_points": [{"name": "default_values", "parameters": [{"name": "x", "value": 0}, {"name": "m", "value": 0}, {"name": "é", "value": 1}]}]})");
  EXPECT_THAT(complaint_of({"fit", model, "--data", write("a.csv", "x;\xE9\n1;2\n3;4\n")}),
              HasSubstr("save the file as UTF-8"));
}

TEST_F(SavedForms, OfAConfigurationGiveTheSameTraining) {
  int runs = 0;
  const auto train = [&](const std::string& config) {
    const std::string folder = path("run" + std::to_string(runs++));
    return json_from({"train", write("net.toml", config), "--output", folder})["metrics"];
  };
  const std::string clean =
      "# A line\n[model]\nname = 'mlp'\nwidths = [1]\n"
      "[data.train]\nfile = 'events.csv'\ninputs = 'x'\ntargets = 'w'\n"
      "[train]\nsteps = 2\nloss = 'squared_error'\n";
  const Json expected = train(clean);
  for (const std::string& form : encodings_of(clean)) EXPECT_EQ(train(form), expected);
}

}  // namespace
}  // namespace stitch::test
