#include <stitch/control/vmap.h>
#include <stitch/fit/error.h>
#include <stitch/frontend/function.h>
#include <stitch/ops/shapes.h>

#include <utility>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

/// The factory and the key of the call that this thread is making. They come with each call, so a
/// Function holds nothing of Python's, which the garbage collector could not see.
class CurrentCall {
 public:
  CurrentCall(nb::handle factory, std::string key)
      : factory_(factory), key_(std::move(key)), outer_(std::exchange(innermost, this)) {}
  CurrentCall(const CurrentCall&) = delete;
  CurrentCall& operator=(const CurrentCall&) = delete;
  ~CurrentCall() { innermost = outer_; }

  static Key key() { return innermost->key_; }
  static Values trace(const Values& arguments) {
    const Locked gil;
    return nb::cast<Values>(innermost->factory_(arguments));
  }

 private:
  static inline thread_local const CurrentCall* innermost = nullptr;

  nb::handle factory_;
  std::string key_;
  const CurrentCall* outer_;
  AtUserLine line_;
  Unlocked unlocked_;
};

Function make_function(std::string name, const std::optional<std::vector<TypeTuple>>& signature,
                       std::size_t capacity, const std::optional<Graph>& graph,
                       const SessionOptions& session) {
  FunctionOptions options{.name = std::move(name),
                          .key = CurrentCall::key,
                          .capacity = capacity,
                          .graph = graph,
                          .session = session};
  if (signature) options.signature = types_from(*signature);
  return Function(CurrentCall::trace, std::move(options));
}

template <class Argument>
std::vector<Argument> call(const Function& function, nb::handle factory, std::string key,
                           const std::vector<Argument>& arguments) {
  const CurrentCall current(factory, std::move(key));
  return function(arguments);
}

ConcreteFunction concrete(const Function& function, nb::handle factory, std::string key,
                          const std::vector<TypeTuple>& types) {
  const CurrentCall current(factory, std::move(key));
  return function.concrete(types_from(types));
}

// Each level maps over the leading axis. An argument that is constant along it stays outside, so
// that what depends on it alone is computed once.
Value for_each_element(const Function& function, Values arguments) {
  int rank = 0;
  for (const Value& argument : arguments) rank = std::max(rank, argument.shape().rank());
  if (rank == 0) return function(arguments).at(0);
  Values batches;
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].shape().rank() < rank) continue;
    if (arguments[i].shape()[0] == 1) {
      arguments[i] = squeeze(arguments[i], 0);
    } else {
      batches.push_back(arguments[i]);
      places.push_back(i);
    }
  }
  if (batches.empty()) return expand_dims(for_each_element(function, arguments), 0);
  return vmap(batches, [&](const Values& entries) {
    for (std::size_t k = 0; k < places.size(); ++k) arguments[places[k]] = entries[k];
    return Values{for_each_element(function, arguments)};
  })[0];
}

}  // namespace

std::function<Value(const Values&)> trace_elementwise(nb::handle factory, std::size_t count) {
  const Function function([factory, is_traced = false](const Values& arguments) mutable {
    if (std::exchange(is_traced, true)) {
      throw fit::ModelError(
          "a function in a model may not make variables, placeholders or cached values; pass it a "
          "Parameter instead");
    }
    return nb::cast<Values>(factory(arguments));
  });
  // A trace that is tied to its graph would be traced again for the second, and is refused here.
  for (Graph graph : {Graph(), Graph()}) {
    Values scalars(count);
    for (Value& scalar : scalars) scalar = graph.placeholder("argument", {});
    for_each_element(function, scalars);
  }
  return [function](const Values& arguments) { return for_each_element(function, arguments); };
}

void bind_functions(nb::module_& module) {
  nb::class_<Function>(module, "Function")
      .def("apply", call<Value>)
      .def("run", call<Array>)
      .def("concrete", concrete)
      .def("retrace", &Function::retrace, kUnlocked)
      .def("statistics", &Function::statistics, kUnlocked);
  module.def("function", make_function);
}

}  // namespace stitch::python
