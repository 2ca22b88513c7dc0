#include "bindings/python/src/module.h"

#include <stitch/executor/python_path.h>
#include <stitch/fit/error.h>
#include <stitch/fit/formula.h>
#include <stitch/frontend/warnings.h>
#include <stitch/nn/train.h>

namespace stitch::python {
namespace {

template <class E>
bool is(const Error& error) {
  return dynamic_cast<const E*>(&error) != nullptr;
}

const char* python_class_of(const Error& error) {
  if (is<ShapeError>(error)) return "ShapeError";
  if (is<TypeError>(error)) return "DTypeError";
  if (is<GraphError>(error)) return "GraphError";
  if (is<FeedError>(error)) return "FeedError";
  if (is<nn::Diverged>(error)) return "Diverged";
  if (is<SolverError>(error)) return "SolverError";
  if (is<RunError>(error)) return "RunError";
  if (is<FileError>(error)) return "FileError";
  if (is<DeviceError>(error)) return "DeviceError";
  if (is<Cancelled>(error)) return "Cancelled";
  if (is<fit::ModelError>(error)) return "ModelError";
  if (is<fit::DataError>(error)) return "DataError";
  if (is<fit::FormulaError>(error)) return "FormulaError";
  return "Error";
}

// A message may quote a file that is not UTF-8.
nb::object decoded(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace"));
}

nb::object from_errors(const char* name) {
  return nb::module_::import_("stitch._errors").attr(name);
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(from_errors(python_class_of(error)).ptr(), decoded(error.what()).ptr());
  }
}

void warn(std::string_view message) {
  const Locked gil;
  from_errors("warn")(decoded(message));
}

// As `import` does, it passes over entries that are not strings.
std::vector<Path> python_path() {
  std::vector<Path> folders;
  for (const nb::handle entry : nb::module_::import_("sys").attr("path")) {
    Path folder;
    if (nb::isinstance<nb::str>(entry) && nb::try_cast(entry, folder)) folders.push_back(folder);
  }
  return folders;
}

}  // namespace

std::vector<ValueType> types_from(const std::vector<TypeTuple>& tuples) {
  std::vector<ValueType> types;
  types.reserve(tuples.size());
  for (const auto& [sizes, dtype] : tuples) types.push_back({Shape(sizes), dtype});
  return types;
}

void Options::read(SessionOptions& session) {
  read("threads", session.threads);
  read("engine", session.engine,
       {{"auto", Engine::kAuto},
        {"compiled", Engine::kCompiled},
        {"interpreted", Engine::kInterpreted},
        {"reference", Engine::kReference}});
  read("device", session.device, {{"cpu", Device::kCpu}, {"cuda", Device::kCuda}});
  if (session.device == Device::kCuda) set_python_path(python_path());
  read("device_index", session.device_index);
  read("cache_bytes", session.cache_bytes);
  read("pinned_bytes", session.pinned_bytes);
  read("profile", session.profile);
  read("find_nan", session.find_nan);
  read("check_cached", session.check_cached);
}

nb::object Options::take(const char* name) {
  known_.append(known_.empty() ? "" : ", ").append(name);
  if (!left_.contains(name)) return {};
  return left_.attr("pop")(name);
}

void Options::finish() const {
  if (left_.size() == 0) return;
  nb::raise_type_error("there is no option %s; the options are %s",
                       nb::repr(left_.keys()[0]).c_str(), known_.c_str());
}

void Options::throw_unsuitable(const char* name, nb::handle value, const std::string& way_out) {
  throw nb::value_error(
      (std::string(name) + " cannot be " + nb::repr(value).c_str() + "; " + way_out).c_str());
}

}  // namespace stitch::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace stitch::python;
  // A graph that holds a callback of a module is still alive when the interpreter exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  stitch::set_warning_handler(warn);
  module.attr("version") = STITCH_VERSION;

  bind_graph(module);
  bind_ops(module);
  bind_solvers(module);
  bind_sessions(module);
  bind_functions(module);
  bind_models(module);
  bind_inference(module);
  bind_amplitudes(module);
  bind_decays(module);
  bind_intervals(module);
  bind_plots(module);
  bind_networks(module);
  bind_training(module);
}
