#include <fmt/format.h>
#include <stitch/executor/session.h>
#include <stitch/frontend/function.h>
#include <stitch/frontend/scope.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <mutex>

#include "cache/src/lru_store.h"
#include "control/src/closure.h"
#include "control/src/inlining.h"
#include "frontend/src/warn.h"
#include "gradients/src/arguments.h"
#include "graph/src/reject.h"

namespace stitch {
namespace detail {
namespace {

constexpr int kMissesBeforeWarning = 8;
// A factory that calls itself deeper than this has no end, or will run out of stack.
constexpr int kMaxRecursion = 100;

using Types = std::vector<ValueType>;

std::vector<std::int64_t> sizes_of(const Shape& shape) {
  return transformed(dims_of(shape), [](Dim dim) { return is_symbol(dim) ? kDynamic : dim; });
}

// A trace serves any dynamic sizes, so it forgets which ones its first arguments shared.
Type without_symbols(const ValueType& type) { return {type.dtype, Shape(sizes_of(type.shape))}; }

template <class T>
Types value_types(const std::vector<T>& arguments) {
  return transformed(arguments,
                     [](const T& given) { return ValueType{given.shape(), given.dtype()}; });
}

bool covers(const Shape& declared, const Shape& given) {
  return std::ranges::equal(sizes_of(declared), sizes_of(given),
                            [](Dim size, Dim other) { return size == kDynamic || size == other; });
}

class Depth {
 public:
  explicit Depth(int& depth) : depth_(++depth) {}
  Depth(const Depth&) = delete;
  Depth& operator=(const Depth&) = delete;
  ~Depth() { --depth_; }

 private:
  int& depth_;
};

}  // namespace

/// A concrete function, with the session that runs it.
struct FunctionInstance {
  ConcreteFunction function;
  std::mutex mutex;
  std::optional<Callable> callable;
};

class FunctionState {
 public:
  FunctionState(Function::Factory factory, FunctionOptions options)
      : factory_(std::move(factory)),
        options_(std::move(options)),
        label_(options_.name.empty() ? "Function" : fmt::format("Function '{}'", options_.name)),
        traces_(options_.capacity),
        instances_(options_.capacity) {
    if (!factory_) throw_empty_function(label_);
  }

  Values apply(const Values& arguments) {
    if (arguments.empty() && !options_.graph) {
      reject<GraphError>("{}: give an argument, or a graph in its options", label_);
    }
    const Graph graph = arguments.empty() ? *options_.graph : arguments[0].graph();
    require_in_graph(label_, arguments, graph);
    const Types types = traced_types(value_types(arguments));
    const std::scoped_lock lock(mutex_);
    return inlined(graph, arguments, types, key_for(types));
  }

  std::shared_ptr<FunctionInstance> instance(const Types& given) {
    const Types types = traced_types(given);
    const std::scoped_lock lock(mutex_);
    const Key key = key_for(types);
    if (const auto* found = instances_.find(key)) {
      count_hit();
      return *found;
    }
    const auto made = std::make_shared<FunctionInstance>();
    auto& [graph, inputs, outputs] = made->function;
    if (options_.graph) graph = *options_.graph;
    for (const ValueType& type : types) {
      inputs.push_back(graph.placeholder(fmt::format("input{}", inputs.size()),
                                         without_symbols(type).shape, type.dtype));
    }
    outputs = inlined(graph, inputs, types, key);
    return instances_.insert(key, made);
  }

  std::vector<Array> run(const std::vector<Array>& arguments) {
    const std::shared_ptr<FunctionInstance> target = instance(value_types(arguments));
    const std::scoped_lock lock(target->mutex);
    const auto& [graph, inputs, outputs] = target->function;
    if (!target->callable)
      target->callable = Session(graph, options_.session).compile(outputs, inputs);
    const std::span<const Array> results = (*target->callable)(arguments);
    return {results.begin(), results.end()};
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    traces_.clear();
    instances_.clear();
  }

  FunctionStatistics statistics() {
    const std::scoped_lock lock(mutex_);
    return {hits_, misses_, traces_.size()};
  }

