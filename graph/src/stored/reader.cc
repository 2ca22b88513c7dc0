#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <set>
#include <unordered_map>

#include "graph/src/apply.h"
#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "graph/src/stored/envelope.h"
#include "graph/src/stored/stored_file.h"

namespace stitch::detail {
namespace {

std::vector<const Primitive*> find_ops(const FileContent& content) {
  std::vector<const Primitive*> ops;
  for (const std::string& name : content.message->ops()) {
    ops.push_back(Primitive::find(name));
    if (ops.back() != nullptr) continue;
    throw FileError(fmt::format("'{}' uses the op '{}', which this stitch lacks; use a newer one",
                                content.path.string(), name));
  }
  return ops;
}

// Bodies and settings are made at their first use, when the symbols in their types are known.
class Builder {
 public:
  Builder(const FileContent& content, std::vector<const Primitive*> ops,
          const StoredFile::MakeExtension& make_extension)
      : content_(content),
        file_(*content.message),
        ops_(std::move(ops)),
        make_extension_(make_extension),
        attributes_(file_.attributes_size()),
        bodies_(file_.graphs_size()) {}

  Subgraph build(const stored::Graph& stored) {
    Subgraph built;
    NodeStore& store = ValueAccess::store(built.graph);
    std::vector<const Node*> nodes;
    nodes.reserve(stored.nodes_size());
    for (const stored::Node& node : stored.nodes()) nodes.push_back(&add(store, node, nodes));

    std::set<std::uint32_t> seen;
    for (const std::uint32_t index : stored.parameters()) {
      if (!nodes[index]->is(kParameter) || !seen.insert(index).second) {
        throw GraphError("a body has a wrong parameter");
      }
      built.parameters.push_back(value_of(*nodes[index]));
    }
    for (const std::uint32_t index : stored.results()) {
      built.results.push_back(value_of(require_array(nodes[index])));
    }
    return built;
  }

 private:
  const Node& add(NodeStore& store, const stored::Node& stored,
                  std::span<const Node* const> earlier) {
    const Primitive& op = *ops_[stored.op()];
    std::vector<const Node*> inputs;
    for (const std::uint32_t input : stored.inputs()) {
      inputs.push_back(&op == &kElement ? earlier[input] : &require_array(earlier[input]));
    }
    const AttributesPtr attributes =
        stored.has_attributes() ? attributes_for(op, stored.attributes()) : nullptr;

    const Origin origin{stored.has_scope() ? &file_.scopes(stored.scope()) : nullptr,
                        stored.is_internal(), stored.is_enclosed()};
    const Node& node = append_from(origin, store, op, inputs, attributes);
    for (const std::string& name : stored.names()) store.add_name(require_array(&node), name);
    learn_symbols(file_.types(stored.type()), *node.type);
    return node;
  }

  static const Node& require_array(const Node* node) {
    if (node->type->is_tuple) throw GraphError("a tuple stands in the place of an array");
    return *node;
  }

  AttributesPtr attributes_for(const Primitive& op, std::uint32_t index) {
    // An extension suits one op.
    auto& [known_op, known] = attributes_[index];
    if (known_op == &op) return known;

    const stored::Attributes& stored = file_.attributes(index);
    Attributes attributes{.ints = {stored.ints().begin(), stored.ints().end()},
                          .text = stored.text(),
                          .type = type_of(file_.types(stored.type()))};
    if (stored.has_array()) attributes.array = content_.arrays[stored.array()];
    for (const std::uint32_t body : stored.bodies()) {
      if (bodies_[body] == nullptr) {
        bodies_[body] = std::make_shared<const Subgraph>(build(file_.graphs(body)));
      }
      attributes.bodies.push_back(bodies_[body]);
    }
    if (stored.has_extension()) {
      const auto& tags = stored.extension().tags();
      attributes.extension = make_extension_(
          op, stored.text(), {stored.extension().has_callback(), {tags.begin(), tags.end()}});
    }
    known_op = &op;
    return known = with(std::move(attributes));
  }

