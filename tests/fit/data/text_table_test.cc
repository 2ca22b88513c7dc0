#include <fmt/core.h>
#include <gmock/gmock.h>
#include <stitch/fit/table.h>
#include <stitch/graph/error.h>

#include <bit>
#include <cmath>
#include <random>

#include "tests/support/paths.h"
#include "tests/support/utf16.h"

namespace stitch::fit {
namespace {

using test::utf16;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Columns = std::vector<std::vector<double>>;
using Names = std::vector<std::string>;

Table read(std::string_view text, const Names& names, const TableOptions& options = {}) {
  return read_table(test::TemporaryFolder().write("data.csv", text), names, options);
}

std::string error_of(std::string_view text, const Names& names, const TableOptions& options = {}) {
  try {
    read(text, names, options);
  } catch (const FileError& error) {
    return error.what();
  }
  return "no error";
}

TEST(TextTable, ReadsEveryUsualFormAlike) {
  const std::string plain = "x,tag,y\n1.5,a,-2\n3,b,4.25\n";
  const Names forms = {
      plain,
      "x,tag,y\r\n1.5,a,-2\r\n3,b,4.25",
      "x,tag,y\r1.5,a,-2\r3,b,4.25\r\x1A",
      "\xEF\xBB\xBF" + plain,
      "\xFF\xFE" + utf16(plain, false),
      "\xFE\xFF" + utf16(plain, true),
      "\xFF\xFE" + std::string(2, '\0') + utf16(utf16(plain, false), false),
      std::string(2, '\0') + "\xFE\xFF" + utf16(utf16(plain, true), true),
      // Half of a surrogate pair, in a cell that is not read.
      "\xFF\xFE" + utf16("x,tag,y\n1.5,", false) + "\x3D\xD8" + utf16(",-2\n3,b,4.25\n", false),
      "x;tag;y\n1,5;a, b;-2\n3;c;4,25\n",
      "x\ttag\ty\n1,5\t\t-2\n3\tb c\t4,25\n",
      "x|tag|y\n1.5|a|-2\n3|b|4.25\n",
      "  x   tag    y\n  1.5 \"a b\" -2\n  3\tb    4.25  \n",
      "\"x\",\"tag\",\"y\"\n\"1,5\",\"say \"\"a,\nb\"\"\",\"-2\"\n\"3\",\"\",\"4,25\"\n",
      " X , Tag , Y \n 1.5 , 5\" disk , -2 \n 3 , \"b\" , 4.25 \n",
      "y,x\n-2,1.5\n4.25,3\n",
      "Values of x and y\n\nDate,2024\nx,y\n1.5,-2\n3,4.25\n",
      "sep=;\nReport;;\n;;\nx;y;\n1.5;-2;\n;;\n3;4.25;\n;;\n",
      "# by \"me, at noon\nx,y\n1.5,-2\n\n   \n# 7,7\n#8,8\n3,4.25\n",
      "# made by NumPy\n# x y\n1.5e+00 -2.0e+00\n3.0e+00 4.25e+00\n",
      "# x,y\n1.5,-2\n3,4.25\n",
      ",x,y\n0,1.5,-2\n1,3,4.25\n",
      "x,y\n1.5,-2,\n3,4.25,\n",
      "x,y\n1.5,-2\nx,y\n3,4.25\n",
      "x,y\n+1.5,\u22122\n0.3D1,\u00A0425E-2\n",
      "1.5,-2\n3,4.25\n",
      "A longer title\n1,5 -2\n3 4,25\n",
  };
  for (const std::string& form : forms) {
    EXPECT_EQ(read(form, {"x", "y"}).columns, (Columns{{1.5, 3}, {-2, 4.25}})) << form;
  }
}

TEST(TextTable, IgnoresWindows1252InWhatItDoesNotRead) {
  for (const char* form : {"Dur\xE9"
                           "e en \xB5s\r\n\xB5s;\xB0\r\nx;y\r\n1,5;2\r\n3;4\r\n",
                           "# \xA9 2024\nx,\xE9tat\n1.5,ferm\xE9\n# \xB5\n3,\x80\n",
                           "n\tx\n1\xA0"
                           "234,5\t1,500\n2\t3\n"}) {
    EXPECT_EQ(read(form, {"x"}).columns, (Columns{{1.5, 3}})) << form;
  }
  const test::TemporaryFolder folder;
  const auto path = folder.write("a.csv", "\xB5;\xE9\n1;2\n");
  EXPECT_EQ(read_table(path, read_column_names(path)).columns, (Columns{{1}, {2}}));
  EXPECT_EQ(read_table(path, {"b"}, {.names = {"a", "b"}}).columns, (Columns{{2}}));
}

TEST(TextTable, NamesTheEncodingWhereItMatters) {
  const auto says = [](const std::string& place) {
    return AllOf(HasSubstr(place), HasSubstr("Windows-1252"), HasSubstr("save the file as UTF-8"));
  };
  EXPECT_THAT(error_of("x;\xB5\n1;2\n", {"\u00B5"}), says("column 2 ('\\xb5')"));
  EXPECT_THAT(error_of("x;\xB5\n1;2\n", {"mu"}), says("no column 'mu'"));
  EXPECT_THAT(error_of("m\xA0;M\n1;2\n", {"m"}), says("column 1 ('m\\xa0')"));
  EXPECT_THAT(error_of("x;y\n1;2\n1\xA0"
                       "234,5;1\n",
                       {"x"}),
              says("line 3, column 1"));
  EXPECT_THAT(error_of("x\n1\n2\xA0\n", {"x"}, {.drop_missing = true}), says("line 3"));
  // No row passes for a header, no header for a comment, and no sum for a row.
  for (const char* form : {"1\xA0"
                           "234\n999\n",
                           "\xA0"
                           "5\n6\n"}) {
    EXPECT_THAT(error_of(form, {"x"}, {.names = {"x"}}), says("line 1"));
  }
  EXPECT_NE(error_of("# columns: x \xB5\n1 2\n", {"\u00B5", "x"}), "no error");
  EXPECT_THAT(error_of("id;x\na;2\nb;3\nTotal\xA0:;5\n", {"x"}), HasSubstr("sum up"));
}

TEST(TextTable, RefusesACharacterThatHoldsTheSeparator) {
  // One character of Shift-JIS is the bytes 0x83 and '|'.
  for (const char* text :
       {"name|n|m|note\nA|1|10.5|x\n\x83||2|20.5|\nB|3|30.5|y\n",
        "name|n|m|note\nA|1|10.5|x\n\x83||2|20.5|z\nB|3|30.5|y\n", "\x83||m|n\nA|1|2\nB|3|4\n"}) {
    EXPECT_THAT(error_of(text, {"m"}), HasSubstr("save the file as UTF-8")) << text;
  }
  EXPECT_EQ(read("name|m\ncaf\xE9|2\n", {"m"}).columns, (Columns{{2}}));
}

TEST(TextTable, RefusesUtf16WithoutItsMark) {
  for (const bool big_endian : {false, true}) {
    EXPECT_THAT(error_of(utf16("1\n2\n", big_endian), {"x"}),
                HasSubstr("without a byte-order mark"));
  }
}

TEST(TextTable, QuotesOnlyValidUtf8) {
  EXPECT_THAT(error_of("x\n1\n\xF4\x90\x80\x80\xED\xB0\xB0\u00E9\xC3\n", {"x"}),
              HasSubstr("'\\xf4\\x90\\x80\\x80\\xed\\xb0\\xb0\u00E9\\xc3'"));
}

TEST(TextTable, ReadsASingleColumn) {
  for (const char* form : {"M\n91\n90\n89.5\n", "M\n91\n90\n89,5\n", "The mass M\nM\n91\n90\n89.5",
                           "91\n90\n\n89.5\n", "m,\n91,\n90,\n89.5,\n"}) {
    EXPECT_EQ(read(form, {"M"}).columns, (Columns{{91, 90, 89.5}})) << form;
  }
}

TEST(TextTable, ReadsGroupsOfThousandsOnlyIfTheyAreClear) {
  for (const char* form : {"x,y\n\"1,234.5\",1\n", "x;y\n1.234,5;1\n", "x;y\n1\u00A0234,5;1\n",
                           "x;y\n1'234.5;1\n", "x;y\n1234,500;1\n"}) {
    EXPECT_EQ(read(form, {"x"}).columns, (Columns{{1234.5}})) << form;
  }
  EXPECT_THAT(error_of("x\ty\n1,234\t1\n", {"x"}), HasSubstr("--decimal-mark"));
  EXPECT_THAT(error_of("x;y\n1.234;1,5\n", {"x"}), HasSubstr("--decimal-mark"));
  EXPECT_THAT(error_of("x;y\n1.5;1\n2,5;1\n", {"x"}), HasSubstr("line 3, column 1"));
  EXPECT_EQ(read("x\ty\n1,234\t1\n", {"x"}, {.decimal_mark = '.'}).columns, (Columns{{1234}}));
  EXPECT_EQ(read("x\ty\n1,234\t1\n", {"x"}, {.decimal_mark = ','}).columns, (Columns{{1.234}}));
}

TEST(TextTable, KeepsEveryBitOfRandomNumbers) {
  std::mt19937_64 random(1);
  std::string text = "x\n";
  std::vector<double> expected;
  while (expected.size() < 20000) {
    const auto value = std::bit_cast<double>(random());
    if (std::isfinite(value)) text += fmt::format("{}\n", expected.emplace_back(value));
  }
  EXPECT_EQ(read(text, {"x"}).columns[0], expected);
}

TEST(TextTable, NamesTheFileLineAndColumnOfABadValue) {
  for (const std::string bad :
       {"abc", "NaN", "inf", "1e999", "", "1.2.3", "5 GeV", "#N/A", "0x1"}) {
    EXPECT_THAT(error_of("t,x\r\n\"a\r\nb\",1\r\n\r\nc," + bad + "\r\nd,2\r\n", {"x"}),
                AllOf(HasSubstr("data.csv: line 5, column 2 ('x')"), HasSubstr(bad)));
  }
  EXPECT_THAT(error_of("x\nGeV\n1\n", {"x"}), HasSubstr("line 2, column 1 ('x'): 'GeV'"));
  EXPECT_THAT(error_of("x\na\nb\n", {"x"}), HasSubstr("line 2, column 1 ('x'): 'a'"));
  EXPECT_THAT(error_of("x\n1\n#DIV/0!\n2\n", {"x"}), HasSubstr("line 3"));
  EXPECT_THAT(error_of("x\n1\n\"\"\n2\n", {"x"}), HasSubstr("line 3"));
}

TEST(TextTable, RefusesRowsThatMightBeMisread) {
  EXPECT_THAT(error_of("x,y\n1,2\n3\n5,6\n", {"x"}), HasSubstr("line 3: the table has 2 columns"));
  EXPECT_THAT(error_of("x,y\n1,2\n3,4,5\n6,7\n", {"x"}), HasSubstr("this row has 3"));
  EXPECT_THAT(error_of("x,y\n1,5,2,5\n3,5,4,5\n", {"x"}), HasSubstr("line 2"));
  EXPECT_THAT(error_of("id,x\n1,2\n2,3\nTotal,5\n", {"x"}), HasSubstr("line 4: 'Total'"));
  EXPECT_THAT(error_of("id,x\na,2\n#7,3\n", {"x"}), HasSubstr("comment or a row"));
}

TEST(TextTable, RefusesSummariesAmongTheLastRowsButNotCategories) {
  EXPECT_THAT(error_of("id,x\na,1\nb,2\nMean,1.5\nStd,0.7\n", {"x"}), HasSubstr("line 4: 'Mean'"));
  EXPECT_THAT(error_of("n,id,x\r\n1,a,1\r\n\r\n,Total:,1\r\n", {"x"}),
              HasSubstr("line 4: 'Total:'"));
  EXPECT_THAT(error_of("i,x\na,1\nSum,1\nb,2\nc,2\nd,2\ne,2\nf,2\ng,2\nh,2\ni,2\nSum,16\n", {"x"}),
              HasSubstr("line 12: 'Sum'"));
  EXPECT_EQ(read("kind,x\nmean,1\nmedian,2\nmean,3\n", {"x"}).columns, (Columns{{1, 2, 3}}));
  EXPECT_EQ(read("x,mean\n1,0\nx,mean\n2,0\n# sum\n3,0\n", {"x"}).columns, (Columns{{1, 2, 3}}));
}

TEST(TextTable, RefusesCommentsThatDisagreeOnTheColumns) {
  EXPECT_THAT(error_of("# y x z\n# x in GeV\n1 2 3\n", {"x"}), HasSubstr("on lines 1 and 2"));
  EXPECT_EQ(read("y x z\n# x in GeV\n1 2 3\n", {"x"}).columns, (Columns{{2}}));
  EXPECT_EQ(read("# x in GeV\n# x y z\n1 2 3\n", {"x"}).columns, (Columns{{1}}));
  EXPECT_THAT(error_of("# x y\n1 10\n# y x\n30 3\n", {"x"}), HasSubstr("line 3: this header"));
}

TEST(TextTable, TakesNoFaultyFirstRowForATitle) {
  for (const char* text :
       {" ****** 1.0\n 2.0 3.0\n 4.0 5.0\n", ",10\n2,20\n4,30\n", "NA,10\n2,20\n4,30\n"}) {
    EXPECT_THAT(error_of(text, {"x"}, {.names = {"x", "y"}}), HasSubstr("line 1, column 1"))
        << text;
  }
}

TEST(TextTable, ReadsExportsThatWereJoinedEndToEnd) {
  const std::string one = "\xEF\xBB\xBF\"x\",y\r\n1,2\r\n";
  EXPECT_EQ(read(one + one, {"x"}).columns, (Columns{{1, 1}}));
}

TEST(TextTable, DropsMissingValuesOnRequest) {
  const Table table =
      read("x,y,z\n1,2,\nnan,3,\n4,,\n5,N/A,\n6,7,\n", {"x", "y"}, {.drop_missing = true});
  EXPECT_EQ(table.columns, (Columns{{1, 6}, {2, 7}}));
  EXPECT_EQ(table.rows_dropped, 3);
  EXPECT_THAT(error_of("x\n1\nabc\n", {"x"}, {.drop_missing = true}), HasSubstr("'abc'"));
}

TEST(TextTable, FindsEachColumnWithoutDoubt) {
  EXPECT_EQ(read("m,M\n1,2\n", {"M", "m"}).columns, (Columns{{2}, {1}}));
  EXPECT_EQ(read(std::string("\xFE\xFF\0\xB5\0\n\0001", 8), {"\u00B5"}).columns, (Columns{{1}}));
  EXPECT_EQ(read("1,2,3\n", {"c"}, {.names = {"a", "b", "c"}}).columns, (Columns{{3}}));
  EXPECT_THAT(error_of("a,b\n1,2\n", {"M"}), HasSubstr("no column 'M'; the columns are 'a', 'b'"));
  EXPECT_THAT(error_of("a,b\n1,M\n2,F\n", {"M"}), HasSubstr("no column 'M'"));
  EXPECT_THAT(error_of("x,x\n1,2\n", {"x"}), HasSubstr("column 1 ('x') or column 2"));
  EXPECT_THAT(error_of("E\n1\n", {"E", "e"}), HasSubstr("no column 'e'"));
  EXPECT_THAT(error_of("1,2\n3,4\n", {"x"}), HasSubstr("2 columns have no names"));
}

TEST(TextTable, ListsTheNamesAmongTitlesGroupsAndUnits) {
  const test::TemporaryFolder folder;
  const auto path = folder.write("a.csv", "Muons;;\none;one;two\nE1;pt1;E2\nGeV;GeV;GeV\n1;2;3\n");
  EXPECT_THAT(read_column_names(path), ElementsAre("E1", "pt1", "E2"));
  EXPECT_THAT(read_column_names(folder.write("b.csv", "1 2\n3 4\n")), ElementsAre("", ""));
}

TEST(TextTable, SaysWhyAFileHoldsNoTable) {
  EXPECT_THAT(error_of("", {"x"}), HasSubstr("empty"));
  EXPECT_THAT(error_of("\n# nothing\n", {"x"}), HasSubstr("empty"));
  EXPECT_THAT(error_of("x,y\n", {"x"}), HasSubstr("no rows"));
  EXPECT_THAT(error_of("\x1F\x8B\x08", {"x"}), HasSubstr("gzip"));
  EXPECT_THAT(error_of(std::string(9, '\0'), {"x"}), HasSubstr("neither text"));
  const test::TemporaryFolder folder;
  EXPECT_THAT([&] { read_table(folder.path() / "absent.csv", {"x"}); },
              testing::ThrowsMessage<FileError>(HasSubstr("absent.csv: there is no such file")));
  EXPECT_THROW(read_table(folder.path(), {"x"}), FileError);
}

TEST(TextTable, GivesATableOrAnErrorForAnyText) {
  constexpr std::string_view kAlphabet = "x,;\t \n\r\"#.-019e|";
  std::mt19937 random(2);
  const test::TemporaryFolder folder;
  int tables = 0;
  for (int i = 0; i < 3000; ++i) {
    std::string text(random() % 16, ' ');
    for (char& c : text) c = kAlphabet[random() % kAlphabet.size()];
    try {
      tables +=
          !read_table(folder.write("a", i % 2 == 0 ? text : "x\n" + text), {"x"}).columns.empty();
    } catch (const FileError& error) {
      EXPECT_THAT(error.what(), HasSubstr(folder.path().string()));
    }
  }
  EXPECT_GT(tables, 0);
}

}  // namespace
}  // namespace stitch::fit
