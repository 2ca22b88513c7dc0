#include <nanobind/ndarray.h>
#include <stitch/cache/content_digest.h>
#include <stitch/frontend/function.h>

#include <utility>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

/// The factory and the key of the call that this thread is making. They come with each call, so a
/// Function holds nothing of Python's, which the garbage collector could not see.
class CurrentCall {
 public:
  CurrentCall(nb::handle factory, std::string key)
      : factory_(factory), key_(std::move(key)), outer_(std::exchange(innermost, this)) {}
  CurrentCall(const CurrentCall&) = delete;
  CurrentCall& operator=(const CurrentCall&) = delete;
  ~CurrentCall() { innermost = outer_; }

  static Key key() { return innermost->key_; }
  static Values trace(const Values& arguments) {
    const Locked gil;
    return nb::cast<Values>(innermost->factory_(arguments));
  }

 private:
  static inline thread_local const CurrentCall* innermost = nullptr;

  nb::handle factory_;
  std::string key_;
  const CurrentCall* outer_;
  AtUserLine line_;
  Unlocked unlocked_;
};

Function make_function(std::string name, const std::optional<std::vector<TypeTuple>>& signature,
                       std::size_t capacity, const std::optional<Graph>& graph,
                       const SessionOptions& session) {
  FunctionOptions options{.name = std::move(name),
                          .key = CurrentCall::key,
                          .capacity = capacity,
                          .graph = graph,
                          .session = session};
  if (signature) options.signature = types_from(*signature);
  return Function(CurrentCall::trace, std::move(options));
}

template <class Argument>
std::vector<Argument> call(const Function& function, nb::handle factory, std::string key,
                           const std::vector<Argument>& arguments) {
  const CurrentCall current(factory, std::move(key));
  return function(arguments);
}

ConcreteFunction concrete(const Function& function, nb::handle factory, std::string key,
                          const std::vector<TypeTuple>& types) {
  const CurrentCall current(factory, std::move(key));
  return function.concrete(types_from(types));
}

std::string digest_in_place(
    const nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>& bytes) {
  return content_digest(std::as_bytes(std::span(bytes.data(), bytes.size())));
}

}  // namespace

void bind_functions(nb::module_& module) {
  nb::class_<Function>(module, "Function")
      .def("apply", call<Value>)
      .def("run", call<Array>)
      .def("concrete", concrete)
      .def("retrace", &Function::retrace, kUnlocked)
      .def("statistics", &Function::statistics, kUnlocked);
  module.def("function", make_function);
  module.def("content_digest", digest_in_place);
}

}  // namespace stitch::python
