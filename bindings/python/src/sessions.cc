#include <stitch/executor/code_cache.h>
#include <stitch/executor/session.h>
#include <stitch/frontend/stored_graph.h>

#include <algorithm>
#include <mutex>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

/// A session that Python's threads take turns at.
struct SharedSession {
  SharedSession(const Graph& graph, const SessionOptions& options) : session(graph, options) {}

  // Recursive, so that a callback which enters the session gets the library's error, not a hang.
  std::recursive_mutex mutex;
  /// The arrays that are bound as views.
  std::vector<std::pair<Value, Array>> bound;
  Session session;
};

/// This thread's turn at a session, without the GIL.
class Turn {
 public:
  explicit Turn(SharedSession& shared) : lock_(shared.mutex), session_(shared.session) {}
  Session& operator*() const { return session_; }
  Session* operator->() const { return &session_; }

 private:
  Unlocked unlocked_;
  std::scoped_lock<std::recursive_mutex> lock_;
  Session& session_;
};

/// The Python object that holds it also holds its session.
struct Compiled {
  SharedSession* shared;
  Callable callable;
  std::vector<DType> dtypes;
};

// None if an input must be converted first.
nb::object call_compiled(Compiled& self, const nb::tuple& given) {
  std::vector<Array> arrays;
  arrays.reserve(std::max<std::size_t>(given.size(), 1));
  for (const nb::handle input : given) {
    std::optional<Array> array = view_of(input);
    const std::size_t place = arrays.size();
    if (!array || place >= self.dtypes.size() || array->dtype() != self.dtypes[place]) {
      return nb::none();
    }
    arrays.push_back(std::move(*array));
  }
  {
    const Turn turn(*self.shared);
    const std::span<const Array> results = self.callable(arrays);
    arrays.assign(results.begin(), results.end());
  }
  return nb::cast(arrays);
}

std::vector<Array> run(SharedSession& self, const Values& fetches, const Values& nodes,
                       const std::vector<Array>& arrays, std::size_t first_reuse) {
  std::vector<Feed> feeds;
  feeds.reserve(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    feeds.push_back(i < first_reuse ? Feed(nodes[i], arrays.at(i)) : reuse(nodes[i], arrays.at(i)));
  }
  return Turn(self)->run(fetches, feeds);
}

// Only a view can be touched, so the user's own memory is bound as one.
void bind_array(SharedSession& self, const Value& node, nb::handle object, bool is_users_memory) {
  Array kept = shared_with(object);
  const Array given = is_users_memory ? nb::cast<Array>(object) : kept;
  const Turn turn(self);
  turn->bind(node, given);
  std::erase_if(self.bound, [&](const auto& entry) { return entry.first.is(node); });
  self.bound.emplace_back(node, std::move(kept));
}

void save(const Path& file, nb::handle source,
          const std::vector<std::pair<std::string, Value>>& outputs) {
  std::vector<NamedValue> named;
  named.reserve(outputs.size());
  for (const auto& [name, value] : outputs) named.push_back({name, value});
  if (nb::isinstance<Graph>(source)) return save_graph(file, nb::cast<const Graph&>(source), named);
  save_graph(file, *Turn(nb::cast<SharedSession&>(source)), named);
}

SessionOptions session_options(const nb::dict& given) {
  SessionOptions session;
  Options options(given);
  options.read(session);
  options.finish();
  return session;
}

void bind_session(nb::module_& module) {
  using Self = SharedSession&;
  nb::class_<SharedSession>(module, "Session")
      .def(nb::init<const Graph&, const SessionOptions&>())
      .def("run", run)
      .def("bind", bind_array)
      .def("statistics", [](Self self) { return Turn(self)->statistics(); })
      .def("bound",
           [](Self self) {
             const Turn turn(self);
             return self.bound;
           })
      .def("set", [](Self self, const Value& node,
                     const Array& array) { Turn(self)->set(Variable(node), array); })
      .def("get", [](Self self, const Value& node) { return Turn(self)->get(Variable(node)); })
      .def("touch", [](Self self, const Value& node) { Turn(self)->touch(node); })
      .def("invalidate", [](Self self) { Turn(self)->invalidate(); })
      .def("invalidate", [](Self self, const Value& node) { Turn(self)->invalidate(node); })
      .def("invalidate", [](Self self, std::string_view tag) { Turn(self)->invalidate(tag); })
      .def("cancel", [](Self self) { self.session.cancel(); })
      .def("profile",
           [](Self self) {
             const Profile profile = Turn(self)->profile();
             return std::pair(profile.table(), profile.chrome_trace());
           })
      .def("save_variables", [](Self self, const Path& file) { save_variables(file, *Turn(self)); })
      .def("restore_variables",
           [](Self self, const Path& file) { restore_variables(file, *Turn(self)); })
      .def(
          "compile",
          [](Self self, const Values& fetches, const Values& inputs) {
            Compiled compiled{&self, Turn(self)->compile(fetches, inputs), {}};
            for (const Value& input : inputs) compiled.dtypes.push_back(input.dtype());
            return compiled;
          },
          nb::keep_alive<0, 1>());
}

}  // namespace

void take_turn(nb::handle session, const std::function<void(Session&)>& work) {
  work(*Turn(nb::cast<SharedSession&>(session)));
}

void bind_sessions(nb::module_& module) {
  const nb::class_<SessionOptions> options(module, "SessionOptions");
  module.def("session_options", session_options);
  bind_session(module);
  nb::class_<Compiled>(module, "Callable")
      .def("call", call_compiled)
      .def("plan", [](Compiled& self) {
        const Turn turn(*self.shared);
        return self.callable.plan();
      });
  module.def("save_graph", save);

  module.def("code_cache", [] {
    const auto [folder, max_bytes] = code_cache_options();
    const CodeCacheStatistics counts = code_cache_statistics();
    return nb::make_tuple(nb::bytes(folder.c_str()), max_bytes, counts.compiled, counts.memory_hits,
                          counts.disk_hits, counts.kernels_in_memory);
  });
  module.def("set_code_cache", [](const Path& folder, std::size_t max_bytes) {
    set_code_cache_options({folder, max_bytes});
  });
}

}  // namespace stitch::python
