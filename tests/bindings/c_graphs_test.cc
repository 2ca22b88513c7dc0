#include <stitch/ops/registry.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <thread>
#include <utility>

#include "tests/bindings/c_support.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

using testing::ElementsAre;
using Values = std::vector<stitch_value>;
using Integers = std::vector<std::int64_t>;

class CGraph : public testing::Test {
 protected:
  CGraph() {
    EXPECT_OK(stitch_graph_create(&graph));
    EXPECT_OK(stitch_session_create(graph, nullptr, &session));
    const double initial = 2;
    const stitch_array array{&initial};
    const std::int64_t any = STITCH_DYNAMIC;
    EXPECT_OK(stitch_variable(graph, "x", &array, &x));
    EXPECT_OK(stitch_placeholder(graph, "t", STITCH_FLOAT64, &any, 1, &t));
  }
  ~CGraph() override {
    stitch_graph_free(graph);
    stitch_session_free(session);
  }

  stitch_value op(const char* name, const Values& operands, const Integers& integers = {}) {
    EXPECT_OK(try_op(name, operands, integers));
    return made;
  }
  stitch_status try_op(const char* name, const Values& operands, const Integers& integers = {}) {
    return stitch_op(graph, name, operands.data(), operands.size(), integers.data(),
                     integers.size(), &made);
  }
  stitch_value formula(const char* text) {
    EXPECT_OK(stitch_formula(graph, text, &made));
    return made;
  }
  stitch_value constant(const Numbers& numbers) {
    const stitch_array array = vector_of(numbers);
    EXPECT_OK(stitch_constant(graph, &array, &made));
    return made;
  }
  void set_x(double number) {
    const stitch_array array{&number};
    EXPECT_OK(stitch_session_set(session, x, &array));
  }
  stitch_status try_run(stitch_value fetch, const std::vector<stitch_feed>& feeds = {}) {
    found.resize(64);
    buffer = buffer_of(found);
    return stitch_session_run(session, &fetch, &buffer, 1, feeds.data(), feeds.size());
  }
  Numbers run(stitch_value fetch, const std::vector<stitch_feed>& feeds = {}) {
    EXPECT_OK(try_run(fetch, feeds));
    std::size_t count = 1;
    for (int axis = 0; axis < buffer.rank; ++axis) count *= buffer.shape[axis];
    found.resize(std::min(count, found.size()));
    return found;
  }

  stitch_graph* graph = nullptr;
  stitch_session* session = nullptr;
  stitch_value x = 0;
  stitch_value t = 0;
  stitch_value made = 0;
  Numbers found;
  stitch_buffer buffer{};
};

TEST_F(CGraph, Differentiates) {
  const Numbers events = {1, 3};
  const stitch_value y = constant({5});
  ASSERT_OK(stitch_graph_name(graph, y, "y"));
  const Values parameters = {x, y};
  const std::vector<stitch_feed> feeds = {{t, vector_of(events)}};
  const stitch_value terms = formula("t * x^3 * y");
  const stitch_value cost = op("sum", {terms});
  EXPECT_THAT(run(cost, feeds), ElementsAre(160));
  ASSERT_OK(stitch_gradient(graph, cost, parameters.data(), 2, &made));
  EXPECT_THAT(run(made, feeds), ElementsAre(240, 32));
  ASSERT_OK(stitch_hessian(graph, cost, parameters.data(), 2, &made));
  EXPECT_THAT(run(made, feeds), ElementsAre(240, 48, 48, 0));
  ASSERT_OK(stitch_jacobian(graph, terms, parameters.data(), 2, &made));
  EXPECT_THAT(run(made, feeds), ElementsAre(60, 8, 180, 24));

  stitch_array description;
  ASSERT_OK(stitch_graph_describe(graph, made, &description));
  EXPECT_THAT(Integers(description.shape, description.shape + description.rank),
              ElementsAre(STITCH_DYNAMIC, 2));
}

