#include <stitch/ops/registry.h>

#include <set>

#include "graph/src/node_store.h"
#include "graph/src/primitive.h"
#include "tests/ops/cases.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

template <class Map>
std::vector<std::string> names_in(const Map& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& entry : map) names.push_back(entry.first);
  return names;
}

bool is_double(const Array& array) { return array.dtype() == DType::kFloat64; }

bool is_differentiable(const Example& example) {
  return is_double(example.result) && std::ranges::any_of(example.inputs, is_double);
}

class EveryOp : public testing::TestWithParam<std::string> {
 protected:
  // Calls `check` with each example, built on static and on dynamic sizes.
  static void for_each_form(
      const std::function<void(const Example&, const Value&, const std::vector<Input>&)>& check) {
    int number = 0;
    for (const Example& example : op_examples().at(GetParam())) {
      SCOPED_TRACE("example " + std::to_string(number++));
      for (const Sizes sizes : {Sizes::kStatic, Sizes::kDynamic}) {
        SCOPED_TRACE(sizes == Sizes::kStatic ? "static sizes" : "dynamic sizes");
        const std::vector<Input> inputs = make_inputs(example.inputs, sizes);
        EXPECT_NO_THROW(check(example, op_cases().at(GetParam())(nodes_in(inputs)), inputs));
      }
    }
  }
};

void expect_result(const Value& output, const std::vector<Input>& inputs, const Array& expected,
                   DType dtype, double tolerance) {
  EXPECT_TRUE(detail::compatible(output.shape(), expected.shape())) << to_string(output.shape());
  on_each_engine(output.graph(), [&](Session& session) {
    const Array result = session.evaluate(output, feeds_of(inputs));
    EXPECT_EQ(result.dtype(), dtype);
    EXPECT_EQ(to_string(result.shape()), to_string(expected.shape()));
    expect_close(result, to_doubles(expected), tolerance, 1);
  });
}

void expect_result_in_float32(const Build& build, const Example& example,
                              const std::vector<Input>& inputs) {
  std::vector<Value> narrowed = nodes_in(inputs);
  for (Value& x : narrowed) {
    if (x.dtype() == DType::kFloat64) x = cast(x, DType::kFloat32);
  }
  expect_result(build(narrowed), inputs, example.result, DType::kFloat32, 1e-5);
}

TEST_P(EveryOp, AgreesWithNumPyAndFiniteDifferencesAndALoop) {
  for_each_form([](const Example& example, const Value& output, const std::vector<Input>& inputs) {
    expect_result(output, inputs, example.result, example.result.dtype(), 1e-13);
    if (is_differentiable(example)) {
      expect_result_in_float32(op_cases().at(GetParam()), example, inputs);
      expect_right_derivatives(output, inputs);
    }
    // A batch has no one number of rows that pass, and no one value for a variable.
    if (GetParam() == "compress" || GetParam() == "first_occurrences" ||
        GetParam().starts_with("assign")) {
      EXPECT_THROW(expect_right_batches(output, inputs), Error);
    } else {
      expect_right_batches(output, inputs);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, EveryOp, testing::ValuesIn(names_in(op_cases())),
                         [](const auto& name) { return name.param; });

TEST(OpCases, MatchTheReferenceFile) { EXPECT_EQ(names_in(op_cases()), names_in(op_examples())); }

TEST(Registry, DescribesEachFunctionAndFindsItByName) {
  const std::vector<const ElementwiseFunction*> functions = elementwise_functions();
  EXPECT_TRUE(std::ranges::is_sorted(functions, {}, &ElementwiseFunction::name));
  for (const ElementwiseFunction* function : functions) {
    EXPECT_EQ(find_elementwise(function->name), function);
    EXPECT_THAT(std::string(function->doc), testing::EndsWith("."));
  }
  EXPECT_EQ(find_elementwise("atan2")->parameters, "y, x");
  EXPECT_EQ(find_elementwise("clip")->arity, 3);
  EXPECT_EQ(find_elementwise("xdivy"), nullptr);  // A primitive, but no public function.
  EXPECT_THROW(find_elementwise("exp")->call({}), GraphError);
}

std::set<std::string_view> primitives_in_cases() {
  // These take several ranks or a pattern: see tests/ranks and tests/gradients.
  std::set<std::string_view> used = {"all_reduce", "colour_columns"};
  used.insert("scatter_into");  // Only the planner makes it: see tests/engine.
  // Their keys cannot be batched as those of a case are: see sparse_test.cc.
  used.insert({"sparse_matmul", "sampled_product", "product_pattern", "sparse_product",
               "gram_pattern", "sparse_gram", "dense_gram", "gram_diagonal", "sparse_reach"});
  // Only third derivatives have these: see tests/python/ops/special_test.py.
  used.insert({"gammainc_aaa", "betainc_aaa", "betainc_aab", "betainc_abb", "betainc_bbb"});
  for (const auto& [name, build] : op_cases()) {
    const Example& example = op_examples().at(name).front();
    const std::vector<Input> inputs = make_inputs(example.inputs, Sizes::kDynamic);
    const Value output = build(nodes_in(inputs));
    std::vector<Value> reals;
    for (const Input& input : inputs) {
      if (is_double(input.value) && is_double(example.result)) reals.push_back(input.node);
    }
    for (const Value& x : reals) std::ignore = hessian(sum(output), x);
    if (reals.size() > 1) std::ignore = hessian(sum(output), reals);
    const detail::NodeStore& store = *detail::node_of(output).store;
    for (std::size_t id = 0; id < store.size(); ++id) used.insert(store.at(id).op->name);
  }
  return used;
}

TEST(OpCases, CoverEveryPrimitiveOfOps) {
  std::string sources;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(source_folder() / "ops/src")) {
    if (entry.is_regular_file()) sources += read_file(entry.path());
  }
  const std::set<std::string_view> used = primitives_in_cases();
  int own = 0;
  for (const detail::Primitive* primitive : detail::Primitive::all()) {
    const bool is_named =
        sources.find('"' + std::string(primitive->name) + '"') != std::string::npos;
    if (!is_named && primitive->role != detail::Role::kElementwise) continue;
    ++own;
    EXPECT_TRUE(used.contains(primitive->name)) << "add a case for " << primitive->name;
  }
  EXPECT_GT(own, 0);
}

}  // namespace
}  // namespace stitch::test
