#pragma once

#include <stitch/nn/layer.h>
#include <stitch/ops/convolution.h>

#include <unordered_map>

#include "bindings/c/src/ops.h"
#include "bindings/python/src/module.h"

// Ops and layers are entries of tables, which take their arguments from a tuple. That compiles far
// faster than a binding for each would.

namespace stitch::python {

// A network adds the layer's path to these errors, if they reach it as those of C++.
[[noreturn]] inline void rethrow_for_library(const nb::python_error& error) {
  const nb::object errors = nb::module_::import_("stitch._errors");
  const auto is = [&](const char* name) { return error.type().is(nb::getattr(errors, name)); };
  const auto message = [&] { return std::string(nb::str(error.value()).c_str()); };
  if (is("ShapeError")) throw ShapeError(message());
  if (is("DTypeError")) throw TypeError(message());
  if (is("GraphError")) throw GraphError(message());
  throw;
}

/// A Python function that may be called, copied and dropped without the GIL. Initialisers,
/// schedules, constraints and measures all arrive so; the library's own call back into a table.
template <class Result>
class Callback {
 public:
  explicit Callback(nb::handle function) : function_(shared_reference(function)) {}

  template <class... Given>
  Result operator()(const Given&... given) const {
    const Locked gil;
    try {
      const nb::object result = nb::handle(function_.get())(given...);
      if constexpr (std::is_same_v<Result, Array>) {
        return nb::cast<Array>(result).owned();
      } else {
        return nb::cast<Result>(result);
      }
    } catch (const nb::python_error& error) {
      rethrow_for_library(error);
    }
  }

 private:
  std::shared_ptr<PyObject> function_;
};

inline c::OpArgument node_or_number(nb::handle given) {
  if (nb::isinstance<nb::bool_>(given)) return nb::cast<bool>(given);
  if (nb::isinstance<nb::int_>(given)) return nb::cast<std::int64_t>(given);
  if (nb::isinstance<nb::float_>(given)) return nb::cast<double>(given);
  return nb::cast<Value>(given);
}

/// One argument, which converts to the type that is asked of it.
struct Argument {
  template <class T>
  [[nodiscard]] [[gnu::noinline]] T as() const {
    return nb::cast<T>(object);
  }
  operator bool() const { return as<bool>(); }
  operator int() const { return as<int>(); }
  operator std::int64_t() const { return as<std::int64_t>(); }
  operator std::size_t() const { return as<std::size_t>(); }
  operator double() const { return as<double>(); }
  operator DType() const { return as<DType>(); }
  operator Padding() const { return as<bool>() ? Padding::kSame : Padding::kValid; }
  [[nodiscard]] bool is_given() const { return !object.is_none(); }
  [[nodiscard]] std::string text() const { return as<std::string>(); }
  [[nodiscard]] Graph graph() const { return as<Graph>(); }
  [[nodiscard]] Operand operand() const { return c::operand_of(node_or_number(object)); }
  [[nodiscard]] Sizes sizes() const { return as<Sizes>(); }
  [[nodiscard]] Value value() const { return as<Value>(); }
  [[nodiscard]] Values values() const { return as<Values>(); }
  [[nodiscard]] nn::Layer layer() const { return as<nn::Layer>(); }
  [[nodiscard]] std::vector<nn::Layer> layers() const { return as<std::vector<nn::Layer>>(); }
  /// A complex number is a tuple of two nodes.
  [[nodiscard]] bool is_complex() const { return nb::isinstance<nb::tuple>(object); }
  [[nodiscard]] Complex complex() const {
    const Values both = values();
    return {both.at(0), both.at(1)};
  }
  /// A Python function, to be called with the GIL while the tuple of arguments lasts.
  template <class Result>
  [[nodiscard]] auto function() const {
    return [call = nb::handle(object)](const auto&... given) {
      return nb::cast<Result>(call(given...));
    };
  }

  nb::object object;
};

struct In {
  Argument operator[](std::size_t i) const { return {arguments[i]}; }
  const nb::tuple& arguments;
};

template <class Result>
using Table = std::unordered_map<std::string_view, Result (*)(In)>;

}  // namespace stitch::python