  Type type_of(const stored::Type& stored) {
    Type type = plain_type(stored);
    type.shape = replace_symbols(type.shape, [&](Dim dim) {
      return dim == kDynamic ? dim : symbols_.try_emplace(dim, new_symbol()).first->second;
    });
    for (const std::uint32_t part : stored.parts()) {
      type.elements.push_back(type_of(file_.types(part)));
    }
    return type;
  }

  // A shape rule makes its own symbols, and a later placeholder or body may share them.
  void learn_symbols(const stored::Type& stored, const Type& inferred) {
    const std::span<const Dim> dims = dims_of(inferred.shape);
    for (int axis = 0; axis < std::min(stored.sizes_size(), inferred.shape.rank()); ++axis) {
      if (stored.sizes(axis) < kDynamic && is_symbol(dims[axis])) {
        symbols_.try_emplace(stored.sizes(axis), dims[axis]);
      }
    }
  }

  const FileContent& content_;
  const stored::File& file_;
  std::vector<const Primitive*> ops_;
  const StoredFile::MakeExtension& make_extension_;
  std::vector<std::pair<const Primitive*, AttributesPtr>> attributes_;
  std::vector<std::shared_ptr<const Subgraph>> bodies_;
  std::unordered_map<Dim, Dim> symbols_;
};

[[noreturn]] void throw_no_memory(const std::filesystem::path& path) {
  throw FileError(fmt::format("cannot read '{}': there is not enough memory", path.string()));
}

FileOutline::Entry entry_for(const FileContent& content, const stored::Node& node) {
  const stored::File& file = *content.message;
  FileOutline::Entry entry{node.names().empty() ? "" : node.names(0),
                           plain_type(file.types(node.type()))};
  if (node.has_attributes() && file.attributes(node.attributes()).has_array()) {
    entry.value = content.arrays[file.attributes(node.attributes()).array()];
  }
  return entry;
}

}  // namespace

StoredFile::StoredFile(const std::filesystem::path& path) {
  try {
    const auto content = std::make_shared<FileContent>();
    content->path = path;
    read_envelope(*content);
    content_ = content;
  } catch (const std::bad_alloc&) {
    throw_no_memory(path);
  } catch (const RunError&) {  // From making an array.
    throw_no_memory(path);
  }
}

FileOutline StoredFile::outline() const {
  const stored::File& file = *content_->message;
  FileOutline outline{.version = content_->version};
  std::set<FileOutline::Callback> callbacks;
  for (const stored::Graph& graph : file.graphs()) {
    for (const stored::Node& node : graph.nodes()) {
      ++outline.op_counts[file.ops(node.op())];
      if (!node.has_attributes()) continue;
      const stored::Attributes& attributes = file.attributes(node.attributes());
      if (attributes.extension().has_callback()) {
        callbacks.insert({file.ops(node.op()), attributes.text()});
      }
    }
  }
  outline.callbacks.assign(callbacks.begin(), callbacks.end());

  const stored::Graph& graph = *file.graphs().rbegin();
  for (const stored::Node& node : graph.nodes()) {
    const std::string& op = file.ops(node.op());
    if (op == kPlaceholder.name) outline.placeholders.push_back(entry_for(*content_, node));
    if (op == kVariable.name) outline.variables.push_back(entry_for(*content_, node));
  }
  for (int i = 0; i < graph.results_size(); ++i) {
    const stored::Node& node = graph.nodes(graph.results(i));
    outline.outputs.push_back({file.output_names(i), plain_type(file.types(node.type()))});
  }
  return outline;
}

Subgraph StoredFile::rebuild(const MakeExtension& make_extension) const {
  const stored::File& file = *content_->message;
  std::vector<const Primitive*> ops = find_ops(*content_);
  try {
    Subgraph built =
        Builder(*content_, std::move(ops), make_extension).build(*file.graphs().rbegin());
    for (int i = 0; i < file.output_names_size(); ++i) built.results[i].named(file.output_names(i));
    return built;
  } catch (const std::bad_alloc&) {
    throw_no_memory(content_->path);
  } catch (const Error& error) {
    throw FileError(fmt::format("'{}' is damaged, or does not fit the callbacks given: {}",
                                content_->path.string(), error.what()));
  }
}

}  // namespace stitch::detail
