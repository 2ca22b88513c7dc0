#include <fmt/format.h>
#include <stitch/cache/portable_digest.h>

#include <bit>
#include <cmath>
#include <unordered_map>

#include "cache/src/digest.h"
#include "graph/src/apply.h"
#include "graph/src/primitive.h"
#include "graph/src/traversal.h"

namespace stitch::detail {
namespace {

void add_array(PortableDigest& to, const Array& array) {
  to.add(to_string(array.shape()));
  if (array.dtype() == DType::kFloat64) {
    to.add(array.values<double>());
  } else {
    to.add(std::string_view(static_cast<const char*>(array.data()), array.byte_count()));
  }
}

/// The digest of a node covers its op, its settings and the digests of its operands. So it does not
/// depend on the order in which nodes were made, on their addresses, or on the lines that made
/// them.
class NodeDigests {
 public:
  /// The `arguments` of a body count by their position.
  std::string of(const std::vector<Value>& results, const std::vector<Value>& arguments = {}) {
    NodeMap<std::string> digests;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      digests[node_of(arguments[i])] = fmt::format("argument {}", i);
    }
    const std::vector<const Node*> roots = nodes_of(results);
    for (const Node* node : ancestors(roots)) {
      if (!digests[*node].empty()) continue;
      PortableDigest own = without_operands(*node);
      for (const Node* input : node->inputs) own.add(digests[*input]);
      digests[*node] = own.text();
    }
    PortableDigest all;
    for (const Node* root : roots) all.add(digests[*root]);
    return all.text();
  }

 private:
  PortableDigest without_operands(const Node& node) {
    PortableDigest own;
    own.add(node.op->name);
    own.add(static_cast<std::uint64_t>(node.dtype()));
    own.add(to_string(node.shape()));
    if (node.is(kVariable) || node.is(kPlaceholder)) {
      own.add(name_of(node));
    } else if (const AttributesPtr& settings = node.attributes) {
      own.add(fmt::format("{}", fmt::join(settings->ints, " ")));
      own.add(settings->text);
      add_array(own, settings->array);
      for (const auto& body : settings->bodies) {
        if (!bodies_.contains(body.get()))
          bodies_[body.get()] = of(body->results, body->parameters);
        own.add(bodies_[body.get()]);
      }
    }
    return own;
  }

  std::unordered_map<const Subgraph*, std::string> bodies_;
};

}  // namespace

void PortableDigest::add(std::uint64_t word) {
  bytes_.append(reinterpret_cast<const char*>(&word), sizeof word);
}

void PortableDigest::add(std::string_view text) {
  add(text.size());
  bytes_ += text;
}

void PortableDigest::add(std::span<const double> numbers) {
  constexpr unsigned kDroppedBits = 20;
  constexpr std::uint64_t kHalf = std::uint64_t{1} << (kDroppedBits - 1);
  add(numbers.size());
  for (const double number : numbers) {
    add(std::isnan(number) ? 1 : (std::bit_cast<std::uint64_t>(number) + kHalf) >> kDroppedBits);
  }
}

void PortableDigest::add_graph(const std::vector<Value>& results) {
  add(NodeDigests().of(results));
}

std::string PortableDigest::text() const { return digest(bytes_); }

}  // namespace stitch::detail