TEST_F(CGraph, PassesEachKindOfArgumentToOps) {
  const stitch_value v = constant({1, 2, 3, 4, 5, 6});
  const stitch_value m = op("reshape", {v}, {2, -1});
  const auto real = [&](stitch_value value) { return op("cast", {value}, {STITCH_FLOAT64}); };
  const stitch_value indices = op("cast", {constant({2, 0})}, {STITCH_INT64});
  const stitch_value square = op("reshape", {constant({1, 2, 3, 4})}, {2, 2});
  const stitch_value image = op("reshape", {v}, {1, 6, 1});
  const stitch_value filter = op("reshape", {constant({10, 1})}, {2, 1, 1});
  const std::vector<std::pair<stitch_value, Numbers>> cases = {
      {op("negative", {x}), {-2}},
      {op("select", {op("less", {v, x}), x, v}), {2, 2, 3, 4, 5, 6}},
      {op("sum", {m}, {0}), {5, 7, 9}},
      {op("cumsum", {m}, {-1}), {1, 3, 6, 4, 9, 15}},
      {op("transpose", {m}), {1, 4, 2, 5, 3, 6}},
      {op("slice", {m}, {0, INT64_MAX, 1, 2}), {1, 3, 4, 6}},
      {op("at", {m}, {2, 1}), {3, 6}},
      {op("pad", {constant({7}), x}, {1, 2}), {2, 7, 2, 2}},
      {op("gather", {m, indices}, {1}), {3, 1, 6, 4}},
      {op("scatter_add", {v, indices, x}), {3, 2, 5, 4, 5, 6}},
      {op("concatenate", {square, m}, {1}), {1, 2, 1, 2, 3, 3, 4, 4, 5, 6}},
      {op("broadcast_to", {x, op("size", {m}, {1})}, {STITCH_DYNAMIC}), {2, 2, 2}},
      {real(op("arange", {op("size", {square})})), {0, 1, 2, 3}},
      {real(op("arange", {}, {2})), {0, 1}},
      {op("divide", {m, op("max keepdims", {m}, {1})}), {1. / 3, 2. / 3, 1, 4. / 6, 5. / 6, 1}},
      {real(op("eye int64", {}, {1})), {1}},
      {real(op("argmax", {m}, {1})), {2, 2}},
      {real(op("searchsorted", {v, x}, {1})), {2}},
      {op("eye", {}, {2}), {1, 0, 0, 1}},
      {op("triangular_solve", {square, constant({5, 8})}, {1}), {1, 2}},
      {op("einsum ij,ij->i", {m, m}), {14, 77}},
      {op("conv", {image, filter}), {12, 23, 34, 45, 56}},
      {op("conv", {image, filter}, {0, 3, 2}), {13, 46}},
      {op("conv", {image, filter}, {1, 1, 1}), {12, 23, 34, 45, 56, 60}},
      {op("max_pool", {image}, {0, 3, 2}), {3, 5}},
      {op("average_pool", {image}, {1, 3, 2}), {2, 4, 5.5}},
      {real(op("first_occurrences", {op("concatenate", {indices, indices})})), {0, 1, 0, 1}},
  };
  for (const auto& [value, expected] : cases) EXPECT_EQ(run(value), expected);
  const stitch_value check = op("assert_that x is too large", {op("less", {x, x})});
  EXPECT_TRUE(fails(try_run(op("after", {x, check})), STITCH_ERROR_RUN, "x is too large"));
}

