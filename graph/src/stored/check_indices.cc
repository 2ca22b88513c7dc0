#include <stitch/graph/error.h>

#include <algorithm>
#include <utility>

#include "graph/src/stored/envelope.h"

namespace stitch::detail {
namespace {

class IndexChecker {
 public:
  explicit IndexChecker(const FileContent& content) : content_(content), file_(*content.message) {}

  void run() {
    for (int i = 0; i < file_.types_size(); ++i) check_type(i);
    require_below(file_.arrays(), file_.types_size());
    for (const stored::Attributes& attributes : file_.attributes()) {
      require_below(attributes.type(), file_.types_size());
      if (attributes.has_array()) require_below(attributes.array(), file_.arrays_size());
    }
    for (const stored::Graph& graph : file_.graphs()) check_graph(graph);
    require(!file_.graphs().empty(), "it holds no graph");
    require(file_.graphs().rbegin()->results_size() == file_.output_names_size(),
            "outputs and their names do not match");
  }

 private:
  void check_type(int index) const {
    const stored::Type& type = file_.types(index);
    require(stored::Type::Element_IsValid(type.element()), "an element type is unknown");
    require_below(type.parts(), index);
    for (const std::uint32_t part : type.parts()) {
      require(!file_.types(part).is_tuple(), "a tuple holds a tuple");
    }
    try {
      plain_type(type);
    } catch (const ShapeError& error) {
      throw_damaged(content_, error.what());
    }
  }

  void check_graph(const stored::Graph& graph) {
    int depth = 0;
    for (int i = 0; i < graph.nodes_size(); ++i) {
      const stored::Node& node = graph.nodes(i);
      require_below(node.op(), file_.ops_size());
      require_below(node.inputs(), i);
      require_below(node.type(), file_.types_size());
      if (node.has_scope()) require_below(node.scope(), file_.scopes_size());
      if (!node.has_attributes()) continue;
      require_below(node.attributes(), file_.attributes_size());
      for (const std::uint32_t body : file_.attributes(node.attributes()).bodies()) {
        require_below(body, static_cast<int>(depths_.size()));
        depth = std::max(depth, depths_[body] + 1);
      }
    }
    require(depth <= kMaxBodyDepth, "its bodies are nested too deeply");
    require_below(graph.parameters(), graph.nodes_size());
    require_below(graph.results(), graph.nodes_size());
    depths_.push_back(depth);
  }

  void require(bool condition, std::string_view problem) const {
    if (!condition) throw_damaged(content_, problem);
  }
  void require_below(std::uint32_t index, int count) const {
    require(std::cmp_less(index, count), "it refers to a part that it does not hold");
  }
  void require_below(const google::protobuf::RepeatedField<std::uint32_t>& indices,
                     int count) const {
    for (const std::uint32_t index : indices) require_below(index, count);
  }

  const FileContent& content_;
  const stored::File& file_;
  std::vector<int> depths_;  // Per graph so far.
};

}  // namespace

void check_indices(const FileContent& content) { IndexChecker(content).run(); }

}  // namespace stitch::detail
