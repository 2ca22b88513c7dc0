#include <fmt/format.h>
#include <stitch/graph/dot.h>

#include <algorithm>
#include <map>

#include "graph/src/apply.h"
#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "support/host/float_mode.h"
#include "support/text/text.h"

namespace stitch {

using namespace detail;

namespace {

constexpr std::size_t kMaxTextBytes = 120;

// Inside quotes, Graphviz still reads backslash sequences and HTML entities.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : support::as_utf8(text.substr(0, 2 * kMaxTextBytes))) {
    if (result.size() >= kMaxTextBytes && !support::continues_character(c)) return result + "...";
    if (support::is_ascii(c) && (c < ' ' || c == 0x7F)) {
      result += fmt::format("\\\\x{:02x}", static_cast<int>(c));
    } else if (c == '&') {
      result += "&amp;";
    } else {
      if (c == '"' || c == '\\') result += '\\';
      result += c;
    }
  }
  return result;
}

// Such constants are shared all over a graph, and their edges would tangle it.
bool is_plain_number(const Node& node) {
  return node.is(kConstant) && node.shape().is_scalar() && node.store->names_of(node).empty();
}

std::string number_of(const Node& constant) {
  return fmt::format("{}", constant.attributes->array.item());
}

// For example "multiply(0.5, _)".
std::string operation_of(const Node& node) {
  if (node.is(kConstant) && node.shape().is_scalar()) return number_of(node);
  std::string text(node.op->name);
  if (node.is(kElement)) return fmt::format("{} {}", text, node.ints()[0]);
  if (node.attributes != nullptr && !node.attributes->text.empty()) {
    text += " " + node.attributes->text;
  }
  std::vector<std::string> operands;
  for (const Node* input : node.inputs) {
    operands.push_back(is_plain_number(*input) ? number_of(*input) : "_");
  }
  if (std::ranges::all_of(operands, [](const auto& operand) { return operand == "_"; }))
    return text;
  return fmt::format("{}({})", text, fmt::join(operands, ", "));
}

std::string label_of(const Node& node) {
  std::string label;
  for (std::string_view name : node.store->names_of(node)) {
    if (node.scope != nullptr && name.starts_with(*node.scope)) {
      name.remove_prefix(node.scope->size());
    }
    label += escaped(name) + "\\n";
  }
  return label + escaped(operation_of(node)) + "\\n" + escaped(describe(*node.type));
}

std::string_view colour_of(const Node& node) {
  if (node.is(kVariable)) return "#ffe9b3";
  if (node.is(kPlaceholder) || node.is(kParameter)) return "#cfe5ff";
  return node.is_internal ? "#eeeeee" : "#ffffff";
}

std::vector<std::string_view> path_of(std::string_view scope) {
  std::vector<std::string_view> path;
  while (!scope.empty()) {
    path.push_back(scope.substr(0, scope.find('/')));
    scope.remove_prefix(std::min(scope.size(), path.back().size() + 1));
  }
  return path;
}

class DotWriter {
 public:
  std::string run(const std::vector<const Node*>& roots, const std::vector<const Node*>& outputs) {
    text_ = "digraph stitch {\nnode [shape=box, style=\"rounded,filled\"];\n";
    write_graph(roots, outputs);
    return text_ + edges_ + "}\n";
  }

 private:
  // Returns the number that tells this graph's nodes from those of others.
  int write_graph(const std::vector<const Node*>& roots, const std::vector<const Node*>& outputs) {
    const int graph = next_number_++;
    NodeMap<bool> is_output;
    for (const Node* output : outputs) is_output[*output] = true;
    std::map<std::string_view, std::vector<const Node*>> scopes;
    for (const Node* node : ancestors(roots)) {
      if (is_plain_number(*node) && !is_output.get(*node)) continue;
      scopes[node->scope != nullptr ? std::string_view(*node->scope) : ""].push_back(node);
    }
    std::vector<std::string_view> open;
    for (const auto& [scope, nodes] : scopes) {
      enter(open, path_of(scope));
      for (const Node* node : nodes) write_node(graph, *node, is_output.get(*node));
    }
    enter(open, {});
    return graph;
  }

  void enter(std::vector<std::string_view>& open, const std::vector<std::string_view>& path) {
    const std::size_t shared = std::ranges::mismatch(open, path).in1 - open.begin();
    for (std::size_t i = shared; i < open.size(); ++i) text_ += "}\n";
    for (std::size_t i = shared; i < path.size(); ++i) open_box(path[i], "solid");
    open = path;
  }

  void open_box(std::string_view label, std::string_view style) {
    text_ += fmt::format("subgraph cluster_{} {{\nlabel=\"{}\"; style={};\n", next_number_++,
                         escaped(label), style);
  }

  void write_node(int graph, const Node& node, bool is_output) {
    text_ += fmt::format("n{}_{} [label=\"{}\", fillcolor=\"{}\"{}];\n", graph, node.id,
                         label_of(node), colour_of(node), is_output ? ", penwidth=3" : "");
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_plain_number(node.input(i))) continue;
      edges_ += fmt::format("n{0}_{1} -> n{0}_{2}{3};\n", graph, node.input(i).id, node.id,
                            node.inputs.size() > 1 ? fmt::format(" [label=\" {}\"]", i) : "");
    }
    if (node.attributes == nullptr) return;
    for (std::size_t i = 0; i < node.attributes->bodies.size(); ++i) write_body(graph, node, i);
  }

  void write_body(int graph, const Node& node, std::size_t index) {
    const Subgraph& body = *node.attributes->bodies[index];
    const std::vector<const Node*> results = nodes_of(body.results);
    if (!bodies_.contains(&body)) {
      open_box(fmt::format("{}: body {}", node.op->name, index), "dashed");
      bodies_.emplace(&body, write_graph(results, results));
      text_ += "}\n";
    }
    const int inner = bodies_.at(&body);
    for (const Node* result : results) {
      edges_ +=
          fmt::format("n{}_{} -> n{}_{} [style=dashed];\n", inner, result->id, graph, node.id);
    }
  }

  std::string text_;
  // They come last, since an edge inside a box would draw its nodes into that box.
  std::string edges_;
  // A body that several nodes share is drawn once.
  std::map<const Subgraph*, int> bodies_;
  int next_number_ = 0;
};

}  // namespace

std::string to_dot(const ValueList& outputs) {
  const CallSite site(outputs);
  const std::vector<const Node*> nodes = nodes_of(outputs.values());
  for (const Node* node : nodes) require_same_graph("to_dot", *nodes[0], *node);
  return DotWriter().run(nodes, nodes);
}

std::string to_dot(const Graph& graph) {
  const support::StandardFloatMode float_mode;
  return DotWriter().run(all_nodes(graph), {});
}

}  // namespace stitch