TEST_F(CGraph, AppliesTheOpsOfSequencesAndMatrices) {
  const stitch_value v = constant({3, 1, 2});
  const stitch_value m = op("reshape", {constant({1, 2, 3, 4, 5, 6})}, {2, 3});
  const auto whole = [&](const Numbers& numbers) {
    return op("cast", {constant(numbers)}, {STITCH_INT64});
  };
  const stitch_value one = op("at", {whole({1})}, {0});
  const stitch_value pair = whole({1, 0});
  const stitch_value scales = op("diag", {constant({4, 2})});
  const std::vector<std::pair<stitch_value, Numbers>> cases = {
      {op("scatter_set", {v, pair, x}), {2, 2, 2}},
      {op("gather_nd", {m, pair, one}), {5, 2}},
      {op("scatter_set_nd", {m, pair, pair, x}), {2, 2, 3, 4, 2, 6}},
      {op("scatter_add_nd", {m, pair, pair, x}), {3, 2, 3, 4, 7, 6}},
      {op("take_along_axis", {v, op("argsort", {v})}), {1, 2, 3}},
      {op("dynamic_slice", {m, one}, {2, 1}), {2, 3, 5, 6}},
      {op("dynamic_update_slice", {v, constant({7}), one}), {3, 7, 2}},
      {op("roll", {m, one}, {1}), {3, 1, 2, 6, 4, 5}},
      {op("diff", {m}), {1, 1, 1, 1}},
      {op("tile", {op("sort", {v})}, {2}), {1, 2, 3, 1, 2, 3}},
      {op("trace", {op("outer", {v, v})}, {1}), {5}},
      {op("dot", {m, op("cross", {v, constant({0, 0, 1})})}), {-5, -11}},
      {op("inv", {scales}), {0.25, 0, 0, 0.5}},
      {op("pinv", {scales}), {0.25, 0, 0, 0.5}},
      {op("lstsq", {scales, constant({1, 1})}), {0.25, 0.5}},
      {op("eigvalsh", {scales}), {2, 4}},
      {op("svdvals", {scales}), {4, 2}},
      {op("legendre", {x}, {2}), {5.5}},
      {op("assoc_legendre", {constant({0})}, {2, 2}), {3}},
      {op("bessel_jn", {constant({0})}, {0}), {1}},
  };
  for (const auto& [value, expected] : cases) EXPECT_EQ(run(value), expected);
}

TEST_F(CGraph, AppliesOpsWithSeveralResults) {
  Values made_all;
  const auto apply = [&](const char* name, const Values& operands, std::size_t count,
                         const Integers& integers = {}) {
    made_all.assign(count, -1);
    return stitch_op_results(graph, name, operands.data(), operands.size(), integers.data(),
                             integers.size(), made_all.data(), count);
  };
  const auto rounds_to = [](const Numbers& exact) {
    return testing::Pointwise(testing::DoubleNear(1e-15), exact);
  };
  const stitch_value scales = op("diag", {constant({2, -4})});
  ASSERT_OK(apply("svd", {scales}, 3));
  EXPECT_THAT(run(made_all[1]), ElementsAre(4, 2));
  EXPECT_THAT(run(made_all[2]), ElementsAre(0, -1, 1, 0));
  ASSERT_OK(apply("rfft forward", {constant({0, 4})}, 2, {-1, 4}));
  EXPECT_THAT(run(made_all[0]), rounds_to({1, 0, -1}));
  EXPECT_THAT(run(made_all[1]), rounds_to({0, -1, 0}));
  const stitch_value four = op("size", {constant({0, 0, 0, 0})});
  EXPECT_THAT(run(op("irfft forward", {made_all[0], made_all[1], four})), rounds_to({0, 4, 0, 0}));
  ASSERT_OK(apply("fftn", {scales, scales}, 2, {1, 0}));
  EXPECT_THAT(run(made_all[1]), ElementsAre(2, -4, 2, 4));
  ASSERT_OK(apply("complex_solve", {scales, scales, constant({4, 8}), constant({0, 0})}, 2));
  EXPECT_THAT(run(made_all[1]), ElementsAre(-1, 1));

  EXPECT_TRUE(fails(apply("eigh", {scales}, 3), STITCH_ERROR_ARGUMENT, "results must be 2, not 3"));
  EXPECT_THAT(made_all, ElementsAre(0, 0, 0));
  EXPECT_TRUE(fails(try_op("qr", {scales}), STITCH_ERROR_ARGUMENT, "stitch_op_results"));
  EXPECT_TRUE(fails(apply("rfftn", {scales}, 2, {2, 0}), STITCH_ERROR_ARGUMENT, "number of axes"));
}

