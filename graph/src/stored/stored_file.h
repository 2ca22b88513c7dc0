#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "graph/src/primitive.h"

// Graphs in files, for any ops. What extensions and variables' values are, the caller knows.

namespace stitch::detail {

inline constexpr int kFormatVersion = 1;

struct StoredExtension {
  /// Whether the user supplies code on loading, under the name in the node's `text`.
  bool has_callback = false;
  std::vector<std::string> tags;
};

struct GraphToSave {
  /// These and the outputs are saved with all that they need. All belong to one graph.
  std::vector<const Node*> roots;
  std::vector<const Node*> outputs;
  std::vector<std::string> output_names;
  std::function<Array(const Node& variable)> value_of_variable;
  std::function<StoredExtension(const Node& node)> describe_extension;
};

void write_graph_file(const std::filesystem::path& path, const GraphToSave& graph);

/// What a file holds, as far as it is known without making a node.
struct FileOutline {
  struct Entry {
    std::string name;
    Type type;
    Array value;  ///< Of a variable.
  };
  struct Callback {
    std::string op;
    std::string name;
    auto operator<=>(const Callback&) const = default;
  };

  int version = 0;
  std::vector<Entry> placeholders;
  std::vector<Entry> variables;
  std::vector<Entry> outputs;
  std::map<std::string, std::size_t> op_counts;
  /// Sorted, and each once.
  std::vector<Callback> callbacks;
};

struct FileContent;

/// A file that has been read and found whole. All members throw FileError.
class StoredFile {
 public:
  using MakeExtension = std::function<std::shared_ptr<const Extension>(
      const Primitive& op, const std::string& name, const StoredExtension& stored)>;

  explicit StoredFile(const std::filesystem::path& path);

  /// Never throws.
  static bool has_magic(const std::filesystem::path& path);

  [[nodiscard]] FileOutline outline() const;
  /// Makes each node through its shape rule. The results are the outputs, and bear their names.
  [[nodiscard]] Subgraph rebuild(const MakeExtension& make_extension) const;

 private:
  std::shared_ptr<const FileContent> content_;
};

}  // namespace stitch::detail
