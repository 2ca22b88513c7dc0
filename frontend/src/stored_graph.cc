#include <fmt/format.h>
#include <stitch/frontend/stored_graph.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <deque>
#include <set>

#include "executor/src/stored_values.h"
#include "frontend/src/stored_extensions.h"
#include "graph/src/apply.h"
#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "support/host/float_mode.h"
#include "support/host/local_state.h"

namespace stitch {

using namespace detail;

namespace {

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
  GraphToSave saved{.roots = all_nodes(graph), .describe_extension = ExtensionDescriber()};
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
  std::vector<GraphFileSummary::Entry> summaries;
  for (const FileOutline::Entry& entry : entries) {
    // The file's symbols mean nothing in this process.
    std::vector<Dim> dims = copy_dims(entry.type.shape);
    for (Dim& dim : dims) dim = std::max(dim, kDynamic);
    summaries.push_back({entry.name, entry.type.dtype, shape_of(dims)});
  }
  return summaries;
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
