#pragma once

#include <map>
#include <string>

#include "tests/support/derivatives.h"

// One case for each op; those of the registry need no code. Its inputs and results are in
// reference/arrays.txt, under its name.

namespace stitch::test {

using Values = const std::vector<Value>&;
using Build = std::function<Value(Values)>;

const std::map<std::string, Build>& op_cases();
/// The part of them that is in scientific_cases.cc.
std::map<std::string, Build> scientific_cases();

struct Example {
  std::vector<Array> inputs;
  Array result;
};

/// By the name of their case.
const std::map<std::string, std::vector<Example>>& op_examples();

enum class Sizes : std::uint8_t { kStatic, kDynamic };

/// Placeholders in a new graph. Sizes of 1 stay static, so that they broadcast.
std::vector<Input> make_inputs(const std::vector<Array>& values, Sizes sizes);
std::vector<Value> nodes_in(const std::vector<Input>& inputs);

}  // namespace stitch::test