 private:
  [[nodiscard]] Types traced_types(const Types& given) const {
    if (!options_.signature) return given;
    const Types& declared = *options_.signature;
    if (given.size() != declared.size()) {
      reject<ShapeError>("{}: got {} arguments, but its signature has {}", label_, given.size(),
                         declared.size());
    }
    for (std::size_t i = 0; i < given.size(); ++i) {
      const bool has_dtype = given[i].dtype == declared[i].dtype;
      if (has_dtype && covers(declared[i].shape, given[i].shape)) continue;
      const std::string message =
          fmt::format("{}: argument {} is {}, but its signature says {}{}", label_, i,
                      describe(without_symbols(given[i])), describe(without_symbols(declared[i])),
                      CallSite::suffix());
      if (!has_dtype) throw TypeError(message);
      throw ShapeError(message);
    }
    return declared;
  }

  [[nodiscard]] Key key_for(const Types& types) const {
    Key key(types.size());
    for (const ValueType& type : types) key.add(type.dtype).add(sizes_of(type.shape));
    if (options_.key) key.add(call_user(label_, options_.key));
    return key;
  }

  Values inlined(const Graph& graph, const Values& arguments, const Types& types, const Key& key) {
    std::optional<Scope> scope;
    if (!options_.name.empty()) scope.emplace(graph, options_.name);
    const Closure closure = find_or_trace(graph, types, key);
    const Values results =
        inline_body(*closure.bodies[0], graph, joined(arguments, closure.captures));
    return published(results, results);
  }

  // A trace with captures serves one graph. It keeps that alive, so the address stays its own.
  Closure find_or_trace(const Graph& graph, const Types& types, const Key& key) {
    const Key in_graph = Key(key).add(reinterpret_cast<std::uintptr_t>(&ValueAccess::store(graph)));
    const Key anywhere = Key(key).add(0);
    for (const Key* candidate : {&anywhere, &in_graph}) {
      if (const Closure* found = traces_.find(*candidate)) {
        count_hit();
        return *found;
      }
    }
    count_miss();
    const Closure closure = traced(graph, types);
    return traces_.insert(closure.captures.empty() ? anywhere : in_graph, closure);
  }

  Closure traced(const Graph& graph, const Types& types) {
    const Depth nested(depth_);
    if (depth_ > kMaxRecursion) {
      reject<GraphError>("{}: its factory calls it more than {} deep; use while_loop()", label_,
                         kMaxRecursion);
    }
    Trace trace(graph, transformed(types, without_symbols));
    trace.results = call_user(label_, factory_, trace.parameters);
    require_in_graph(label_, trace.results, graph);
    return close(label_, {&trace, 1}, BodyUse::kInline);
  }

  void count_hit() {
    ++hits_;
    misses_in_a_row_ = 0;
  }

  void count_miss() {
    ++misses_;
    if (depth_ > 0 || ++misses_in_a_row_ < kMissesBeforeWarning || has_warned_) return;
    has_warned_ = true;
    warn(
        fmt::format("{} traced its factory on each of its last {} calls; keep what changes often "
                    "out of its key and pass it as an argument, and give a signature with kDynamic "
                    "for sizes that vary{}",
                    label_, kMissesBeforeWarning, CallSite::suffix()));
  }

  const Function::Factory factory_;
  const FunctionOptions options_;
  const std::string label_;
  // Recursive, since a factory may call its own function with other types.
  std::recursive_mutex mutex_;
  LruStore<Key, Closure> traces_;
  LruStore<Key, std::shared_ptr<FunctionInstance>> instances_;
  std::uint64_t hits_ = 0;
  std::uint64_t misses_ = 0;
  int misses_in_a_row_ = 0;
  int depth_ = 0;
  bool has_warned_ = false;
};

}  // namespace detail

Function::Function(Factory factory, FunctionOptions options)
    : state_(std::make_shared<detail::FunctionState>(std::move(factory), std::move(options))) {}

std::vector<Value> Function::operator()(const ValueList& arguments) const {
  const detail::CallSite site(arguments);
  return state_->apply(arguments.values());
}

std::vector<Array> Function::operator()(const std::vector<Array>& arguments) const {
  return state_->run(arguments);
}

ConcreteFunction Function::concrete(const std::vector<ValueType>& types) const {
  return state_->instance(types)->function;
}

void Function::retrace() { state_->clear(); }

FunctionStatistics Function::statistics() const { return state_->statistics(); }

}  // namespace stitch