TEST_F(CGraph, AssignsRows) {
  Numbers table = {1, 2, 3};
  const stitch_array initial = vector_of(table);
  ASSERT_OK(stitch_variable(graph, "table", &initial, &made));
  const stitch_value variable = made;
  run(op("assign_rows", {variable, op("cast", {constant({2})}, {STITCH_INT64}), constant({7})}));
  EXPECT_THAT(run(variable), ElementsAre(1, 2, 7));
}

TEST_F(CGraph, KnowsEveryOpThatTheManualLists) {
  const std::string manual = read_file(source_folder() / "docs/c-and-fortran.md");
  std::istringstream table(manual.substr(manual.find("| Names |")));
  int count = 0;
  for (std::string row; std::getline(table, row) && !row.empty();) {
    std::istringstream cell(row.substr(0, row.find('|', 1)));
    for (std::string name; std::getline(cell, name, '`') && std::getline(cell, name, '`');
         ++count) {
      EXPECT_TRUE(fails(try_op(name.c_str(), {}), STITCH_ERROR_ARGUMENT, "the number of"));
    }
  }
  EXPECT_GT(count, 50);
}

TEST_F(CGraph, KnowsEveryFunctionOfTheRegistry) {
  const stitch_value truth = op("less", {x, x});
  for (const ElementwiseFunction* function : elementwise_functions()) {
    const std::string name(function->name);
    EXPECT_TRUE(try_op(name.c_str(), Values(function->arity, x)) == STITCH_OK ||
                try_op(name.c_str(), Values(function->arity, truth)) == STITCH_OK)
        << name << ": " << stitch_message();
    EXPECT_TRUE(fails(try_op(name.c_str(), {}), STITCH_ERROR_ARGUMENT, "the number of"));
  }
}

TEST_F(CGraph, ThreadsGrowAndRunOneGraph) {
  const auto work = [&](const char* text, double expected) {
    stitch_session* own = nullptr;
    ASSERT_OK(stitch_session_create(graph, nullptr, &own));
    for (int i = 0; i < 50; ++i) {
      stitch_value value = 0;
      Numbers number(1);
      stitch_buffer result = buffer_of(number);
      EXPECT_OK(stitch_formula(graph, text, &value));
      EXPECT_OK(stitch_session_run(own, &value, &result, 1, nullptr, 0));
      EXPECT_EQ(number[0], expected);
    }
    stitch_session_free(own);
  };
  const std::jthread other(work, "x + 1", 3);
  work("x * 5", 10);
}

TEST_F(CGraph, RefusesBadOpsWithoutNamingItsOwnSource) {
  EXPECT_TRUE(fails(try_op("expo", {x}), STITCH_ERROR_ARGUMENT, "no op 'expo'"));
  EXPECT_TRUE(fails(try_op("add", {x}), STITCH_ERROR_ARGUMENT, "operands must be 2, not 1"));
  EXPECT_TRUE(fails(try_op("exp", {x}, {1}), STITCH_ERROR_ARGUMENT, "integers must be 0"));
  EXPECT_TRUE(fails(try_op("exp 2", {x}), STITCH_ERROR_ARGUMENT, "no text"));
  EXPECT_TRUE(fails(try_op("sum all", {x}), STITCH_ERROR_ARGUMENT, "but keepdims"));
  EXPECT_TRUE(fails(try_op("eye real", {}, {2}), STITCH_ERROR_ARGUMENT, "but a dtype"));
  EXPECT_TRUE(fails(try_op("einsum", {x}), STITCH_ERROR_ARGUMENT, "takes a text"));
  EXPECT_TRUE(fails(try_op("sum", {t}, {1LL << 32}), STITCH_ERROR_ARGUMENT, "out of range"));
  EXPECT_TRUE(fails(try_op("conv", {t, t}, {0, 2}), STITCH_ERROR_ARGUMENT, "equal length"));
  EXPECT_TRUE(fails(try_op("max_pool", {t}, {2, 2, 2}), STITCH_ERROR_ARGUMENT, "padding is 2"));
  EXPECT_TRUE(fails(try_op("exp", {0}), STITCH_ERROR_ARGUMENT, "a value is 0"));
  EXPECT_TRUE(fails(try_op("exp", {x + 99}), STITCH_ERROR_GRAPH, "another graph, or to none"));
  EXPECT_TRUE(fails(stitch_formula(graph, "x +", &made), STITCH_ERROR_FORMULA, "x +"));
  EXPECT_TRUE(fails(stitch_formula(graph, "x + z", &made), STITCH_ERROR_GRAPH, "'z'"));
  EXPECT_EQ(made, 0);

  ASSERT_OK(stitch_graph_name(graph, op("square", {constant({1, 2})}), "two"));
  ASSERT_OK(stitch_graph_name(graph, constant({1, 2, 3}), "three"));
  EXPECT_TRUE(fails(stitch_formula(graph, "2 * two + three", &made), STITCH_ERROR_SHAPE, "[3]"));
  EXPECT_THAT(stitch_message(), testing::Not(testing::HasSubstr(".cc:")));
}

