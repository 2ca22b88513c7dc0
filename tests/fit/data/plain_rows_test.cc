#include "support/tables/plain_rows.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "support/text/numbers.h"

namespace stitch::support {
namespace {

using Columns = std::vector<std::vector<double>>;

TEST(PlainRows, StopAtTheFirstRowThatNeedsTolerance) {
  const std::vector<std::size_t> wanted = {2, 0};
  Columns table(2);
  const std::string text = "1,a,2\r\n \"3\" ,\"b,c\",4e1 \n5,c,+6\n7,d,8\n";
  const auto progress = PlainRowReader(',', '.', 3, wanted).read(text, table);
  EXPECT_EQ(table, (Columns{{2, 40}, {1, 3}}));
  EXPECT_EQ(progress.last_row_start, text.find(" \"3"));
  EXPECT_EQ(progress.end, text.find("5,"));
}

TEST(PlainRows, RoundDecimalsAsStrtodDoes) {
  std::mt19937_64 random(1);
  const std::vector<std::size_t> wanted = {0};
  for (int round = 0; round < 20'000; ++round) {
    std::string number = std::to_string(random() >> (random() % 64));
    if (round % 3 != 0) number.insert(random() % (number.size() + 1), ".");
    if (round % 2 == 0) number.insert(0, 1, '-');
    if (round % 7 == 0) number += "E-3";
    Columns table(1);
    PlainRowReader(',', '.', 1, wanted).read(number + std::string(40, '\n'), table);
    ASSERT_EQ(table[0].size(), 1) << number;
    const double expected = std::strtod(number.c_str(), nullptr);
    ASSERT_EQ(table[0][0], expected) << number;
    ASSERT_EQ(std::signbit(table[0][0]), std::signbit(expected)) << number;
  }
}

// Mostly three fields and a line end, with odd pieces anywhere.
std::string random_text(char separator, std::mt19937& random) {
  const std::vector<std::string> odd = {" ", "\t", "\"",  "\"\"", "#",     "\r", "\n",    ",",
                                        ";", "x",  "nan", "e",    "1e999", "-",  "\"7\"", ".5"};
  std::string text;
  for (int piece = 1; piece <= 48; ++piece) {
    while (random() % 8 == 0) text += odd[random() % odd.size()];
    if (random() % 20 == 0) continue;
    text += piece % 2 == 1 ? std::to_string(random() % 100)
                           : std::string(1, piece % 6 == 0 ? '\n' : separator);
  }
  return text;
}

TEST(PlainRows, AreWhatTheTolerantReaderMakesOfThem) {
  std::mt19937 random(1);
  std::size_t rows = 0;
  for (int round = 0; round < 20'000; ++round) {
    const char separator = ",;\t "[round % 4];
    const NumberStyle style{random() % 4 == 0 ? ',' : '.'};
    const std::vector<std::size_t> wanted = {random() % 3};
    const std::string text = random_text(separator, random);
    Columns table(1);
    // The reader is given the text in pieces, which may end anywhere.
    const auto progress = PlainRowReader(separator, style.decimal_mark, 3, wanted)
                              .read(std::string_view(text).substr(0, random() % 90), table);
    std::size_t offset = 0;
    Record record;
    for (const double value : table[0]) {
      Splitter(separator).split(std::string_view(text).substr(offset), record);
      offset += record.text.size();
      ASSERT_FALSE(record.starts_with_hash) << text;
      ASSERT_EQ(record.fields.size(), 3) << text;
      ASSERT_EQ(parse_number(record.fields[wanted[0]], style), value) << text;
    }
    ASSERT_EQ(progress.end, offset) << text;
    rows += table[0].size();
  }
  EXPECT_GT(rows, 5000);
}

}  // namespace
}  // namespace stitch::support
