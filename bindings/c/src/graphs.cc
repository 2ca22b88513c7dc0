#include <fmt/core.h>
#include <stitch/executor/cached.h>
#include <stitch/fit/formula.h>
#include <stitch/frontend/stored_graph.h>
#include <stitch/gradients/derivatives.h>

#include "bindings/c/src/arrays.h"
#include "bindings/c/src/boundary.h"
#include "bindings/c/src/handles.h"
#include "bindings/c/src/ops.h"

using namespace stitch;
using namespace stitch::c;

struct stitch_key {
  Key content;
  /// A callback may ignore a status, and a key with a part missing would give stale values.
  bool is_incomplete = false;
};

namespace {

ValueTable& table_of(const stitch_graph* graph) { return *required(graph, "the graph").table; }

template <class Make>
stitch_status adding(const char* call, stitch_graph* graph, stitch_value* value, Make make) {
  return making(call, value, [&] {
    ValueTable& table = table_of(graph);
    return table.add(make(table));
  });
}

stitch_status add_derivative(const char* call, Value (*derive)(const Operand&, const ValueList&),
                             stitch_graph* graph, stitch_value output,
                             const stitch_value* parameters, std::size_t count,
                             stitch_value* value) {
  return adding(call, graph, value, [&](const ValueTable& table) {
    return derive({table.at(output), kNowhere},
                  {table.at(parameters, count, "the list of parameters"), kNowhere});
  });
}

OpCall op_call(const ValueTable& table, const char* op, const stitch_value* operands,
               std::size_t operand_count, const std::int64_t* integers, std::size_t integer_count) {
  const std::string_view words = &required(op, "the op");
  OpCall call{.name = words.substr(0, words.find(' ')), .graph = &table.graph};
  if (call.name != words) call.text = words.substr(call.name.size() + 1);
  const std::vector<Value> nodes = table.at(operands, operand_count, "the list of operands");
  call.operands.assign(nodes.begin(), nodes.end());
  const std::span numbers = listed(integers, integer_count, "the list of integers");
  call.integers.assign(numbers.begin(), numbers.end());
  return call;
}

std::function<Key()> key_function(const stitch_key_callback& callback) {
  if (callback.function == nullptr) throw_null("the function of a key callback");
  return [callback, name = text_or_empty(callback.name)] {
    stitch_key key;
    if (const int status = callback.function(callback.context, &key); status != 0) {
      throw RunError(fmt::format("the key callback '{}' returned {}", name, status));
    }
    if (key.is_incomplete) {
      throw RunError(fmt::format("stitch_key_add failed in the key callback '{}'", name));
    }
    return std::move(key.content);
  };
}

std::vector<NamedValue> with_names(const ValueTable& table, const stitch_value* outputs,
                                   std::size_t count) {
  std::vector<NamedValue> named;
  for (const Value& output : table.at(outputs, count, "the list of outputs")) {
    named.push_back({output.name(), output});
  }
  return named;
}

bool has_node(const Graph& graph, std::string_view name) {
  try {
    return !graph.find(name).empty();
  } catch (const GraphError&) {
    return false;
  }
}

}  // namespace

stitch_status stitch_graph_create(stitch_graph** graph) {
  return making(__func__, graph,
                [] { return new stitch_graph{std::make_shared<ValueTable>(Graph())}; });
}

void stitch_graph_free(stitch_graph* graph) { delete graph; }

stitch_status stitch_placeholder(stitch_graph* graph, const char* name, int dtype,
                                 const int64_t* shape, int rank, stitch_value* value) {
  return adding(__func__, graph, value, [&](ValueTable& table) {
    return table.graph.placeholder(text_of(name, "the name"), shape_from(shape, rank),
                                   dtype_from(dtype), kNowhere);
  });
}

stitch_status stitch_variable(stitch_graph* graph, const char* name, const stitch_array* initial,
                              stitch_value* value) {
  return adding(__func__, graph, value, [&](ValueTable& table) {
    return table.graph.variable(text_of(name, "the name"),
                                view_of(required(initial, "the initial array")), kNowhere);
  });
}

stitch_status stitch_constant(stitch_graph* graph, const stitch_array* array, stitch_value* value) {
  return adding(__func__, graph, value, [&](ValueTable& table) {
    return table.graph.constant(view_of(required(array, "the array")), kNowhere);
  });
}

stitch_status stitch_op(stitch_graph* graph, const char* op, const stitch_value* operands,
                        size_t operand_count, const int64_t* integers, size_t integer_count,
                        stitch_value* value) {
  return adding(__func__, graph, value, [&](const ValueTable& table) {
    return apply_named_op(op_call(table, op, operands, operand_count, integers, integer_count));
  });
}

