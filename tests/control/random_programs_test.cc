#include <random>

#include "tests/support/engines.h"

// A seed stands for one program. It is built twice: with control flow, and unrolled into plain ops.

namespace stitch::test {
namespace {

using Values = std::vector<Value>;
using Seed = std::uint32_t;

constexpr int kTrips = 2;

/// All its values are vectors of one dynamic size.
class Program {
 public:
  explicit Program(bool is_unrolled) : is_unrolled_(is_unrolled) {}

  [[nodiscard]] Value build(Seed seed, Values known, int depth) const {
    std::mt19937 random(seed);
    for (int i = 0; i < 2; ++i) {
      const Value a = known[random() % known.size()];
      const Value b = known.back();
      const Seed choice = random();
      known.push_back(depth > 0 && random() % 3 > 0 ? control(choice, a, b, known, depth - 1)
                                                    : plain(choice, a, b));
    }
    return known.back();
  }

 private:
  static Value plain(Seed choice, const Value& a, const Value& b) {
    if (choice % 4 == 0) return sin(a * b + 0.3);
    if (choice % 4 == 1) return select(a > 0.21, sqrt(a - 0.2) * b, cos(b));
    return choice % 4 == 2 ? mean(a) * b - 0.4 : tanh(a) + 0.7 * stop_gradient(b) * b;
  }

  [[nodiscard]] Value control(Seed seed, const Value& a, const Value& b, const Values& known,
                              int depth) const {
    const auto inner = [&](Seed offset, const Values& more) {
      Values all = known;
      all.insert(all.end(), more.begin(), more.end());
      return build(seed + offset, all, depth);
    };
    const Value flag = sum(a) > 0.11;
    const auto first = [&] { return inner(1, {}); };
    const auto second = [&] { return inner(2, {}); };
    const auto whole = [&](const Values& in) { return Values{inner(3, in)}; };
    const auto step = [&](const Values& state, const Values& entries) {
      return Scanned{{state[1], inner(4, {entries[0], state[0]})}, {state[0] * state[1]}};
    };
    if (seed % 4 == 0) {
      return is_unrolled_ ? select(flag, first(), second()) : cond(flag, first, second);
    }
    if (seed % 4 == 1) return is_unrolled_ ? whole({a})[0] : checkpoint({a}, whole)[0];
    if (seed % 4 == 2) return repeated(a, cast(flag, DType::kFloat64) * kTrips, whole);
    const Scanned result = scanned({a, b}, stack({b, cos(a)}), step, seed % 8 == 3);
    return result.state[0] + mean(result.outputs[0], 0) * at(result.outputs[0], 0);
  }

  template <class Step>
  [[nodiscard]] Value repeated(Value x, const Value& count, const Step& step) const {
    if (is_unrolled_) {
      for (int trip = 0; trip < kTrips; ++trip) x = select(trip < count, step({x})[0], x);
      return x;
    }
    return while_loop(
        {x, count}, [](const Values& state) { return state[1] > 0; },
        [&](const Values& state) { return Values{step({state[0]})[0], state[1] - 1}; })[0];
  }

  template <class Step>
  [[nodiscard]] Scanned scanned(Values state, const Value& sequence, const Step& step,
                                bool reverse) const {
    if (!is_unrolled_) return scan(state, {sequence}, step, {.reverse = reverse});
    Values outputs(kTrips);
    for (int trip = 0; trip < kTrips; ++trip) {
      const int position = reverse ? kTrips - 1 - trip : trip;
      const Scanned next = step(state, {at(sequence, position)});
      state = next.state;
      outputs[position] = next.outputs[0];
    }
    return {state, {stack(outputs)}};
  }

  bool is_unrolled_;
};

Values derivatives_of(const Program& program, Seed seed, const Value& x, const Value& a) {
  const auto cost_at = [&](const Value& point) {
    return sum(program.build(seed, {a * point, point + a}, 2));
  };
  const Value cost = cost_at(x);
  const Value slopes = gradient(cost, {a, x});
  const auto slope_at = [&](const Values& point) { return Values{gradient(cost_at(point[0]), a)}; };
  return {cost,
          slopes,
          hessian(cost, a),
          hessian(cost, {a, x}),
          gradient(sum(slopes), {a, x}),
          vmap({stack({x, -x, 2 * x})}, slope_at)[0]};
}

TEST(RandomPrograms, HaveTheDerivativesOfTheirUnrolledForms) {
  for (Seed seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Graph graph;
    const Value x = graph.placeholder("x", {kDynamic});
    const Value a = graph.variable("a", 0.8);
    const std::vector<Feed> feeds = {{x, Array::copy({0.9, -1.1, 0.5})}};
    const std::vector<Array> expected = Session(graph, {.engine = Engine::kReference})
                                            .run(derivatives_of(Program(true), seed, x, a), feeds);
    const Values fetches = derivatives_of(Program(false), seed, x, a);
    for (const Engine engine : {Engine::kReference, Engine::kAuto}) {
      const std::vector<Array> results = Session(graph, {.engine = engine}).run(fetches, feeds);
      for (std::size_t i = 0; i < results.size(); ++i) {
        SCOPED_TRACE("fetch " + std::to_string(i));
        expect_close(results[i], to_doubles(expected[i]), 1e-9, 1);
      }
    }
  }
}

}  // namespace
}  // namespace stitch::test
