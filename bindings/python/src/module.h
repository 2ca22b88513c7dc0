#pragma once

#include <stitch/control/value_type.h>
#include <stitch/executor/session.h>
#include <stitch/graph/value.h>

#include <functional>

#include "bindings/python/src/casters.h"
#include "bindings/python/src/guards.h"
#include "bindings/python/src/records.h"

// stitch._core is private: it has positional arguments and plain tuples, and the package's Python
// code gives them names, defaults and documentation. Paths come as bytes.

namespace stitch::python {

void bind_graph(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_solvers(nb::module_& module);
void bind_sessions(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_models(nb::module_& module);
void bind_inference(nb::module_& module);
void bind_amplitudes(nb::module_& module);
void bind_decays(nb::module_& module);
void bind_intervals(nb::module_& module);
void bind_plots(nb::module_& module);
void bind_networks(nb::module_& module);
void bind_training(nb::module_& module);

using Path = std::filesystem::path;
using Values = std::vector<Value>;
using TypeTuple = std::pair<Sizes, DType>;

std::vector<ValueType> types_from(const std::vector<TypeTuple>& tuples);

/// Does `work` in this thread's turn at a session of the extension, without the GIL.
void take_turn(nb::handle session, const std::function<void(Session&)>& work);

/// Reads keyword options into the fields of a struct, whose defaults stay for those not given.
class Options {
 public:
  explicit Options(const nb::dict& given) : left_(nb::steal<nb::dict>(PyDict_Copy(given.ptr()))) {}

  template <class T>
  void read(const char* name, T& field) {
    const nb::object value = take(name);
    if (!value.is_valid() || nb::try_cast(value, field)) return;
    throw_unsuitable(name, value,
                     std::is_same_v<T, bool> ? "give True or False"
                     : std::is_integral_v<T> ? "give an integer of its range"
                                             : "give a number");
  }
  template <class Enum>
  void read(const char* name, Enum& field,
            std::initializer_list<std::pair<std::string_view, Enum>> choices) {
    const nb::object value = take(name);
    if (!value.is_valid()) return;
    std::string_view text;
    std::string listed;
    nb::try_cast(value, text);
    for (const auto& [choice, meaning] : choices) {
      field = meaning;
      if (choice == text) return;
      listed.append(listed.empty() ? "" : ", ").append(choice);
    }
    throw_unsuitable(name, value, "give one of " + listed);
  }
  void read(SessionOptions& session);
  /// Throws a TypeError if an option is left that nothing has read.
  void finish() const;

 private:
  /// Not valid unless it was given.
  nb::object take(const char* name);
  [[noreturn]] static void throw_unsuitable(const char* name, nb::handle value,
                                            const std::string& way_out);

  nb::dict left_;
  std::string known_;
};

}  // namespace stitch::python