TEST_F(CGraph, TellsAnOverrideFromAReusedValue) {
  const stitch_value y = op("multiply", {x, x});
  ASSERT_OK(stitch_gradient(graph, op("add", {op("square", {y}), x}), &x, 1, &made));
  const double four = 4;
  EXPECT_THAT(run(made, {{y, {&four}, 0}}), ElementsAre(1));
  EXPECT_THAT(run(made, {{y, {&four}, 1}}), ElementsAre(33));
}

TEST_F(CGraph, ReadsBoundMemoryInPlace) {
  Numbers events = {1, 2, 3};
  const stitch_array array = vector_of(events);
  const stitch_value total = op("sum", {t});
  EXPECT_TRUE(fails(try_run(total), STITCH_ERROR_FEED, "'t'"));
  ASSERT_OK(stitch_session_bind(session, t, &array));
  EXPECT_THAT(run(total), ElementsAre(6));
  events[0] = 11;
  ASSERT_OK(stitch_session_touch(session, t));
  EXPECT_THAT(run(total), ElementsAre(16));
}

TEST_F(CGraph, RefusesArraysThatDoNotFit) {
  const Numbers events(3);
  const auto feed = [&](const stitch_array& array) { return try_run(t, {{t, array}}); };
  const char* bytes = reinterpret_cast<const char*>(events.data());
  const std::uint8_t two = 2;
  EXPECT_TRUE(fails(feed({nullptr, 0, 1, {3}}), STITCH_ERROR_ARGUMENT, "null"));
  EXPECT_TRUE(fails(feed({bytes, 7, 1, {3}}), STITCH_ERROR_ARGUMENT, "dtype is 7"));
  EXPECT_TRUE(fails(feed({bytes + 1, 0, 1, {2}}), STITCH_ERROR_ARGUMENT, "aligned"));
  EXPECT_TRUE(fails(feed({bytes, 0, 9}), STITCH_ERROR_SHAPE, "rank is 9"));
  EXPECT_TRUE(fails(feed({bytes, 0, 1, {-1}}), STITCH_ERROR_SHAPE, "dynamic"));
  EXPECT_TRUE(fails(feed({bytes, 0, 2, {3, 1}}), STITCH_ERROR_SHAPE, "[3, 1]"));
  EXPECT_TRUE(fails(feed({bytes, STITCH_INT64, 1, {3}}), STITCH_ERROR_TYPE, "int64"));
  EXPECT_TRUE(fails(feed({&two, STITCH_BOOL}), STITCH_ERROR_TYPE, "the byte 2"));
  EXPECT_TRUE(fails(try_run(op("less", {x, x})), STITCH_ERROR_TYPE, "its buffer is float64"));
  EXPECT_OK(feed({nullptr, 0, 1, {0}}));
}

