#include <gmock/gmock.h>
#include <stitch/gradients/separation.h>
#include <stitch/stitch.h>

#include <random>

namespace stitch::test {
namespace {

using detail::SeparatedTerm;

class Separation : public testing::Test {
 protected:
  [[nodiscard]] std::vector<SeparatedTerm> terms_of(const Value& value) const {
    return detail::separated(value, {{x_}, {a_, b_, c_, d_}, true});
  }

  static std::ptrdiff_t changing(const std::vector<SeparatedTerm>& terms) {
    return std::ranges::count_if(terms, &SeparatedTerm::outer_count);
  }

  /// Away from the values that the variables start with.
  void expect_same_sum(const Value& value, const std::vector<SeparatedTerm>& terms) {
    Value total = zeros_like(x_);
    Value size = ones_like(x_);
    for (const SeparatedTerm& term : terms) {
      const Value part = term.coefficient * term.function;
      total += term.is_present.empty() ? part : select(term.is_present, part, 0.0);
      size += abs(part);
    }
    Session session(graph_, {.engine = Engine::kReference});
    session.set(a_, 0.9);
    session.set(b_, -0.6);
    const Array errors =
        session.evaluate(abs(total - value) / size, {{x_, Array::copy({-1.3, -0.2, 0.4, 1.7})}});
    EXPECT_THAT(errors.values<double>(), testing::Each(testing::Lt(1e-13)));
  }

  Graph graph_;
  Value x_ = graph_.placeholder("x", {kDynamic});
  Variable a_ = graph_.variable("a", 0.3), b_ = graph_.variable("b", 0.7);
  Variable c_ = graph_.variable("c", -0.2), d_ = graph_.variable("d", 1.1);
};

TEST_F(Separation, AnInterferenceHasATermForEachEntryOfItsHermitianMatrix) {
  const Complex f{sin(x_), cos(x_ * x_)}, g{exp(x_), x_};
  const Value intensity = norm(Complex{a_, b_} * f + Complex{c_, d_} * g);
  const std::vector<SeparatedTerm> terms = terms_of(intensity);
  // The amplitude at the start is a third wave.
  EXPECT_EQ(terms.size(), 3 * 3);
  EXPECT_EQ(changing(terms), 0);
  expect_same_sum(intensity, terms);
}

TEST_F(Separation, OnlyTheRowOfAFreeLineShapeChanges) {
  const Value line = (a_ - x_) / (square(a_ - x_) + 0.1);
  const Value intensity = square(b_ * line + c_ * sin(x_) + d_ * cos(x_));
  const std::vector<SeparatedTerm> terms = terms_of(intensity);
  EXPECT_EQ(changing(terms), 4);
  for (const SeparatedTerm& term : terms) EXPECT_LE(term.outer_count, 1);
  expect_same_sum(intensity, terms);
}

TEST_F(Separation, TermsOfOppositeTagsCancel) {
  const auto tagged = [&](double tag) {
    return exp(-x_) + graph_.constant(tag) * (1 - 2 * a_) * sin(b_ * x_);
  };
  const std::vector<SeparatedTerm> terms = terms_of(tagged(1) + tagged(-1) + tagged(0));
  EXPECT_EQ(terms.size(), 1);
  EXPECT_EQ(changing(terms), 0);
}

TEST_F(Separation, TheTermsOfRandomExpressionsAddUpToThem) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<Value> values = {x_, a_, b_, c_, sin(x_), exp(d_), graph_.constant(-1.0), 2.5 * x_};
    const auto pick = [&] {
      return values[values.size() - 1 - random() % values.size() / (1 + random() % 2)];
    };
    for (int step = 0; step < 7; ++step) {
      const Value u = pick();
      const Value v = pick();
      const Value w = pick();
      const std::vector<Value> choices = {u + v,
                                          u - v,
                                          u * v,
                                          -u * v,
                                          u / (2 + square(v)),
                                          pow(u, 3.0),
                                          square(hypot(u, v)),
                                          tanh(u),
                                          select(w > 0.1, u, v),
                                          square(abs(u - v)),
                                          u / (3 * exp(a_) * cosh(x_))};
      values.push_back(choices[random() % choices.size()]);
    }
    SCOPED_TRACE(trial);
    expect_same_sum(values.back(), terms_of(values.back()));
  }
}

}  // namespace
}  // namespace stitch::test
