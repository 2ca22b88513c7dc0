#include "executor/src/routine/compiled_loop.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "control/src/loops/loop.h"
#include "executor/src/body_runtime.h"
#include "executor/src/cpu/code_cache.h"
#include "executor/src/cpu/compiler.h"
#include "executor/src/cpu/compiler_status.h"
#include "executor/src/routine/body.h"
#include "graph/src/traversal.h"
#include "ops/src/batch_chunks.h"
#include "ops/src/primitives.h"
#include "ops/src/ranks/all_reduce.h"
#include "ops/src/shapes/strided.h"

namespace stitch::detail {
namespace {

// In ops of the body times trips. Fewer take some microseconds step by step. Code for dynamic sizes
// must repay more, since the next run may have others.
constexpr std::int64_t kLeastCompiledOps = 256;
constexpr std::int64_t kLeastOpsForDynamicSizes = 4096;
// A longer body takes tenths of a second to compile, which few trips do not repay.
constexpr std::int64_t kMostQuickOps = 6000;
constexpr std::int64_t kLeastTripsOfLongBody = 64;
// More would take several seconds.
constexpr std::size_t kMostStatements = 30'000;
constexpr std::size_t kMostVersions = 8;

// All nodes in the bodies of an op, at any depth.
std::vector<const Node*> nodes_inside(const Node& node) {
  std::vector<const Node*> all;
  if (node.attributes == nullptr) return all;
  for (const Body& body : node.attributes->bodies) {
    for (const Node* inner : ancestors(nodes_of(body->results))) {
      all.push_back(inner);
      append(all, nodes_inside(*inner));
    }
  }
  return all;
}

// Per operand of an op with bodies, which take the last of its operands.
std::vector<bool> size_operands(const Node& caller) {
  std::vector<bool> gives_size(caller.inputs.size());
  for (const Body& body : caller.attributes->bodies) {
    NodeMap<bool> is_size;
    const std::vector<const Node*> nodes = ancestors(nodes_of(body->results));
    for (const Node* node : nodes | std::views::reverse) {
      const bool has_bodies = node->attributes != nullptr && !node->attributes->bodies.empty();
      const std::vector<bool> inner = has_bodies ? size_operands(*node) : std::vector<bool>();
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        const bool is_extent =
            node->is(kArange) || node->is(kChunkIds) ||
            (i > 0 && (node->is(kBroadcast) || node->is(kReshape) || node->is(kUnslice))) ||
            (i == 2 && node->is(kScatter));
        is_size[node->input(i)] |=
            has_bodies ? inner[i] : is_extent || (is_size[*node] && !node->is(kSize));
      }
    }
    const std::size_t count = std::min(caller.inputs.size(), body->parameters.size());
    for (std::size_t i = 1; i <= count; ++i) {
      const Node& parameter = node_of(body->parameters.end()[-static_cast<std::ptrdiff_t>(i)]);
      if (is_size[parameter] && parameter.dtype() == DType::kInt64 && parameter.shape().is_scalar())
        gives_size[gives_size.size() - i] = true;
    }
  }
  if (caller.is(kLoop))
    std::fill_n(gives_size.begin(), 1 + LoopParts(*caller.attributes).first_constant(), false);
  return gives_size;
}

}  // namespace

struct CompiledLoop::Version {
  explicit Version(RunContext& context) : runtime(context) {}

  std::deque<Lowered> bodies;
  BodyRuntime runtime;
  routine::Host host;
  /// Null if the loop is unsuited.
  std::shared_ptr<const CompiledRoutine> code;
  std::size_t scratch_bytes = 0;
  std::string outline;
};

CompiledLoop::CompiledLoop(const Node& loop, RunContext& context)
    : loop_(loop), context_(context), gives_size_(size_operands(loop)) {
  const auto is_static = [](const Value& parameter) { return parameter.shape().is_static(); };
  has_static_shapes_ = std::ranges::all_of(loop.attributes->bodies[0]->parameters, is_static) &&
                       std::ranges::count(gives_size_, true) == 0;
  const std::vector<const Node*> nodes = nodes_inside(loop);
  const std::int64_t ops = std::ssize(nodes) + 1;
  const bool has_inner_loop = std::ranges::count(nodes, &kLoop, &Node::op) > 0;
  if (!has_inner_loop)
    least_trips_ += (has_static_shapes_ ? kLeastCompiledOps : kLeastOpsForDynamicSizes) / ops;
  if (ops > kMostQuickOps) least_trips_ = kLeastTripsOfLongBody;
}

CompiledLoop::~CompiledLoop() = default;