TEST_F(CGraph, AShortBufferGetsTheShapeAndChangesNothing) {
  const Numbers events = {1, 2, 3};
  const stitch_array input = vector_of(events);
  Numbers first = {-1};
  Numbers second = {-1, -1};
  std::array results = {buffer_of(first), buffer_of(second)};
  const Values fetches = {x, formula("x * t")};
  stitch_callable* callable = nullptr;
  ASSERT_OK(stitch_session_compile(session, fetches.data(), 2, &t, 1, &callable));
  EXPECT_TRUE(fails(stitch_callable_run(callable, &input, 1, results.data(), 2),
                    STITCH_ERROR_BUFFER, "3 elements, but its buffer has room for 2"));
  EXPECT_EQ(results[1].shape[0], 3);
  EXPECT_THAT(first, ElementsAre(-1));
  EXPECT_TRUE(fails(stitch_callable_run(callable, &input, 1, results.data(), 1),
                    STITCH_ERROR_ARGUMENT, "compiled for 1 and 2"));
  second.resize(4, -1);
  results[1] = buffer_of(second);
  EXPECT_OK(stitch_callable_run(callable, &input, 1, results.data(), 2));
  EXPECT_THAT(second, ElementsAre(2, 4, 6, -1));
  stitch_callable_free(callable);

  const stitch_value step = op("assign", {x, formula("x + 1")});
  stitch_buffer none{};
  EXPECT_EQ(stitch_session_run(session, &step, &none, 1, nullptr, 0), STITCH_ERROR_BUFFER);
  ASSERT_OK(stitch_session_get(session, x, results.data()));
  EXPECT_THAT(first, ElementsAre(2));
}

int add_version(void* context, stitch_key* key) {
  const int version = *static_cast<const int*>(context);
  if (version == -1) return 5;
  if (version == -2) throw 1;
  stitch_key_add(key, version == -3 ? nullptr : &version, sizeof version);
  return 0;
}

TEST_F(CGraph, KeepsACachedValueUntilItsKeyChangesOrItIsInvalidated) {
  int version = 0;
  const stitch_key_callback key{"version", add_version, &version};
  const char* tag = "norm";
  stitch_value pinned = 0;
  const stitch_cache_options options{sizeof options, &key, &tag, 1};
  ASSERT_OK(stitch_cached(graph, formula("10 * x"), &options, &pinned));
  EXPECT_THAT(run(pinned), ElementsAre(20));
  set_x(3);
  ASSERT_OK(stitch_session_invalidate_tag(session, "another"));
  EXPECT_THAT(run(pinned), ElementsAre(20));
  version = 1;
  EXPECT_THAT(run(pinned), ElementsAre(30));
  set_x(4);
  ASSERT_OK(stitch_session_invalidate(session, pinned));
  EXPECT_THAT(run(pinned), ElementsAre(40));
  for (const char* dropped : {tag, static_cast<const char*>(nullptr)}) {
    set_x(dropped != nullptr ? 5 : 6);
    ASSERT_OK(stitch_session_invalidate_tag(session, dropped));
    EXPECT_THAT(run(pinned), ElementsAre(dropped != nullptr ? 50 : 60));
  }

  version = -1;
  EXPECT_TRUE(fails(try_run(pinned), STITCH_ERROR_RUN, "'version' returned 5"));
  version = -2;
  EXPECT_TRUE(fails(try_run(pinned), STITCH_ERROR, "threw"));
  version = -3;
  EXPECT_TRUE(fails(try_run(pinned), STITCH_ERROR_RUN, "stitch_key_add failed"));
}

