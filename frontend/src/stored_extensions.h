#pragma once

#include <stitch/frontend/stored_graph.h>

#include "graph/src/stored/stored_file.h"

// How the user's code in a graph leaves for a file, and comes back.

namespace stitch::detail {

/// Sees the extensions of one file. Throws GraphError for one that could not be made again.
class ExtensionDescriber {
 public:
  StoredExtension operator()(const Node& node);

 private:
  std::map<std::string, const Node*> user_ops_;
};

inline bool is_key_callback(const FileOutline::Callback& callback) { return callback.op == "pin"; }

/// Throws GraphError, with all their names, if some are missing.
void require_callbacks(const std::filesystem::path& path, const FileOutline& outline,
                       const Callbacks& callbacks);
/// After `require_callbacks`.
std::shared_ptr<const Extension> make_extension(const Primitive& op, const std::string& name,
                                                const StoredExtension& stored,
                                                const Callbacks& callbacks);

}  // namespace stitch::detail
