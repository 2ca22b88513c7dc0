#pragma once

#include <stitch/c.h>
#include <stitch/executor/session.h>

#include <map>
#include <mutex>

namespace stitch::c {

/// Keeps this library's own lines out of the nodes that it makes.
inline constexpr std::source_location kNowhere;

/// A graph with the nodes that C callers hold. A stitch_value is the table's serial number and a
/// position in it, so one of another graph is told apart without following any pointer.
class ValueTable {
 public:
  explicit ValueTable(const Graph& source);

  stitch_value add(Value value);
  /// Takes no more room when it is asked again.
  stitch_value find(const std::string& name);
  [[nodiscard]] Value at(stitch_value value) const;
  [[nodiscard]] std::vector<Value> at(const stitch_value* values, std::size_t count,
                                      const char* name) const;

  Graph graph;

 private:
  std::uint32_t serial_;
  mutable std::recursive_mutex mutex_;
  std::vector<Value> values_;
  std::map<std::string, stitch_value> found_;
};

SessionOptions session_options_from(const stitch_session_options* options);

}  // namespace stitch::c

struct stitch_graph {
  std::shared_ptr<stitch::c::ValueTable> table;
};

struct stitch_session {
  std::shared_ptr<stitch::c::ValueTable> table;
  stitch::Session session;
};

namespace stitch::c {

/// As `making`, for a list of values.
template <class Make>
stitch_status making_values(const char* call, stitch_graph* graph, stitch_value* results,
                            std::size_t count, Make make) {
  return guarded(call, [&] {
    const std::span places = listed(results, count, "the place for the results");
    try {
      ValueTable& table = *required(graph, "the graph").table;
      const std::vector<Value> made = make(table);
      for (std::size_t i = 0; i < count; ++i) places[i] = table.add(made[i]);
    } catch (...) {
      std::ranges::fill(places, 0);  // No sooner, as they may also be the operands.
      throw;
    }
  });
}

}  // namespace stitch::c