TEST_F(CGraph, LoadsWhatItSaved) {
  const TemporaryFolder folder;
  const std::string file = folder.path() / "graph.stitch";
  int version = 0;
  const stitch_key_callback key{"version", add_version, &version};
  const stitch_cache_options keyed{sizeof keyed, &key};
  ASSERT_OK(stitch_cached(graph, formula("x^2"), &keyed, &made));
  ASSERT_OK(stitch_graph_name(graph, made, "y"));
  const stitch_value y = made;
  set_x(3);
  ASSERT_OK(stitch_session_save(session, file.c_str(), &y, 1));
  stitch_graph_free(graph);
  stitch_session_free(session);
  session = nullptr;

  EXPECT_TRUE(
      fails(stitch_graph_load(file.c_str(), nullptr, &graph), STITCH_ERROR_GRAPH, "version"));
  const stitch_load_options with_key{sizeof with_key, &key, 1};
  ASSERT_OK(stitch_graph_load(file.c_str(), &with_key, &graph));
  ASSERT_OK(stitch_session_create(graph, nullptr, &session));
  EXPECT_TRUE(fails(try_run(y), STITCH_ERROR_GRAPH, "another graph"));
  ASSERT_OK(stitch_graph_find(graph, "y", &made));
  EXPECT_THAT(run(made), ElementsAre(9));
  EXPECT_EQ(stitch_graph_save(graph, (file + "/no").c_str(), &made, 1), STITCH_ERROR_FILE);
}

TEST_F(CGraph, ACallableOutlivesItsGraphAndSession) {
  const stitch_value y = formula("x * x + 1");
  stitch_callable* callable = nullptr;
  ASSERT_OK(stitch_session_compile(session, &y, 1, nullptr, 0, &callable));
  stitch_graph_free(std::exchange(graph, nullptr));
  set_x(3);
  stitch_session_free(std::exchange(session, nullptr));
  found.resize(1);
  buffer = buffer_of(found);
  EXPECT_OK(stitch_callable_run(callable, nullptr, 0, &buffer, 1));
  EXPECT_THAT(found, ElementsAre(10));
  stitch_callable_free(callable);
}

TEST_F(CGraph, OptionsOfANewerHeaderWorkUnlessTheyAskForMore) {
  struct {
    stitch_session_options known;
    std::int64_t added;
  } options{{.size = sizeof options}, 0};
  const auto create = [&] {
    stitch_session* another = nullptr;
    const stitch_status status = stitch_session_create(graph, &options.known, &another);
    stitch_session_free(another);
    return status;
  };
  EXPECT_OK(create());
  options.known.threads = -1;
  EXPECT_TRUE(fails(create(), STITCH_ERROR_ARGUMENT, "threads is -1"));
  options.added = 1;
  EXPECT_TRUE(fails(create(), STITCH_ERROR_ARGUMENT, "newer library"));
  options.known.size = 0;
  EXPECT_TRUE(fails(create(), STITCH_ERROR_ARGUMENT, "sizeof"));
}

template <class... Arguments>
void expect_nulls_refused(stitch_status (*function)(Arguments...)) {
  EXPECT_TRUE(fails(function(Arguments{}...), STITCH_ERROR_ARGUMENT, "is null"));
}

TEST(CInterface, EveryCallRefusesNullPointers) {
  [](auto... functions) {
    (expect_nulls_refused(functions), ...);
  }(stitch_graph_create, stitch_placeholder, stitch_variable, stitch_constant, stitch_op,
    stitch_formula, stitch_gradient, stitch_jacobian, stitch_hessian, stitch_graph_name,
    stitch_graph_find, stitch_graph_describe, stitch_key_add, stitch_cached, stitch_session_create,
    stitch_session_set, stitch_session_get, stitch_session_bind, stitch_session_touch,
    stitch_session_run, stitch_session_cancel, stitch_session_invalidate,
    stitch_session_invalidate_tag, stitch_session_compile, stitch_callable_run, stitch_graph_save,
    stitch_session_save, stitch_graph_load, stitch_model_load, stitch_model_set_data,
    stitch_model_summarize, stitch_model_find, stitch_model_get, stitch_model_set,
    stitch_model_evaluate, stitch_model_fit, stitch_result_summarize, stitch_result_find,
    stitch_result_get, stitch_result_covariance, stitch_result_table, stitch_result_json);
  stitch_value value = 1;
  EXPECT_TRUE(fails(stitch_formula(nullptr, "1", &value), STITCH_ERROR_ARGUMENT,
                    "stitch_formula: the graph is null"));
}