stitch_status stitch_op_results(stitch_graph* graph, const char* op, const stitch_value* operands,
                                size_t operand_count, const int64_t* integers, size_t integer_count,
                                stitch_value* made, size_t result_count) {
  return making_values(__func__, graph, made, result_count, [&](const ValueTable& table) {
    const OpCall call = op_call(table, op, operands, operand_count, integers, integer_count);
    std::vector<Value> results = named_op_results(call);
    if (results.size() != result_count) {
      throw ArgumentError(fmt::format("{}: the number of results must be {}, not {}", call.name,
                                      results.size(), result_count));
    }
    return results;
  });
}

stitch_status stitch_formula(stitch_graph* graph, const char* text, stitch_value* value) {
  return adding(__func__, graph, value, [&](const ValueTable& table) {
    const std::string source = text_of(text, "the text");
    const auto find = [&](const std::string& name) { return table.graph.find(name); };
    // `find` says best what is wrong with a name: that no node has it, or several.
    const fit::Formula plain(source);
    for (const std::string& name : plain.names()) find(name);
    const auto is_defined = [&](std::string_view name) { return has_node(table.graph, name); };
    return fit::Formula(source, {.is_defined = is_defined}).build(table.graph, find);
  });
}

stitch_status stitch_gradient(stitch_graph* graph, stitch_value cost,
                              const stitch_value* parameters, size_t count, stitch_value* value) {
  return add_derivative(__func__, gradient, graph, cost, parameters, count, value);
}

stitch_status stitch_jacobian(stitch_graph* graph, stitch_value output,
                              const stitch_value* parameters, size_t count, stitch_value* value) {
  return add_derivative(__func__, jacobian, graph, output, parameters, count, value);
}

stitch_status stitch_hessian(stitch_graph* graph, stitch_value cost, const stitch_value* parameters,
                             size_t count, stitch_value* value) {
  return add_derivative(__func__, hessian, graph, cost, parameters, count, value);
}

stitch_status stitch_graph_name(stitch_graph* graph, stitch_value value, const char* name) {
  return guarded(__func__, [&] { table_of(graph).at(value).named(text_of(name, "the name")); });
}

stitch_status stitch_graph_find(stitch_graph* graph, const char* name, stitch_value* value) {
  return making(__func__, value, [&] { return table_of(graph).find(text_of(name, "the name")); });
}

stitch_status stitch_graph_describe(const stitch_graph* graph, stitch_value value,
                                    stitch_array* description) {
  return making(__func__, description, [&] {
    const Value node = table_of(graph).at(value);
    stitch_array described{.dtype = static_cast<int>(node.dtype())};
    write_shape(node.shape(), described);
    return described;
  });
}

stitch_status stitch_key_add(stitch_key* key, const void* bytes, size_t size) {
  const stitch_status status = guarded(__func__, [&] {
    const std::span part = listed(static_cast<const char*>(bytes), size, "the list of bytes");
    required(key, "the key").content.add(std::string_view(part.data(), part.size()));
  });
  if (status != STITCH_OK && key != nullptr) key->is_incomplete = true;
  return status;
}

stitch_status stitch_cached(stitch_graph* graph, stitch_value source,
                            const stitch_cache_options* options, stitch_value* value) {
  return adding(__func__, graph, value, [&](const ValueTable& table) {
    const stitch_cache_options given = read_struct(options, "the cache's options");
    const stitch_key_callback* key = given.key;
    CacheOptions labels{.name = key != nullptr ? text_or_empty(key->name) : ""};
    for (const char* tag : listed(given.tags, given.tag_count, "the list of tags")) {
      labels.tags.push_back(text_of(tag, "a tag"));
    }
    return cached({table.at(source), kNowhere}, key != nullptr ? key_function(*key) : nullptr,
                  labels);
  });
}

stitch_status stitch_graph_save(const stitch_graph* graph, const char* path,
                                const stitch_value* outputs, size_t output_count) {
  return guarded(__func__, [&] {
    const ValueTable& table = table_of(graph);
    save_graph(text_of(path, "the path"), table.graph, with_names(table, outputs, output_count));
  });
}

stitch_status stitch_session_save(const stitch_session* session, const char* path,
                                  const stitch_value* outputs, size_t output_count) {
  return guarded(__func__, [&] {
    const ValueTable& table = *required(session, "the session").table;
    save_graph(text_of(path, "the path"), session->session,
               with_names(table, outputs, output_count));
  });
}

stitch_status stitch_graph_load(const char* path, const stitch_load_options* options,
                                stitch_graph** graph) {
  return making(__func__, graph, [&] {
    const stitch_load_options given = read_struct(options, "the options of loading");
    Callbacks callbacks;
    for (const stitch_key_callback& key : listed(given.keys, given.key_count, "the list of keys")) {
      const std::string name = text_of(key.name, "the name of a key callback");
      if (!callbacks.keys.emplace(name, key_function(key)).second) {
        throw ArgumentError(fmt::format("two key callbacks are named '{}'", name));
      }
    }
    const LoadedGraph loaded = load_graph(text_of(path, "the path"), callbacks);
    return new stitch_graph{std::make_shared<ValueTable>(loaded.graph)};
  });
}
