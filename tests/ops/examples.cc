#include <sstream>

#include "graph/src/arrays/array_access.h"
#include "tests/ops/cases.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

DType dtype_named(const std::string& name) {
  if (name == "float64") return DType::kFloat64;
  return name == "int64" ? DType::kInt64 : DType::kBool;
}

Array read_array(std::istream& words, DType dtype) {
  std::size_t rank = 0;
  words >> rank;
  std::vector<std::int64_t> sizes(rank);
  for (std::int64_t& size : sizes) words >> size;
  Array array = Array::zeros(Shape(sizes), dtype);
  detail::dispatch(dtype, [&]<class T>(T) {
    std::string word;
    for (T& element : array.mutable_values<T>()) {
      words >> word;
      element = static_cast<T>(std::stod(word));
    }
  });
  return array;
}

std::map<std::string, std::vector<Example>> read_examples() {
  std::map<std::string, std::vector<Example>> examples;
  std::istringstream lines(read_file(source_folder() / "tests/ops/reference/arrays.txt"));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string word;
    words >> word;
    Example& example = examples[word].emplace_back();
    while (words >> word) example.inputs.push_back(read_array(words, dtype_named(word)));
    example.result = example.inputs.back();
    example.inputs.pop_back();
  }
  return examples;
}

}  // namespace

const std::map<std::string, std::vector<Example>>& op_examples() {
  static const std::map<std::string, std::vector<Example>> examples = read_examples();
  return examples;
}

std::vector<Input> make_inputs(const std::vector<Array>& values, Sizes sizes) {
  Graph graph;
  std::vector<Input> inputs;
  for (const Array& value : values) {
    std::vector<std::int64_t> dims(value.shape().rank());
    for (int axis = 0; axis < value.shape().rank(); ++axis) {
      dims[axis] =
          sizes == Sizes::kStatic || value.shape()[axis] == 1 ? value.shape()[axis] : kDynamic;
    }
    const std::string name = "x" + std::to_string(inputs.size());
    inputs.push_back({graph.placeholder(name, Shape(dims), value.dtype()), value});
  }
  return inputs;
}

std::vector<Value> nodes_in(const std::vector<Input>& inputs) {
  std::vector<Value> nodes(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) nodes[i] = inputs[i].node;
  return nodes;
}

}  // namespace stitch::test