TEST(CInterface, EachThreadHasItsOwnMessage) {
  ASSERT_NE(stitch_graph_create(nullptr), STITCH_OK);
  std::thread([] {
    EXPECT_STREQ(stitch_message(), "");
    EXPECT_NE(stitch_session_cancel(nullptr), STITCH_OK);
  }).join();
  EXPECT_THAT(stitch_message(), testing::StartsWith("stitch_graph_create"));
}

// With the terms x * t[i]^2 / 2, the Hessian is an arrow: x on the diagonal, and t along two edges.
TEST_F(CGraph, SparseDerivativesHaveTheirPatternAsNodes) {
  const stitch_value terms = formula("x * t^2 / 2");
  const Values parameters = {t, x};
  const Numbers times = {3, 4};
  const std::vector<stitch_feed> feeds = {{t, vector_of(times)}};
  const auto indices = [&](stitch_value node) {
    return run(op("cast", {node}, {STITCH_FLOAT64}), feeds);
  };
  stitch_sparse matrix;
  ASSERT_OK(stitch_sparse_hessian(graph, op("sum", {terms}), parameters.data(), 2,
                                  STITCH_LOWER_TRIANGLE, &matrix));
  EXPECT_EQ(matrix.row_count, STITCH_DYNAMIC);
  EXPECT_THAT(indices(matrix.shape), ElementsAre(3, 3));
  EXPECT_THAT(indices(matrix.rows), ElementsAre(0, 1, 2, 2));
  EXPECT_THAT(indices(matrix.columns), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(run(matrix.values, feeds), ElementsAre(2, 2, 3, 4));

  ASSERT_OK(stitch_sparse_jacobian(graph, terms, parameters.data(), 2, &matrix));
  EXPECT_THAT(run(matrix.values, feeds), ElementsAre(6, 4.5, 8, 8));
  ASSERT_OK(stitch_sparse_matmul(graph, &matrix, constant({1, 10, 100}), &made));
  EXPECT_THAT(run(made, feeds), ElementsAre(456, 880));

  ASSERT_OK(stitch_sparse_gauss_newton(graph, &terms, &t, 1, &x, 1, 0, &matrix));
  EXPECT_THAT(run(matrix.values, feeds), ElementsAre(3 * 4.5 * 4.5 + 4 * 8 * 8));
  EXPECT_EQ(matrix.column_count, 1);

  EXPECT_TRUE(fails(stitch_sparse_gauss_newton(graph, &terms, nullptr, 1, &x, 1, 3, &matrix),
                    STITCH_ERROR_ARGUMENT, "triangles is 3"));
  EXPECT_EQ(matrix.values, 0);
}

TEST_F(CGraph, ASparseMatrixOfTheCallersMultipliesAVector) {
  const auto indices = [&](const Numbers& numbers) {
    return op("cast", {constant(numbers)}, {STITCH_INT64});
  };
  stitch_sparse matrix = {indices({1, 0, 1}), indices({2, 0, 2}), constant({1, 2, 4}), 2, 3};
  const stitch_value vector = constant({1, 10, 100});
  ASSERT_OK(stitch_sparse_matmul(graph, &matrix, vector, &made));
  EXPECT_THAT(run(made), ElementsAre(2, 500));

  for (const double row : {-1, 2}) {
    matrix.rows = indices({1, row, 1});
    const stitch_status status = stitch_sparse_matmul(graph, &matrix, vector, &made);
    EXPECT_NE(status == STITCH_OK ? try_run(made) : status, STITCH_OK) << row;
  }
  matrix.row_count = STITCH_DYNAMIC;
  EXPECT_TRUE(fails(stitch_sparse_matmul(graph, &matrix, vector, &made), STITCH_ERROR_ARGUMENT,
                    "needs its `shape`"));
}

}  // namespace
}  // namespace stitch::test
