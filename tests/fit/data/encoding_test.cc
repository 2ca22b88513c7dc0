#include <gtest/gtest.h>

#include "support/text/text.h"

namespace stitch::support {
namespace {

TEST(Utf8, EndsAtTheFirstInvalidSequence) {
  const std::string valid = "a\u00B5\u2212\U0010FFFF";
  EXPECT_TRUE(is_utf8(valid));
  // A stray byte, a cut character, an overlong form, a surrogate, and a code above U+10FFFF.
  for (const char* bad : {"\xB5", "\xE2\x88", "\xE0\x80\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    const std::string start = valid + bad;
    EXPECT_EQ(utf8_length(start), valid.size());
    EXPECT_EQ(utf8_length(start + valid), valid.size());
    for (std::size_t place = 0; place < 200; ++place) {
      EXPECT_EQ(utf8_length(std::string(200, 'a').insert(place, bad)), place);
    }
  }
  EXPECT_EQ(as_utf8("\u00B5\xB5m"), "\u00B5\\xb5m");
}

}  // namespace
}  // namespace stitch::support
