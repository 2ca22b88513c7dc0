#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <stitch/graph/array.h>

#include <optional>
#include <vector>

// How arrays, shapes and element types cross to and from Python. The Python layer converts what
// users give, and words the errors; these take only the converted forms.

namespace nb = nanobind;

namespace stitch::python {

/// A shape as Python sees it, with -1 for a dynamic size.
using Sizes = std::vector<std::int64_t>;
Sizes sizes_of(const Shape& shape);

/// A reference to `object` that any thread may copy and drop, without the GIL.
std::shared_ptr<PyObject> shared_reference(nb::handle object);

/// A view of a C-contiguous NumPy array of one of the four types, or a copy of a float. A view is
/// valid for as long as `object` is referenced.
std::optional<Array> view_of(nb::handle object) noexcept;
/// As `view_of`, but it keeps `object` alive. Any thread may drop it.
Array shared_with(nb::handle object);

/// A read-only NumPy array on the memory of `array`, or a NumPy scalar.
nb::object to_numpy(const Array& array);
/// A read-only NumPy vector on memory that `owner` keeps alive.
nb::object to_numpy(std::span<const double> values, nb::handle owner);
/// A writable NumPy vector that takes over `values`.
nb::object to_numpy(std::vector<double>&& values);

}  // namespace stitch::python

namespace nanobind::detail {

template <class Convert>
handle or_python_error(Convert convert) noexcept {
  try {
    return convert().release();
  } catch (python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return {};
}

template <>
struct type_caster<stitch::Array> {
  NB_TYPE_CASTER(stitch::Array, const_name("numpy.ndarray"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::optional<stitch::Array> array = stitch::python::view_of(source);
    if (array) value = std::move(*array);
    return array.has_value();
  }
  static handle from_cpp(const stitch::Array& array, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return or_python_error([&] { return stitch::python::to_numpy(array); });
  }
};

template <>
struct type_caster<std::vector<double>> {
  NB_TYPE_CASTER(std::vector<double>, const_name("numpy.ndarray"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const std::optional<stitch::Array> array = stitch::python::view_of(source);
    if (!array || array->dtype() != stitch::DType::kFloat64) return false;
    const std::span<const double> values = array->values<double>();
    value.assign(values.begin(), values.end());
    return true;
  }
  static handle from_cpp(std::vector<double> values, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return or_python_error([&] { return stitch::python::to_numpy(std::move(values)); });
  }
};

/// By name, such as "float64".
template <>
struct type_caster<stitch::DType> {
  NB_TYPE_CASTER(stitch::DType, const_name("str"))

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    using enum stitch::DType;
    make_caster<std::string_view> name;
    if (!name.from_python(source, flags, cleanup)) return false;
    for (const stitch::DType dtype : {kFloat64, kFloat32, kInt64, kBool}) {
      value = dtype;
      if (name.value == to_string(dtype)) return true;
    }
    return false;
  }
  static handle from_cpp(stitch::DType dtype, rv_policy policy, cleanup_list* cleanup) noexcept {
    return make_caster<std::string_view>::from_cpp(to_string(dtype), policy, cleanup);
  }
};

}  // namespace nanobind::detail
