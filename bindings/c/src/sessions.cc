#include <fmt/core.h>

#include "bindings/c/src/arrays.h"
#include "bindings/c/src/boundary.h"
#include "bindings/c/src/handles.h"

using namespace stitch;
using namespace stitch::c;

struct stitch_callable {
  Callable callable;
  std::vector<Value> fetches;
  // Filled anew by each call.
  std::vector<Array> inputs;
  std::vector<std::span<std::byte>> destinations;
};

namespace {

template <class Body>
stitch_status with_node(const char* call, stitch_session* session, stitch_value node, Body body) {
  return guarded(call, [&] {
    const Value value = required(session, "the session").table->at(node);
    body(session->session, value);
  });
}

}  // namespace

stitch_status stitch_session_create(const stitch_graph* graph,
                                    const stitch_session_options* options,
                                    stitch_session** session) {
  return making(__func__, session, [&] {
    const std::shared_ptr<ValueTable>& table = required(graph, "the graph").table;
    return new stitch_session{table, Session(table->graph, session_options_from(options))};
  });
}

void stitch_session_free(stitch_session* session) { delete session; }

stitch_status stitch_session_set(stitch_session* session, stitch_value variable,
                                 const stitch_array* array) {
  return with_node(__func__, session, variable, [&](Session& self, const Value& node) {
    self.set(Variable(node), view_of(required(array, "the array")));
  });
}

stitch_status stitch_session_get(const stitch_session* session, stitch_value variable,
                                 stitch_buffer* buffer) {
  return guarded(__func__, [&] {
    const Variable node(required(session, "the session").table->at(variable));
    const Array value = session->session.get(node);
    copy_results({&value, 1}, listed(buffer, 1, "the buffer"));
  });
}

stitch_status stitch_session_bind(stitch_session* session, stitch_value placeholder,
                                  const stitch_array* array) {
  return with_node(__func__, session, placeholder, [&](Session& self, const Value& node) {
    self.bind(node, view_of(required(array, "the array")));
  });
}

stitch_status stitch_session_touch(stitch_session* session, stitch_value placeholder) {
  return with_node(__func__, session, placeholder,
                   [](Session& self, const Value& node) { self.touch(node); });
}

stitch_status stitch_session_run(stitch_session* session, const stitch_value* fetches,
                                 stitch_buffer* results, size_t fetch_count,
                                 const stitch_feed* feeds, size_t feed_count) {
  return guarded(__func__, [&] {
    const ValueTable& table = *required(session, "the session").table;
    std::vector<Feed> fed;
    for (const stitch_feed& feed : listed(feeds, feed_count, "the list of feeds")) {
      fed.emplace_back(table.at(feed.node), view_of(feed.array)).is_reuse = feed.is_reuse != 0;
    }
    const std::vector<Value> nodes = table.at(fetches, fetch_count, "the list of fetches");
    const std::span buffers = listed(results, fetch_count, "the list of results");
    std::ranges::for_each(buffers, require_host_memory);
    prepare(buffers, nodes);  // Before the run, so that a refused call makes no assignment.
    copy_results(session->session.run(nodes, fed), buffers);
  });
}

stitch_status stitch_session_cancel(stitch_session* session) {
  return guarded(__func__, [&] { required(session, "the session").session.cancel(); });
}

stitch_status stitch_session_invalidate(stitch_session* session, stitch_value pinned) {
  return with_node(__func__, session, pinned,
                   [](Session& self, const Value& node) { self.invalidate(node); });
}

stitch_status stitch_session_invalidate_tag(stitch_session* session, const char* tag) {
  return guarded(__func__, [&] {
    Session& self = required(session, "the session").session;
    if (tag == nullptr) return self.invalidate();
    self.invalidate(std::string_view(tag));
  });
}

stitch_status stitch_session_compile(stitch_session* session, const stitch_value* fetches,
                                     size_t fetch_count, const stitch_value* inputs,
                                     size_t input_count, stitch_callable** callable) {
  return making(__func__, callable, [&] {
    const ValueTable& table = *required(session, "the session").table;
    const std::vector<Value> nodes = table.at(fetches, fetch_count, "the list of fetches");
    return new stitch_callable{
        session->session.compile(nodes, table.at(inputs, input_count, "the list of inputs")), nodes,
        std::vector<Array>(input_count), std::vector<std::span<std::byte>>(fetch_count)};
  });
}

stitch_status stitch_callable_run(stitch_callable* callable, const stitch_array* inputs,
                                  size_t input_count, stitch_buffer* results, size_t result_count) {
  return guarded(__func__, [&] {
    stitch_callable& self = required(callable, "the callable");
    if (input_count != self.inputs.size() || result_count != self.fetches.size()) {
      throw ArgumentError(
          fmt::format("got {} inputs and {} buffers, but the callable was compiled for {} and {}",
                      input_count, result_count, self.inputs.size(), self.fetches.size()));
    }
    std::ranges::transform(listed(inputs, input_count, "the list of inputs"), self.inputs.begin(),
                           view_of);
    const std::span buffers = listed(results, result_count, "the list of results");
    prepare(buffers, self.fetches);

    bool are_sizes_known = true;
    bool is_any_on_device = false;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      const std::int64_t count = self.fetches[i].shape().element_count();
      are_sizes_known &= count != kDynamic;
      is_any_on_device |= is_device_memory(buffers[i].device);
      self.destinations[i] = {
          static_cast<std::byte*>(buffers[i].data),
          (count == kDynamic ? buffers[i].capacity : count) * size_of(self.fetches[i].dtype())};
    }
    if (are_sizes_known || is_any_on_device) {
      return self.callable.run_into(self.inputs, self.destinations);
    }
    copy_results(self.callable(self.inputs), buffers);
  });
}

void stitch_callable_free(stitch_callable* callable) { delete callable; }
