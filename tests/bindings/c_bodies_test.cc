#include <cmath>
#include <functional>

#include "tests/bindings/c_support.h"

namespace stitch::test {
namespace {

class CBodies : public testing::Test {
 protected:
  using Ids = std::vector<stitch_value>;
  using Build = std::function<Ids(const Ids&)>;

  CBodies() {
    EXPECT_OK(stitch_graph_create(&graph));
    const double initial = 2;
    const stitch_array array{&initial};
    EXPECT_OK(stitch_variable(graph, "a", &array, &a));
  }
  ~CBodies() override { stitch_graph_free(graph); }

  // It is valid until the end of the expression that makes it.
  struct Body {
    explicit Body(Build function) : build(std::move(function)) {}
    operator const stitch_body*() const { return &body; }

    static int call(void* self, stitch_graph* /*graph*/, const stitch_value* arguments,
                    size_t count, stitch_value* results, size_t result_count) {
      const Ids made = static_cast<Body*>(self)->build({arguments, arguments + count});
      std::copy_n(made.begin(), std::min(made.size(), result_count), results);
      return 0;
    }

    Build build;
    stitch_body body{call, this};
  };

  stitch_value op(const char* name, const Ids& operands) {
    stitch_value made = 0;
    stitch_op(graph, name, operands.data(), operands.size(), nullptr, 0, &made);
    return made;
  }
  stitch_value number(double x) { return constant({&x}); }
  stitch_value constant(const stitch_array& array) {
    stitch_value made = 0;
    EXPECT_OK(stitch_constant(graph, &array, &made));
    return made;
  }
  Body times_a() {
    return Body([this](const Ids& x) { return Ids{op("multiply", {a, x[0]})}; });
  }

  stitch_status try_run(stitch_value value, Numbers& found) {
    stitch_session* session = nullptr;
    EXPECT_OK(stitch_session_create(graph, nullptr, &session));
    stitch_buffer buffer = buffer_of(found);
    const stitch_status status = stitch_session_run(session, &value, &buffer, 1, nullptr, 0);
    stitch_session_free(session);
    return status;
  }
  // The sum of a value, and its first two derivatives in a.
  void expect_orders(stitch_value value, const Numbers& expected, double tolerance = 1e-13) {
    Ids orders = {op("sum", {value}), 0, 0};
    EXPECT_OK(stitch_gradient(graph, orders[0], &a, 1, &orders[1]));
    EXPECT_OK(stitch_hessian(graph, orders[0], &a, 1, &orders[2]));
    for (stitch_value& order : orders) order = op("sum", {order});
    Numbers found(3);
    EXPECT_OK(try_run(op("stack", orders), found));
    EXPECT_THAT(found, testing::Pointwise(testing::DoubleNear(tolerance), expected));
  }

  stitch_graph* graph = nullptr;
  stitch_value a = 0;
  stitch_value out = 0;
};

TEST_F(CBodies, BranchAndLoop) {
  ASSERT_OK(stitch_cond(graph, op("less", {a, number(0)}), Body([&](const Ids&) { return Ids{a}; }),
                        Body([&](const Ids&) { return Ids{op("square", {a})}; }), &out, 1));
  expect_orders(out, {4, 4, 2});

  out = a;
  ASSERT_OK(stitch_while_loop(
      graph, Body([&](const Ids& x) { return Ids{op("less", {x[0], number(5)})}; }), times_a(),
      &out, 1, &out));
  expect_orders(out, {8, 12, 12});

  const stitch_value list = constant(vector_of({1, 2, 3}));
  ASSERT_OK(stitch_vmap(graph, times_a(), &list, 1, &out, 1));
  expect_orders(out, {12, 6, 0});

  // Horner's rule for 1 + 2 a + 3 a^2, which also gives the states before each step.
  const Build horner = [&](const Ids& x) {
    return Ids{op("add", {op("multiply", {a, x[0]}), x[1]}), x[0]};
  };
  const stitch_value zero = number(0);
  const stitch_scan_options options{.size = sizeof options, .reverse = 1};
  Ids results(2);
  ASSERT_OK(stitch_scan(graph, Body(horner), &zero, 1, &list, 1, &options, results.data(), 2));
  expect_orders(results[0], {17, 14, 6});
  expect_orders(results[1], {11, 3, 0});
}

TEST_F(CBodies, SolveEquations) {
  const Build square = [&](const Ids& x) { return Ids{op("subtract", {op("square", {x[0]}), a})}; };
  const double root = std::sqrt(2);
  ASSERT_OK(stitch_find_root(graph, Body(square), a, nullptr, &out));
  expect_orders(out, {root, root / 4, -root / 16});
  const stitch_root_options bracket{.size = sizeof bracket, .low = number(-3), .high = number(0)};
  ASSERT_OK(stitch_find_root(graph, Body(square), a, &bracket, &out));
  expect_orders(out, {-root, -root / 4, root / 16});

  const stitch_linear_options cg{.size = sizeof cg, .method = STITCH_CONJUGATE_GRADIENTS};
  ASSERT_OK(stitch_linear_solve(graph, times_a(), number(1), &cg, &out));
  expect_orders(out, {0.5, -0.25, 0.25});

  const stitch_value times = constant(vector_of({0, 1}));
  stitch_ode_options options{.size = sizeof options, .rtol = 1e-11, .atol = 1e-11};
  ASSERT_OK(stitch_odeint(graph, times_a(), number(1), times, &options, &out));
  expect_orders(out, {1 + std::exp(2), std::exp(2), std::exp(2)}, 1e-9);
  options.max_steps = 3;
  ASSERT_OK(stitch_odeint(graph, times_a(), number(1), times, &options, &out));
  Numbers path(2);
  EXPECT_TRUE(fails(try_run(out, path), STITCH_ERROR_RUN, "max_steps"));
}

TEST_F(CBodies, FailWithTheCause) {
  const auto root_of = [&](const stitch_body* f) {
    return stitch_find_root(graph, f, a, nullptr, &out);
  };
  out = a;
  EXPECT_TRUE(fails(root_of(nullptr), STITCH_ERROR_ARGUMENT, "the function is null"));
  EXPECT_EQ(out, 0);
  EXPECT_TRUE(fails(root_of(Body([](const Ids&) { return Ids(); })), STITCH_ERROR_ARGUMENT,
                    "must set each"));
  EXPECT_TRUE(fails(root_of(Body([&](const Ids& x) { return Ids{op("cholesky", x)}; })),
                    STITCH_ERROR_SHAPE, "in the function: stitch_op"));
  const stitch_body refusing{
      [](void*, stitch_graph*, const stitch_value*, size_t, stitch_value*, size_t) { return 42; }};
  EXPECT_TRUE(fails(root_of(&refusing), STITCH_ERROR, "returned 42"));
  const stitch_root_options half{.size = sizeof half, .low = a};
  EXPECT_TRUE(
      fails(stitch_find_root(graph, times_a(), a, &half, &out), STITCH_ERROR_ARGUMENT, "both"));
  EXPECT_TRUE(fails(stitch_scan(graph, times_a(), &a, 1, nullptr, 0, nullptr, &out, 0),
                    STITCH_ERROR_ARGUMENT, "room for 0"));
}

}  // namespace
}  // namespace stitch::test
