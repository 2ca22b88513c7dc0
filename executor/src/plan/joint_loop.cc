#include "executor/src/plan/joint_loop.h"

#include <map>

#include "control/src/loops/loop.h"
#include "executor/src/plan/lowering.h"
#include "executor/src/plan/rewriter.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "ops/src/ranks/all_reduce.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {
namespace {

bool is_read_in_body(const Node& node, std::size_t operand) {
  return operand == 0 || !is_idle_marker(node);
}

// Per node of the body: whether it needs one with an effect.
NodeMap<bool> effects_in(const Subgraph& body) {
  NodeMap<bool> has_effect;
  for (const Node* node : ancestors(nodes_of(body.results), is_read_in_body)) {
    has_effect[*node] = node->is(kAfter) || !is_pure(*node) || is_collective(*node);
    for (const Node* input : is_idle_marker(*node) ? node->inputs.first(1) : node->inputs)
      has_effect[*node] |= has_effect.get(*input);
  }
  return has_effect;
}

// The constant that an argument is everywhere, or is itself. Else null.
const Node* constant_in(const Value& argument, const Value& parameter) {
  if (!parameter.shape().is_static() || parameter.shape() != argument.shape()) return nullptr;
  const Node* source = uniform_source(node_of(argument));
  if (source == nullptr) source = &node_of(argument);
  return source->is(kConstant) || source->is(kZero) ? source : nullptr;
}

/// The parameters of a joint loop, in one of its bodies.
class JointBody {
 public:
  JointBody() : rewriter_(body_.graph, Destination::kBody) {}

  void add_parameter(const Value& like) {
    const Node& node = node_of(like);
    const CallSite site(node.where);
    body_.parameters.push_back(apply_op(body_.graph, kParameter, {}, with({.type = *node.type})));
    keep_name(node, node_of(body_.parameters.back()));
  }

  [[nodiscard]] const Value& parameter(std::size_t index) const { return body_.parameters[index]; }

  // A symbolic zero becomes a plain one, as it would on its way through the parameter.
  [[nodiscard]] Value constant(const Node& source, const Value& like) const {
    const Array array =
        source.is(kZero) ? Array::zeros({}, source.dtype()) : source.attributes->array;
    const std::span<const Dim> dims = dims_of(like.shape());
    return broadcast_to(Graph(body_.graph).constant(array), Extents(dims.begin(), dims.end()));
  }

  /// The results that `is_used` flags, or all without it.
  [[nodiscard]] Values inlined(const Subgraph& source, const Values& arguments,
                               const std::vector<bool>& is_used = {}) const {
    Substitution copies;
    for (std::size_t i = 0; i < arguments.size(); ++i)
      copies[node_of(source.parameters[i])] = arguments[i];
    Values results = source.results;
    for (std::size_t i = 0; i < results.size() && !is_used.empty(); ++i) {
      if (!is_used[i]) results[i] = {};
    }
    for (const Node* node : ancestors(nodes_of(without_holes(results)), is_read_in_body)) {
      if (copies.contains(*node)) continue;
      if (is_idle_marker(*node)) {
        copies[*node] = copies.of(node->input(0));
        continue;
      }
      const CallSite site(node->where);
      copies[*node] = apply_op(body_.graph, *node->op, copies.operands(*node), node->attributes);
      if (!node->is_internal) keep_name(*node, node_of(copies[*node]));
    }
    for (Value& result : results) {
      if (!result.empty()) result = copies.of(node_of(result));
    }
    return results;
  }

  [[nodiscard]] Body finish(Values results) const {
    return std::make_shared<const Subgraph>(body_.graph, body_.parameters, std::move(results));
  }

 private:
  Subgraph body_;
  Rewriter rewriter_;
};

/// States that start alike are taken to stay so, until the step shows otherwise.
class JointLoop {
 public:
  explicit JointLoop(std::span<const LoopMember> members) : members_(members) {
    std::map<std::tuple<Part, const Node*, std::string>, std::size_t> twins;
    for (std::size_t member = 0; member < members.size(); ++member) {
      const LoopParts loop(*members[member].loop->attributes);
      for (std::size_t i = 0; i < loop.step.parameters.size(); ++i) {
        const Value& argument = members[member].arguments[i];
        const Value& parameter = loop.step.parameters[i];
        const Part part = i < loop.state_count        ? kState
                          : i < loop.first_constant() ? kSequence
                                                      : kCapture;
        if (argument.empty() || (part == kCapture && constant_in(argument, parameter) != nullptr))
          continue;
        const auto [twin, is_new] = twins.try_emplace(
            {part, &node_of(argument), to_string(parameter.shape())}, classes_[part].size());
        if (is_new) classes_[part].emplace_back();
        classes_[part][twin->second].push_back({member, i});
      }
    }
  }

  std::vector<Values> make(const Value& length) {
    std::vector<Values> results;
    std::optional<JointBody> step;
    do {
      const std::vector<Values> arguments = add_parameters(step.emplace());
      results.clear();
      for (std::size_t i = 0; i < members_.size(); ++i) {
        results.push_back(step->inlined(*members_[i].loop->attributes->bodies[0], arguments[i],
                                        members_[i].use->results));
      }
    } while (split_states(results));
    return apply(length, *step, results);
  }

 private:
  enum Part : std::uint8_t { kState, kSequence, kCapture };
  struct Place {
    std::size_t member;
    std::size_t parameter;
  };
  using Class = std::vector<Place>;

  [[nodiscard]] LoopParts parts(std::size_t member) const {
    return LoopParts(*members_[member].loop->attributes);
  }

