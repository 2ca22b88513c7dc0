#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <stitch/frontend/prune.h>
#include <stitch/frontend/scope.h>
#include <stitch/frontend/stored_graph.h>
#include <stitch/graph/dot.h>
#include <stitch/graph/graph.h>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

/// Python closes a scope at the end of a `with` block, not when it frees the object.
struct OpenScope {
  std::optional<Scope> scope;
};

LoadedGraph load(const Path& path, std::vector<UserOp> ops,
                 const std::map<std::string, std::function<std::string()>>& keys) {
  return load_graph(path, {.ops = std::move(ops), .keys = {keys.begin(), keys.end()}});
}

using Rule = UserOpDefinition::Rule;
using TypeRule = std::function<std::vector<TypeTuple>(const std::vector<ValueType>&)>;

UserOp make_user_op(std::string name, const std::function<nb::object(nb::handle)>& compute,
                    const std::optional<TypeRule>& result_types, const std::optional<Rule>& jvp,
                    const std::optional<Rule>& vjp, bool is_pure) {
  UserOpDefinition op{.name = std::move(name),
                      .jvp = jvp.value_or(nullptr),
                      .vjp = vjp.value_or(nullptr),
                      .is_pure = is_pure};
  op.compute = [compute](const std::vector<Array>& inputs) {
    const Locked gil;
    const nb::object arrays = compute(nb::cast(inputs));
    // They are copied, since the user's function may fill the same arrays on its next call.
    std::vector<Array> results;
    for (const nb::handle array : arrays) results.push_back(nb::cast<Array>(array).owned());
    return results;
  };
  if (result_types) {
    op.result_types = [call = *result_types](const std::vector<ValueType>& inputs) {
      return types_from(call(inputs));
    };
  }
  return UserOp(std::move(op));
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<Value>(module, "Node")
      .def(nb::init<>())
      .def("is_empty", &Value::empty)
      .def("dtype", &Value::dtype)
      .def("sizes", [](const Value& value) { return sizes_of(value.shape()); })
      .def("name", &Value::name)
      .def("graph", &Value::graph)
      .def("is_same", &Value::is);

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("is_same", &Graph::operator==)
      .def("node_count", &Graph::node_count)
      .def("variables",
           [](const Graph& graph) {
             const std::vector<Variable> variables = graph.variables();
             return Values(variables.begin(), variables.end());
           })
      .def("to_dot", nb::overload_cast<const Graph&>(to_dot));

  nb::class_<OpenScope>(module, "Scope")
      .def(nb::init<>())
      .def("open", [](OpenScope& self, const Graph& graph,
                      std::string_view name) { self.scope.emplace(graph, name); })
      .def("close", [](OpenScope& self) { self.scope.reset(); });

  const nb::class_<UserOp> user_op(module, "UserOp");
  module.def("user_op", make_user_op);
  module.def("to_dot", [](const Values& outputs) { return to_dot(outputs); });
  module.def(
      "prune", [](const Values& inputs, const Values& outputs) { return prune(inputs, outputs); },
      kAtUserLine);
  module.def("load_graph", load, kAtUserLine);
  module.def("inspect_graph", inspect_graph);
}

}  // namespace stitch::python
