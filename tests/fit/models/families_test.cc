#include <fmt/format.h>
#include <gmock/gmock.h>
#include <stitch/fit.h>

#include "fit/src/model/shapes/family.h"
#include "tests/support/paths.h"

namespace stitch::fit {
namespace {

TEST(Families, HaveAKeyForEachArgumentAndAreInTheManual) {
  const std::string models = test::read_file(test::source_folder() / "docs/models.md");
  for (const auto& [name, family] : Family::by_name()) {
    const bool is_listed = models.find(fmt::format("`{}(", name)) != std::string::npos;
    EXPECT_TRUE(is_listed) << name;
  }
  const std::string files = test::read_file(test::source_folder() / "docs/model-files.md");
  for (const auto& [type, family] : Family::by_hs3_type()) {
    EXPECT_EQ(family->hs3.keys.size(), family->signature.arguments.size()) << type;
    const bool is_listed = files.find(fmt::format("`{}`", type)) != std::string::npos;
    EXPECT_TRUE(is_listed) << type;
  }
}

TEST(Families, AreMadeByNameWithTheNamesOfTheirArguments) {
  const Observable x("x", 0, 1);
  const Density line = detail::density_of_family("polynomial", {x, 1.0, 0.0});
  line.set_argument("coefficients[1]", 2.0);
  EXPECT_NEAR(line.pdf(1), 1.5, 1e-15);

  const auto refuses = [](const char* name, const std::vector<Quantity>& arguments,
                          const char* text) {
    EXPECT_THAT([&] { return detail::density_of_family(name, arguments); },
                testing::ThrowsMessage<ModelError>(testing::HasSubstr(text)));
  };
  refuses("gauss", {x}, "no density named 'gauss'");
  refuses("gaussian", {x, 0.0}, "takes 3 arguments, not 2");
  refuses("bernstein", {x}, "there are no coefficients");
  refuses("chebyshev", {2.0 * x, 0.1}, "x must be an observable");
  refuses("poisson", {2.0 * x, 1.0}, "x must be an observable");
}

}  // namespace
}  // namespace stitch::fit