  // Gives the arguments of each member's bodies.
  std::vector<Values> add_parameters(JointBody& body) const {
    std::vector<Values> arguments =
        transformed(members_, [](const LoopMember& one) { return Values(one.arguments.size()); });
    std::size_t count = 0;
    for (const std::vector<Class>& part : classes_) {
      for (const Class& alike : part) {
        body.add_parameter(parts(alike[0].member).step.parameters[alike[0].parameter]);
        for (const auto [member, i] : alike) arguments[member][i] = body.parameter(count);
        ++count;
      }
    }
    for (std::size_t member = 0; member < members_.size(); ++member) {
      for (std::size_t i = 0; i < arguments[member].size(); ++i) {
        const Value& given = members_[member].arguments[i];
        const Value& like = parts(member).step.parameters[i];
        if (!given.empty() && arguments[member][i].empty())
          arguments[member][i] = body.constant(*constant_in(given, like), like);
      }
    }
    return arguments;
  }

  bool split_states(const std::vector<Values>& results) {
    std::vector<Class> finer;
    for (const Class& alike : classes_[kState]) {
      std::map<const Node*, std::size_t> by_next;
      for (const Place& place : alike) {
        const auto [entry, is_new] =
            by_next.try_emplace(&node_of(results[place.member][place.parameter]), finer.size());
        if (is_new) finer.emplace_back();
        finer[entry->second].push_back(place);
      }
    }
    return std::exchange(classes_[kState], finer).size() != finer.size();
  }

  [[nodiscard]] std::vector<Values> apply(const Value& length, const JointBody& step,
                                          const std::vector<Values>& results) const {
    // The places in the joint tuple of each member's results.
    std::map<std::pair<std::size_t, std::size_t>, std::size_t> places;
    Values all;
    for (const Class& alike : classes_[kState]) {
      for (const auto [member, i] : alike) places[{member, i}] = all.size();
      all.push_back(results[alike[0].member][alike[0].parameter]);
    }
    std::map<const Node*, std::size_t> outputs;
    for (std::size_t member = 0; member < members_.size(); ++member) {
      for (std::size_t i = parts(member).state_count; i < results[member].size(); ++i) {
        if (results[member][i].empty()) continue;
        const auto [entry, is_new] = outputs.try_emplace(&node_of(results[member][i]), all.size());
        if (is_new) all.push_back(results[member][i]);
        places[{member, i}] = entry->second;
      }
    }

    Attributes attributes{.ints = {std::ssize(classes_[kState]), std::ssize(classes_[kSequence]),
                                   parts(0).is_reverse ? 1 : 0},
                          .bodies = {step.finish(all)}};
    if (const Subgraph* condition = parts(0).condition) {
      JointBody joint;
      attributes.bodies.push_back(
          joint.finish(joint.inlined(*condition, add_parameters(joint)[0])));
      if (!outputs.empty()) attributes.extension = std::make_shared<const Extension>();
    }
    Values operands = {length};
    for (const std::vector<Class>& part : classes_) {
      for (const Class& alike : part)
        operands.push_back(members_[alike[0].member].arguments[alike[0].parameter]);
    }
    const Values joint = elements(apply_op(kLoop, operands, with(std::move(attributes))));

    std::vector<Values> each = transformed(results, [&](const Values& own) {
      return joined(Values(own.size()), std::array{joint.back()});
    });
    for (const auto& [result, place] : places) each[result.first][result.second] = joint[place];
    return each;
  }

  std::span<const LoopMember> members_;
  std::array<std::vector<Class>, 3> classes_;
};

}  // namespace

bool is_idle_marker(const Node& node) {
  // Nothing inside a body can be fed, so its gates are open.
  return node.is(kIdentity) || node.is(kStopGradient) || node.is(kGate) || node.is(kSeedGate) ||
         only_marks_derivatives(node);
}

LoopUse::LoopUse(const Node& loop, std::vector<bool> read) : results(std::move(read)) {
  const LoopParts parts(*loop.attributes);
  const Subgraph& step = parts.step;
  parameters.resize(step.parameters.size());
  const auto note_parameters = [&](const Subgraph& body, const Values& ends) {
    NodeMap<bool> is_reached;
    for (const Node* node : ancestors(nodes_of(ends), is_read_in_body)) is_reached[*node] = true;
    for (std::size_t i = 0; i < parameters.size(); ++i)
      parameters[i] = parameters[i] || is_reached.get(node_of(body.parameters[i]));
  };
  if (parts.condition != nullptr) note_parameters(*parts.condition, parts.condition->results);
  const NodeMap<bool> has_effect = effects_in(step);
  for (std::size_t i = 0; i < step.results.size(); ++i)
    results[i] = results[i] || has_effect.get(node_of(step.results[i]));
  for (bool has_grown = true; has_grown;) {
    const std::vector<bool> before = parameters;
    Values ends;
    for (std::size_t i = 0; i < step.results.size(); ++i) {
      if (i < parts.state_count) parameters[i] = results[i] = results[i] || parameters[i];
      if (results[i]) ends.push_back(step.results[i]);
    }
    note_parameters(step, ends);
    has_grown = parameters != before;
  }
  // A sequence is kept for the check of its length, unless that is certain.
  const Dim length = dim_of_operand({kLoop, loop.inputs, loop.attributes}, 0);
  for (std::size_t i = parts.state_count; i < parts.first_constant(); ++i)
    parameters[i] = parameters[i] || dims_of(loop.input(1 + i).shape())[0] != length;
}

std::vector<Values> make_joint_loop(const Value& length, std::span<const LoopMember> members) {
  return JointLoop(members).make(length);
}

}  // namespace stitch::detail
