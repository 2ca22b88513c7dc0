#include "bindings/python/src/casters.h"

#include <nanobind/ndarray.h>

#include "bindings/python/src/guards.h"

namespace stitch::python {
namespace {

struct NumPy {
  nb::handle ndarray;
  nb::handle float64;
  nb::handle float32;
  nb::handle int64;
  nb::handle boolean;
};

// The package imports NumPy first, so this runs no Python code while other threads wait for it.
const NumPy& numpy() {
  static const NumPy types = [] {
    const nb::object module = nb::module_::import_("numpy");
    const auto type = [&](const char* name) { return nb::getattr(module, name).release(); };
    return NumPy{type("ndarray"), type("float64"), type("float32"), type("int64"), type("bool_")};
  }();
  return types;
}

// An array that is unaligned or of the other byte order has a prefix in its format.
std::optional<DType> dtype_of_format(std::string_view format) {
  if (format == "d") return DType::kFloat64;
  if (format == "f") return DType::kFloat32;
  if (format == "l" || format == "q") return DType::kInt64;
  if (format == "?") return DType::kBool;
  return std::nullopt;
}

nb::dlpack::dtype dlpack_type(DType dtype) {
  if (dtype == DType::kFloat64) return nb::dtype<double>();
  if (dtype == DType::kFloat32) return nb::dtype<float>();
  return dtype == DType::kInt64 ? nb::dtype<std::int64_t>() : nb::dtype<bool>();
}

nb::object numpy_scalar(const Array& array) {
  if (array.dtype() == DType::kInt64) return numpy().int64(array.values<std::int64_t>()[0]);
  if (array.dtype() == DType::kBool) return numpy().boolean(array.values<bool>()[0]);
  return (array.dtype() == DType::kFloat64 ? numpy().float64 : numpy().float32)(array.item());
}

template <class T>
nb::capsule owning(T* object) {
  return {object, [](void* pointer) noexcept { delete static_cast<T*>(pointer); }};
}

}  // namespace

std::shared_ptr<PyObject> shared_reference(nb::handle object) {
  const auto drop = [](PyObject* held) {
    const Locked gil;
    Py_DECREF(held);
  };
  return {object.inc_ref().ptr(), drop};
}

std::optional<Array> view_of(nb::handle object) noexcept {
  if (PyFloat_Check(object.ptr())) return Array(PyFloat_AS_DOUBLE(object.ptr()));
  // A subclass may mean more than its memory holds, as a masked array does.
  if (!object.type().is(numpy().ndarray)) return std::nullopt;
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  std::optional<Array> array;
  const std::optional<DType> dtype = dtype_of_format(buffer.format);
  if (dtype && buffer.ndim <= Shape::kMaxRank) {
    array = Array::view(buffer.buf, *dtype, Shape(std::span(buffer.shape, buffer.ndim)));
  }
  PyBuffer_Release(&buffer);
  return array;
}

Array shared_with(nb::handle object) {
  Array array = nb::cast<Array>(object);
  if (!array.is_view()) return array;
  return Array::share(array.data(), array.dtype(), array.shape(), shared_reference(object));
}

nb::object to_numpy(const Array& array) {
  const int rank = array.shape().rank();
  if (rank == 0) return numpy_scalar(array);
  std::array<std::size_t, Shape::kMaxRank> sizes{};
  for (int axis = 0; axis < rank; ++axis) sizes[axis] = array.shape()[axis];
  auto* kept = new Array(array.owned());
  return nb::ndarray<nb::numpy, nb::ro>(kept->data(), rank, sizes.data(), owning(kept), nullptr,
                                        dlpack_type(array.dtype()))
      .cast(nb::rv_policy::reference);
}

nb::object to_numpy(std::span<const double> values, nb::handle owner) {
  if (values.empty()) return to_numpy(Array::zeros({0}));
  return nb::ndarray<nb::numpy, const double>(values.data(), {values.size()}, owner)
      .cast(nb::rv_policy::reference);
}

nb::object to_numpy(std::vector<double>&& values) {
  values.reserve(1);  // NumPy takes no null pointer.
  auto* kept = new std::vector<double>(std::move(values));
  return nb::ndarray<nb::numpy, double>(kept->data(), {kept->size()}, owning(kept))
      .cast(nb::rv_policy::reference);
}

Sizes sizes_of(const Shape& shape) {
  Sizes sizes(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) sizes[axis] = shape[axis];
  return sizes;
}

}  // namespace stitch::python
