#pragma once

#include <stitch/cache/key.h>
#include <stitch/control/user_op.h>
#include <stitch/executor/session.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

// Graphs and the values of their variables, in files that any later version of stitch reads.
//
// A file is replaced in one step, so a crash leaves the old one or the new one. These throw
// FileError if a file cannot be written or read, or is cut off, damaged, of another kind or of a
// newer format.

namespace stitch {

struct NamedValue {
  std::string name;
  Value value;
};

/// Saves `outputs`, the graph's variables and named nodes, and all that they need. To save less,
/// `prune` first. Variables are saved with their initial values.
///
/// Throws GraphError if one name stands for two outputs, an output and another node, or two
/// UserOps, or if a value pinned with `cached` has a key callback but no name.
STITCH_API void save_graph(const std::filesystem::path& path, const Graph& graph,
                           const std::vector<NamedValue>& outputs = {});
/// As above, but the variables' values in `session` become their initial values in the file.
STITCH_API void save_graph(const std::filesystem::path& path, const Session& session,
                           const std::vector<NamedValue>& outputs = {});

/// The user's code that a file refers to by name.
struct Callbacks {
  std::vector<UserOp> ops;
  /// By the name in the options of `cached`.
  std::map<std::string, std::function<Key()>> keys;
};

/// A graph like any other: it can be fed by name, extended and differentiated.
struct LoadedGraph {
  Graph graph;
  /// The placeholders, in the order of their making.
  std::vector<NamedValue> inputs;
  /// In the order of saving. `graph.find` knows these names too.
  std::vector<NamedValue> outputs;
};

/// Throws GraphError, naming them, if callbacks that the file needs are missing.
[[nodiscard]] STITCH_API LoadedGraph load_graph(const std::filesystem::path& path,
                                                const Callbacks& callbacks = {});

/// Saves the values of the session's variables alone.
STITCH_API void save_variables(const std::filesystem::path& path, const Session& session);
/// Sets each variable of the session to the value of that name in a file of `save_variables` or
/// `save_graph`. Variables that share a name are matched in order.
///
/// If one is missing from the file (FileError) or does not fit (ShapeError, TypeError), none is
/// set.
STITCH_API void restore_variables(const std::filesystem::path& path, Session& session);

/// What a file holds.
struct GraphFileSummary {
  struct Entry {
    std::string name;
    DType dtype = DType::kFloat64;
    Shape shape;
  };

  int format_version = 0;
  std::vector<Entry> inputs;
  std::vector<Entry> variables;
  std::vector<Entry> outputs;
  /// The number of nodes of each op, with those in the bodies of loops and branches.
  std::map<std::string, std::size_t> op_counts;
  /// The names that `load_graph` needs in its Callbacks.
  std::vector<std::string> user_ops;
  std::vector<std::string> key_callbacks;
};

/// Needs no callbacks.
[[nodiscard]] STITCH_API GraphFileSummary inspect_graph(const std::filesystem::path& path);
/// Whether the file can be read and starts as a stored graph does. It may still be damaged.
[[nodiscard]] STITCH_API bool is_graph_file(const std::filesystem::path& path);

}  // namespace stitch
