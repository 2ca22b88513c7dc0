#include <gmock/gmock.h>
#include <stitch/fit/npy.h>
#include <stitch/fit/table.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <cmath>

#include "tests/support/paths.h"

namespace stitch::fit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Columns = std::vector<std::vector<double>>;

template <class T>
std::string bytes_of(std::initializer_list<T> values, bool big_endian = false) {
  std::string bytes;
  for (const T& value : values) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    if (big_endian) std::reverse(bytes.end() - sizeof value, bytes.end());
  }
  return bytes;
}

class Npy : public testing::Test {
 protected:
  std::filesystem::path file(const std::string& description, const std::string& shape,
                             const std::string& data, const std::string& fortran = "False") {
    const std::string header = "{'descr': " + description + ", 'fortran_order': " + fortran +
                               ", 'shape': " + shape + ", }\n";
    const std::string length = bytes_of({static_cast<std::uint16_t>(header.size())});
    return folder_.write("a.npy", std::string("\x93NUMPY\1\0", 8) + length + header + data);
  }

  test::TemporaryFolder folder_;
};

TEST_F(Npy, ReadsEachNumberTypeInEitherByteOrder) {
  const std::vector<std::pair<std::string, std::string>> forms = {
      {"'<f8'", bytes_of({-2.0, 3.0})},
      {"'>f8'", bytes_of({-2.0, 3.0}, true)},
      {"'>f4'", bytes_of({-2.0F, 3.0F}, true)},
      {"'<f2'", bytes_of<std::uint16_t>({0xC000, 0x4200})},
      {"'|i1'", bytes_of<std::int8_t>({-2, 3})},
      {"'>i2'", bytes_of<std::int16_t>({-2, 3}, true)},
      {"'<i4'", bytes_of<std::int32_t>({-2, 3})},
      {"'<i8'", bytes_of<std::int64_t>({-2, 3})}};
  for (const auto& [type, data] : forms) {
    EXPECT_EQ(read_table(file(type, "(2,)", data), {"x"}).columns, (Columns{{-2, 3}})) << type;
  }
  EXPECT_EQ(read_table(file("'|u1'", "(1,)", "\xFE"), {"x"}).columns, (Columns{{254}}));
}

TEST_F(Npy, ReadsAMatrixInEitherOrder) {
  const std::string data = bytes_of({1.0, 2.0, 3.0, 4.0, 5.0, 6.0});
  EXPECT_EQ(read_table(file("'<f8'", "(3, 2)", data), {"x", "y"}).columns,
            (Columns{{1, 3, 5}, {2, 4, 6}}));
  const auto fortran = file("'<f8'", "(3, 2)", data, "True");
  EXPECT_EQ(read_table(fortran, {"y"}, {.names = {"x", "y"}}).columns, (Columns{{4, 5, 6}}));
  const Array array = read_npy(fortran);
  EXPECT_EQ(array.shape(), (Shape{3, 2}));
  EXPECT_THAT(array.values<double>(), ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_F(Npy, TransposesFortranOrderAcrossPieces) {
  for (const auto [a, b, c] : {std::array{7, 111, 103}, {1, 300, 200}, {40'000, 1, 2}, {0, 2, 3}}) {
    std::string data;
    for (int n = 0; n < a * b * c; ++n) {
      const int place = (n % a * b + n / a % b) * c + n / a / b;
      data += bytes_of<double>({1.0 * place});
    }
    const std::string shape = testing::PrintToString(std::tuple(a, b, c));
    const Array array = read_npy(file("'<f8'", shape, data, "True"));
    ASSERT_EQ(array.shape(), (Shape{a, b, c}));
    for (int n = 0; n < a * b * c; ++n) ASSERT_EQ(array.values<double>()[n], n) << shape;
  }
}

TEST_F(Npy, ReadsFieldsByNameAndPassesOverOthers) {
  const std::string other(2 * 4 + 3 + 2 * 2, 'a');
  const auto path = file("[('tag', '<U2'), ('', '|V3'), ('p', '<i2', (2,)), ('M', '>f4')]", "(2,)",
                         other + bytes_of({1.5F}, true) + other + bytes_of({2.5F}, true));
  EXPECT_THAT(read_column_names(path), ElementsAre("tag", "p", "M"));
  EXPECT_EQ(read_table(path, {"m"}).columns, (Columns{{1.5, 2.5}}));
  EXPECT_THAT([&] { read_table(path, {"tag"}); }, ThrowsMessage<FileError>(HasSubstr("'<U2'")));
}

TEST_F(Npy, HasLatin1NamesBeforeVersion3) {
  const auto path = file("[('\xB5', '<f8')]", "(1,)", bytes_of({1.5}));
  EXPECT_EQ(read_table(path, {"\u00B5"}).columns, (Columns{{1.5}}));
}

TEST_F(Npy, NamesWhatIsWrong) {
  const auto fails = [](const std::filesystem::path& path, const std::string& message) {
    EXPECT_THAT([&] { read_table(path, {"x"}); }, ThrowsMessage<FileError>(HasSubstr(message)));
  };
  const std::string two = bytes_of({1.0, std::nan("")});
  fails(file("'<f8'", "(2,)", two), "a.npy: row 2 (index 1), column 1: nan");
  fails(file("'<f8'", "(3,)", two), "cut short");
  fails(file("'<f8'", "(1,)", two), "one array per file");
  fails(file("'<f8'", "(1, 2)", two), "2 columns have no names");
  fails(file("'<f8'", "(2, 1, 1)", two), "3 axes");
  fails(file("'|i1'", "(1, 200)", std::string(200, 'a')), "transpose it");
  fails(file("'<c16'", "(1,)", two), "'<c16'");
  fails(file("'|O'", "(2,)", two), "Python objects");
  fails(file("'<f8'", "(4611686018427387904, 4)", ""), "header");
  fails(folder_.write("b.npy", "\x93NUMPY\1"), "ends inside");
  EXPECT_EQ(read_table(file("'<f8'", "(2,)", two), {"x"}, {.drop_missing = true}).rows_dropped, 1);
}

TEST_F(Npy, WritesArraysThatReadBack) {
  const auto path = folder_.path() / "out.npy";
  for (const Array& array : {Array(2.5), Array::copy({1.0F, 2.0F}), Array::copy({true, false}),
                             Array::copy<std::int64_t>({(1LL << 60) + 1, -2}, {2, 1})}) {
    write_npy(path, array);
    const Array back = read_npy(path);
    EXPECT_EQ(back.dtype(), array.dtype());
    ASSERT_EQ(back.shape(), array.shape());
    EXPECT_EQ(std::memcmp(back.data(), array.data(), array.byte_count()), 0);
    EXPECT_EQ((std::filesystem::file_size(path) - array.byte_count()) % 64, 0);
  }
  EXPECT_THROW(write_npy(folder_.path() / "absent" / "out.npy", 1.0), FileError);
}

}  // namespace
}  // namespace stitch::fit
