#include "executor/src/pinned/pinned_values.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <utility>

#include "executor/src/pinned/cache_settings.h"
#include "graph/src/lists.h"

namespace stitch::detail {
namespace {

// What a point costs beside its arrays, so that many tiny ones are bounded too.
constexpr std::size_t kBytesPerEntry = 256;

Key current_key(const Node& root) {
  const CacheSettings& settings = settings_of(root);
  const UserCode user_code;
  return settings.key ? settings.key() : Key();
}

const Subgraph& body_for(const PinQuery& query, const std::vector<const Node*>& values) {
  const auto found = query.bodies.find(values);
  if (found != query.bodies.end()) return found->second;
  Subgraph body{.graph = query.root.graph()};
  for (const Node* leaf : query.leaves) body.parameters.push_back(value_of(*leaf));
  for (const Node* value : values) body.results.push_back(value_of(*value));
  return query.bodies.emplace(values, std::move(body)).first->second;
}

bool has_same_bits(const Array& a, const Array& b) {
  return a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.byte_count()) == 0;
}

[[noreturn]] void throw_stale(const Node& root, const Node& value, const Array& pinned,
                              const Array& fresh) {
  const std::string& name = root.attributes->text;
  const std::string change = pinned.size() == 1 && fresh.size() == 1
                                 ? fmt::format(": {} is now {}", pinned.item(), fresh.item())
                                 : "";
  throw RunError(fmt::format(
      "{} cached value {}{} is stale{}; put all that it depends on into its key, or invalidate it",
      &value == root.inputs[0] ? "the" : "a derivative of the",
      name.empty() ? "" : "'" + name + "' in ", describe(root), change));
}

}  // namespace

PinnedValues::PinnedValues(RunContext& context)
    : context_(context), points_(context.options.pinned_bytes) {}

std::vector<Array> PinnedValues::look_up(const PinQuery& query,
                                         std::span<const Array* const> leaves, Runtime& runtime) {
  const Node* root = &node_of(query.root);
  const Frame outer = frame_;
  const bool is_first_use = outer.point == nullptr || !outer.point->inner.contains(root);
  const bool follows_key = outer.is_current && is_first_use;

  bool is_new = false;
  const std::shared_ptr<Point> point = choose_point(query, is_new);
  const bool is_miss = complete({point.get(), is_new && follows_key}, query, leaves, runtime);
  ++(is_miss ? context_.statistics.pinned_misses : context_.statistics.pinned_hits);
  if (outer.point != nullptr) outer.point->inner[root] = point;
  if (follows_key && is_miss) points_.insert(root, point, byte_count(*point));
  if (follows_key && !is_new && context_.options.check_cached) {
    check(*point, query, leaves, runtime);
  }

  return transformed(query.values, [&](const Node* value) { return point->values.at(value); });
}

void PinnedValues::invalidate(const std::function<bool(const Node& root)>& is_chosen) {
  points_.erase_if([&](const Node* root, const auto& /*point*/) { return is_chosen(*root); });
}

std::shared_ptr<PinnedValues::Point> PinnedValues::choose_point(const PinQuery& query,
                                                                bool& is_new) {
  const Node& root = node_of(query.root);
  if (frame_.point != nullptr && frame_.point->inner.contains(&root)) {
    return frame_.point->inner.at(&root);
  }
  Key key;
  if (frame_.is_current) {
    key = current_key(root);
    const std::shared_ptr<Point>* kept = points_.find(&root);
    if (kept != nullptr && (*kept)->key == key) return *kept;
  }
  is_new = true;
  return std::make_shared<Point>(Point{.root = query.root, .key = std::move(key)});
}

bool PinnedValues::complete(Frame frame, const PinQuery& query,
                            std::span<const Array* const> leaves, Runtime& runtime) {
  Point& point = *frame.point;
  std::vector<const Node*> missing;
  for (const Node* value : query.values) {
    if (!point.values.contains(value)) missing.push_back(value);
  }
  if (missing.empty()) return false;

  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (!point.leaves.contains(query.leaves[i]))
      point.leaves[query.leaves[i]] = context_.owned(*leaves[i]);
  }
  if (context_.options.check_cached) {
    // Alone, a value has the same bits whichever plan asks for it, so the check can be exact.
    for (const Node* value : missing) compute(frame, query, {value}, runtime);
  } else {
    compute(frame, query, missing, runtime);
  }
  return true;
}

void PinnedValues::compute(Frame frame, const PinQuery& query,
                           const std::vector<const Node*>& values, Runtime& runtime) {
  const std::vector<Array> arguments =
      transformed(query.leaves, [&](const Node* leaf) { return frame.point->leaves.at(leaf); });

  const Frame outer = std::exchange(frame_, frame);
  std::span<const Array> results;
  try {
    results = runtime.call(body_for(query, values), arguments);
    context_.finish_queued_work();
  } catch (...) {
    frame_ = outer;
    throw;
  }
  frame_ = outer;
  for (std::size_t i = 0; i < values.size(); ++i) frame.point->values[values[i]] = results[i];
}

void PinnedValues::check(const Point& point, const PinQuery& query,
                         std::span<const Array* const> leaves, Runtime& runtime) {
  Point fresh;
  complete({&fresh, true}, query, leaves, runtime);
  for (const Node* value : query.values) {
    const Array pinned = context_.on_host(point.values.at(value));
    const Array now = context_.on_host(fresh.values.at(value));
    if (!has_same_bits(pinned, now)) throw_stale(node_of(query.root), *value, pinned, now);
  }
}

std::size_t PinnedValues::byte_count(const Point& point) {
  std::size_t bytes = kBytesPerEntry;
  for (const Arrays* arrays : {&point.leaves, &point.values}) {
    for (const auto& entry : *arrays) bytes += kBytesPerEntry + entry.second.byte_count();
  }
  return bytes;
}

}  // namespace stitch::detail
