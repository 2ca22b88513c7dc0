// A model made of a mutable object is traced once per state, not once per call.

#include <stitch/stitch.h>

#include <cstdio>
#include <vector>

namespace {

struct Polynomial {
  std::vector<double> coefficients;  // The highest power first.

  // Ordinary C++, which runs only while tracing. Think of thousands of lines.
  [[nodiscard]] stitch::Value build(const stitch::Value& x) const {
    std::printf("  tracing degree %zu\n", coefficients.size() - 1);
    stitch::Value total = stitch::zeros_like(x);
    for (const double coefficient : coefficients) total = total * x + coefficient;
    return total;
  }
};

}  // namespace

int main() {
  Polynomial model{{1, 0, 1}};

  // The key holds the content that the factory reads. The object's address would not notice
  // changes.
  stitch::Function function(
      [&](const std::vector<stitch::Value>& x) {
        const stitch::Value y = model.build(x[0]);
        return std::vector{y, stitch::gradient(y, x[0])};
      },
      {.key = [&] { return stitch::Key{model.coefficients}; }});
  const auto show = [&](double x) {
    const std::vector<stitch::Array> out = function({x});
    std::printf("f(%g) = %g, slope %g\n", x, out[0].item(), out[1].item());
  };

  show(2);
  show(3);  // Another argument of the same type needs no trace.
  model.coefficients.push_back(5);
  show(2);  // Another key does.
  model.coefficients.pop_back();
  show(4);  // The first trace is still there.
  function.retrace();
  show(4);
}
