#include "graph/src/primitive.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <map>

#include "graph/src/build_context.h"
#include "graph/src/traversal.h"

namespace stitch::detail {
namespace {

constexpr std::size_t kMaxOperandsInMessage = 6;

std::map<std::string_view, const Primitive*>& registry() {
  static std::map<std::string_view, const Primitive*> primitives;
  return primitives;
}

template <class Describe>
std::string list_operands(std::size_t count, Describe describe_operand) {
  std::string text;
  for (std::size_t i = 0; i < std::min(count, kMaxOperandsInMessage); ++i) {
    text += (i == 0 ? "; got " : ", ") + describe_operand(i);
  }
  return count > kMaxOperandsInMessage ? text + ", ..." : text;
}

std::string run_message(const Evaluation& op, std::string_view problem) {
  // A kernel that works in two steps may be given only its last operands.
  const std::size_t first = op.node.inputs.size() - op.inputs.size();
  const std::string operands = list_operands(op.inputs.size(), [&](std::size_t i) {
    return fmt::format("'{}' of shape {}", name_of(op.node.input(first + i)),
                       to_string(op.input(i).shape()));
  });
  return fmt::format("{}: {}{}", describe(op.node), problem, operands);
}

}  // namespace

Primitive::Primitive(const Rules& rules) : Rules(rules) { registry().emplace(name, this); }

const Primitive* Primitive::find(std::string_view name) {
  const auto found = registry().find(name);
  return found == registry().end() ? nullptr : found->second;
}

std::vector<const Primitive*> Primitive::all() {
  std::vector<const Primitive*> primitives;
  for (const auto& entry : registry()) primitives.push_back(entry.second);
  return primitives;
}

bool is_pure(const Node& node) {
  if (node.attributes == nullptr) return true;
  const Attributes& attributes = *node.attributes;
  if (attributes.extension != nullptr && !attributes.extension->is_pure()) return false;
  return std::ranges::all_of(attributes.bodies, [](const auto& body) {
    return std::ranges::all_of(ancestors(nodes_of(body->results)),
                               [](const Node* inner) { return is_pure(*inner); });
  });
}

const Node& Application::input(std::size_t index) const {
  if (index >= inputs_.size()) fail("an operand is missing");
  return *inputs_[index];
}

const Attributes& Application::attributes() const {
  if (attributes_ == nullptr) fail("its settings are missing");
  return *attributes_;
}

std::int64_t Application::integer(std::size_t index) const {
  if (index >= attributes().ints.size()) fail("a setting is missing");
  return attributes_->ints[index];
}

int Application::axis(std::size_t index) const {
  const std::int64_t axis = integer(index);
  if (axis < 0 || axis >= shape(0).rank()) fail_shape(fmt::format("there is no axis {}", axis));
  return static_cast<int>(axis);
}

const Type& Application::type(std::size_t index) const {
  const Type& type = *input(index).type;
  if (type.is_tuple) fail_type("an operand must be an array, not a tuple");
  return type;
}

void Application::require_inputs(std::size_t count) const {
  if (inputs_.size() != count) fail(fmt::format("it takes {} operands", count));
}

std::string Application::message(std::string_view problem) const {
  const std::string operands = list_operands(inputs_.size(), [&](std::size_t i) {
    return fmt::format("'{}' {}", name_of(*inputs_[i]), describe(*inputs_[i]->type));
  });
  return fmt::format("{}: {}{}{}", op_.name, problem, operands, CallSite::suffix());
}

void Application::fail_shape(std::string_view problem) const { throw ShapeError(message(problem)); }
void Application::fail_type(std::string_view problem) const { throw TypeError(message(problem)); }
void Application::fail(std::string_view problem) const { throw GraphError(message(problem)); }

void Evaluation::fail_shape(std::string_view problem) const {
  throw ShapeError(run_message(*this, problem));
}

void Evaluation::fail(std::string_view problem) const {
  throw RunError(run_message(*this, problem));
}

}  // namespace stitch::detail
