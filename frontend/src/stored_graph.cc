#include <fmt/format.h>
#include <stitch/frontend/stored_graph.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <deque>
#include <set>

#include "control/src/user_rules/user_op.h"
#include "executor/src/pinned/cache_settings.h"
#include "executor/src/stored_values.h"
#include "graph/src/apply.h"
#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "graph/src/stored/stored_file.h"
#include "ops/src/ranks/all_reduce.h"
#include "support/host/float_mode.h"
#include "support/host/local_state.h"

namespace stitch {

using namespace detail;

namespace {

StoredExtension describe_cache(const Node& root) {
  const CacheSettings& settings = settings_of(root);
  if (settings.key && root.attributes->text.empty()) {
    throw GraphError(
        fmt::format("save_graph: the cached value {} has a key callback but no name; give it one "
                    "in the options of cached(), so that load_graph() can ask for the callback",
                    describe(root)));
  }
  return {static_cast<bool>(settings.key), settings.tags};
}

bool has_key(const Callbacks& callbacks, const std::string& name) {
  const auto found = callbacks.keys.find(name);
  return found != callbacks.keys.end() && found->second;
}

const UserOp* find_op(const Callbacks& callbacks, const std::string& name) {
  const auto found = std::ranges::find(callbacks.ops, name, &UserOp::name);
  return found == callbacks.ops.end() ? nullptr : &*found;
}

/// Throws GraphError for an extension that could not be made again. `user_ops` has the first node
/// of each name in the file.
StoredExtension describe_extension(const Node& node, std::map<std::string, const Node*>& user_ops) {
  if (node.is(kPin)) return describe_cache(node);
  if (node.is(kAllReduce)) {
    throw GraphError(fmt::format(
        "save_graph: {} is an all_reduce, whose ranks cannot be saved; prune the graph to each "
        "rank's part, and add the all_reduce after loading",
        describe(node)));
  }
  if (!node.is(kUserOp)) {
    throw GraphError(fmt::format("save_graph: {} holds code that cannot be saved", describe(node)));
  }
  const Node& first = *user_ops.try_emplace(node.attributes->text, &node).first->second;
  if (first.attributes->extension != node.attributes->extension) {
    throw GraphError(fmt::format(
        "save_graph: {} and {} use two UserOps named '{}'; make the op once, or rename one",
        describe(first), describe(node), node.attributes->text));
  }
  return {.has_callback = true};
}

bool is_key_callback(const FileOutline::Callback& callback) { return callback.op == "pin"; }

/// Throws GraphError, with all their names, if some are missing.
void require_callbacks(const std::filesystem::path& path, const FileOutline& outline,
                       const Callbacks& callbacks) {
  std::vector<std::string> missing;
  for (const FileOutline::Callback& callback : outline.callbacks) {
    if (is_key_callback(callback) && !has_key(callbacks, callback.name)) {
      missing.push_back(fmt::format("the key callback '{}'", callback.name));
    } else if (!is_key_callback(callback) && find_op(callbacks, callback.name) == nullptr) {
      missing.push_back(fmt::format("the user's op '{}'", callback.name));
    }
  }
  if (missing.empty()) return;
  throw GraphError(fmt::format("'{}' needs {}; pass that in the Callbacks of load_graph()",
                               path.string(), fmt::join(missing, " and ")));
}

/// After `require_callbacks`.
std::shared_ptr<const Extension> make_extension(const Primitive& op, const std::string& name,
                                                const StoredExtension& stored,
                                                const Callbacks& callbacks) {
  if (&op == &kPin) {
    return std::make_shared<const CacheSettings>(
        stored.has_callback ? callbacks.keys.at(name) : nullptr, stored.tags);
  }
  if (&op == &kUserOp && stored.has_callback) return UserOpCode::of(*find_op(callbacks, name));
  throw GraphError(fmt::format("the op {} takes no callback", op.name));
}

void check_output(const Graph& graph, const NamedValue& output, std::set<std::string_view>& names) {
  const Node& node = node_of(output.value);
  const auto fail = [&](std::string_view problem) {
    throw GraphError(
        fmt::format("save_graph: the output '{}', {}, {}", output.name, describe(node), problem));
  };
  if (output.value.graph() != graph) fail("belongs to another graph");
  if (output.name.empty()) fail("needs a name");
  const auto is_other = [&](const Node* namesake) { return namesake != &node; };
  if (!names.insert(output.name).second ||
      std::ranges::any_of(node.store->named(output.name), is_other)) {
    fail("has the name of another output or node; choose a new one");
  }
}

// Nothing else can be reached after loading.
GraphToSave reachable_part(const Graph& graph, const std::vector<NamedValue>& outputs) {
  GraphToSave saved{.roots = all_nodes(graph)};
  saved.describe_extension = [user_ops =
                                  std::map<std::string, const Node*>()](const Node& node) mutable {
    return describe_extension(node, user_ops);
  };
  std::erase_if(saved.roots, [](const Node* node) {
    if (node->is(kVariable)) return false;
    return node->store->names_of(*node).empty() || node->store->is_enclosed(*node);
  });
  std::set<std::string_view> names;
  for (const NamedValue& output : outputs) {
    check_output(graph, output, names);
    saved.outputs.push_back(&node_of(output.value));
    saved.output_names.push_back(output.name);
  }
  return saved;
}

auto values_in(const Session& session) {
  return [&](const Node& variable) { return session.get(Variable(value_of(variable))); };
}

std::string given_name(const Node& node) {
  const std::vector<std::string> names = node.store->names_of(node);
  return names.empty() ? "" : names.front();
}

std::vector<GraphFileSummary::Entry> summarize(const std::vector<FileOutline::Entry>& entries) {
  return transformed(entries, [](const FileOutline::Entry& entry) {
    // The file's symbols mean nothing in this process.
    const Shape shape = replace_symbols(entry.type.shape, [](Dim /*symbol*/) { return kDynamic; });
    return GraphFileSummary::Entry{entry.name, entry.type.dtype, shape};
  });
}

}  // namespace

void save_graph(const std::filesystem::path& path, const Graph& graph,
                const std::vector<NamedValue>& outputs) {
  const support::StandardFloatMode float_mode;
  GraphToSave saved = reachable_part(graph, outputs);
  saved.value_of_variable = [](const Node& variable) { return variable.attributes->array; };
  write_graph_file(path, saved);
}

void save_graph(const std::filesystem::path& path, const Session& session,
                const std::vector<NamedValue>& outputs) {
  const support::StandardFloatMode float_mode;
  GraphToSave saved = reachable_part(session.graph(), outputs);
  saved.value_of_variable = values_in(session);
  write_graph_file(path, saved);
}

LoadedGraph load_graph(const std::filesystem::path& path, const Callbacks& callbacks) {
  const support::StandardFloatMode float_mode;
  const StoredFile file(path);
  const FileOutline outline = file.outline();
  require_callbacks(path, outline, callbacks);
  const Subgraph built = file.rebuild(
      [&](const auto&... description) { return make_extension(description..., callbacks); });

  LoadedGraph loaded{.graph = built.graph};
  for (const Node* node : all_nodes(built.graph)) {
    if (node->is(kPlaceholder)) loaded.inputs.push_back({name_of(*node), value_of(*node)});
  }
  for (std::size_t i = 0; i < built.results.size(); ++i) {
    loaded.outputs.push_back({outline.outputs[i].name, built.results[i]});
  }
  return loaded;
}

void save_variables(const std::filesystem::path& path, const Session& session) {
  const support::StandardFloatMode float_mode;
  GraphToSave saved{.value_of_variable = values_in(session)};
  for (const Variable& variable : session.graph().variables()) {
    saved.roots.push_back(&node_of(variable));
  }
  write_graph_file(path, saved);
}

void restore_variables(const std::filesystem::path& path, Session& session) {
  const support::StandardFloatMode float_mode;
  std::map<std::string, std::deque<Array>> stored;
  const FileOutline outline = StoredFile(path).outline();
  for (const FileOutline::Entry& entry : outline.variables)
    stored[entry.name].push_back(entry.value);

  const std::string call = fmt::format("restore_variables from '{}'", path.string());
  std::vector<std::pair<Variable, Array>> matches;
  std::map<std::string, Array> last_taken;
  for (const Variable& variable : session.graph().variables()) {
    const std::string name = given_name(node_of(variable));
    std::deque<Array>& values = stored[name];
    const auto first_place = last_taken.find(support::first_place_of(name));
    if (values.empty() && first_place != last_taken.end() && first_place->first != name) {
      values.push_back(first_place->second);
    }
    if (values.empty()) {
      throw FileError(
          fmt::format("{}: it holds no value for {}; names must match with their scopes", call,
                      describe(node_of(variable))));
    }
    Array converted;
    matches.emplace_back(variable, *fitted(call, node_of(variable), values.front(), converted));
    last_taken[name] = values.front();
    values.pop_front();
  }
  for (const auto& [variable, value] : matches) session.set(variable, value);
}

GraphFileSummary inspect_graph(const std::filesystem::path& path) {
  const support::StandardFloatMode float_mode;
  const FileOutline outline = StoredFile(path).outline();
  GraphFileSummary summary{.format_version = outline.version,
                           .inputs = summarize(outline.placeholders),
                           .variables = summarize(outline.variables),
                           .outputs = summarize(outline.outputs),
                           .op_counts = outline.op_counts};
  for (const FileOutline::Callback& callback : outline.callbacks) {
    (is_key_callback(callback) ? summary.key_callbacks : summary.user_ops).push_back(callback.name);
  }
  return summary;
}

bool is_graph_file(const std::filesystem::path& path) {
  const support::StandardFloatMode float_mode;
  return StoredFile::has_magic(path);
}

}  // namespace stitch