bool CompiledLoop::repays_compiling(std::int64_t length) const {
  const bool repays = length >= least_trips_ || context_.options.engine == Engine::kCompiled;
  // Ranks must make their calls in one order, which only a plan keeps.
  return length > 0 && repays && context_.accelerator == nullptr && !is_collective(loop_) &&
         compiles_loops(context_.options.engine);
}

bool CompiledLoop::can_prepare() const {
  const Node& length = loop_.input(0);
  const auto is_static = [](const Node* input) { return input->shape().is_static(); };
  return has_static_shapes_ && length.is(kConstant) &&
         std::ranges::all_of(loop_.inputs, is_static) &&
         repays_compiling(length.attributes->array.values<std::int64_t>()[0]);
}

void CompiledLoop::prepare() { version_for(types_of(inputs_of(loop_)), {}); }

std::optional<std::vector<Array>> CompiledLoop::run(const Evaluation& op) {
  if (!repays_compiling(op.input(0).values<std::int64_t>()[0])) return {};
  std::map<std::size_t, std::int64_t> sizes;
  for (std::size_t i = 0; i < gives_size_.size(); ++i) {
    if (gives_size_[i]) sizes[i] = op.input(i).values<std::int64_t>()[0];
  }
  Version& version = version_for(
      transformed(op.inputs, [](const Array* one) { return Type{one->dtype(), one->shape()}; }),
      sizes);
  if (version.code == nullptr) return {};
  ++context_.counts().scans_compiled;
  return version.host.run(*version.code, version.scratch_bytes,
                          {op.node, op.inputs, version.runtime});
}

CompiledLoop::Version& CompiledLoop::version_for(std::span<const Type> operands,
                                                 const std::map<std::size_t, std::int64_t>& sizes) {
  const LoopParts parts(*loop_.attributes);
  const auto is_sequence = [&](std::size_t i) {
    return i > parts.state_count && i <= parts.first_constant();
  };
  Key key;
  for (std::size_t i = 0; i < operands.size(); ++i)
    append(key, dims_of(operands[i].shape).subspan(is_sequence(i) ? 1 : 0));
  append(key, std::views::values(sizes));
  if (const auto found =
          std::ranges::find(versions_, key, [](const auto& entry) { return entry.first; });
      found != versions_.end()) {
    std::rotate(found, found + 1, versions_.end());
    return *versions_.back().second;
  }

  auto version = std::make_unique<Version>(context_);
  routine::Compilation compilation(register_doubles(), version->host, *context_.pinned);
  for (const Node* node : nodes_inside(loop_)) {
    if ((node->is(kScatter) || node->is(kScatterSet)) && !node->input(1).is(kConstant))
      compilation.tensors.table_sizes.insert(node->shape().element_count());
  }
  const auto with_any_length = [](Type type) {
    type.shape = with_dim(type.shape, 0, new_symbol());
    return type;
  };
  std::vector<Type> types(operands.begin(), operands.end());
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (is_sequence(i)) types[i] = with_any_length(types[i]);
  }
  std::vector<Type> results = loop_.type->elements;
  for (Type& stack : std::span(results).subspan(parts.state_count, parts.output_count()))
    stack = with_any_length(stack);
  const auto give_operands = [](routine::Host& host, auto, std::span<Array> given) {
    for (std::size_t i = 0; i < given.size(); ++i) given[i] = host.evaluation->input(i);
  };
  const auto take_results = [](routine::Host& host, std::span<const Array> computed, auto) {
    host.outputs = transformed(computed, &Array::owned);
  };
  try {
    if (auto tensors =
            write_loop(compilation, loop_, compilation.tensors.call_host({}, types, give_operands),
                       results, sizes)) {
      std::vector<routine::Tensor*> all;
      for (routine::Tensor& tensor : *tensors) all.push_back(&tensor);
      compilation.tensors.call_host(all, {}, take_results);
      const Routine routine = std::move(compilation.b).finish();
      version->scratch_bytes = routine.scratch_bytes;
      if (routine.statements.size() > kMostStatements) throw routine::Unsuited();
      version->code = machine_code_for(routine);
      version->outline = fmt::format("compiled whole, to {} instructions\n{}",
                                     routine.statements.size(), compilation.outline.text());
      version->bodies = std::move(compilation.bodies);
    }
  } catch (const routine::Unsuited&) {  // NOLINT(bugprone-empty-catch): it has no code, then.
  }
  if (versions_.size() == kMostVersions) versions_.erase(versions_.begin());
  return *versions_.emplace_back(std::move(key), std::move(version)).second;
}

std::string CompiledLoop::describe() const {
  return versions_.empty() ? "" : versions_.back().second->outline;
}

}  // namespace stitch::detail
