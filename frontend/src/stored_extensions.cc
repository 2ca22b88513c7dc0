#include "frontend/src/stored_extensions.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>

#include "control/src/user_rules/user_op.h"
#include "executor/src/pinned/cache_settings.h"
#include "ops/src/ranks/all_reduce.h"

namespace stitch::detail {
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

}  // namespace

StoredExtension ExtensionDescriber::operator()(const Node& node) {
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
  const Node& first = *user_ops_.try_emplace(node.attributes->text, &node).first->second;
  if (first.attributes->extension != node.attributes->extension) {
    throw GraphError(fmt::format(
        "save_graph: {} and {} use two UserOps named '{}'; make the op once, or rename one",
        describe(first), describe(node), node.attributes->text));
  }
  return {.has_callback = true};
}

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

}  // namespace stitch::detail
