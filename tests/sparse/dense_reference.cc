#include "tests/sparse/dense_reference.h"

#include <fmt/format.h>

#include <cmath>

namespace stitch::test {
namespace {

constexpr double kEntryTolerance = 1e-10;

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

bool is_in(Triangles triangles, std::int64_t row, std::int64_t column) {
  return triangles == Triangles::kBoth ||
         (triangles == Triangles::kLower ? column <= row : column >= row);
}

void set_column(Matrix& matrix, std::int64_t column, const Array& values) {
  const double* from = values.values<double>().data();
  double* to = matrix.elements.data();
  for (std::int64_t row = 0; row < matrix.height; ++row)
    to[row * matrix.width + column] = from[row];
}

Matrix weighted_square(const Matrix& j, std::span<const double> weights) {
  Matrix result(j.width, j.width);
  double* sums = result.elements.data();
  for (std::int64_t k = 0; k < j.height; ++k) {
    const double* row = j.elements.data() + k * j.width;
    for (std::int64_t a = 0; a < j.width; ++a) {
      const double scaled = weights[k] * row[a];
      for (std::int64_t b = 0; scaled != 0 && b < j.width; ++b) {
        sums[a * j.width + b] += scaled * row[b];
      }
    }
  }
  return result;
}

}  // namespace

Value joined(const std::vector<Value>& parts) {
  std::vector<Value> vectors;
  vectors.reserve(parts.size());
  for (const Value& part : parts) vectors.push_back(flatten(part));
  return concatenate(vectors);
}

Matrix Matrix::part(Triangles triangles) const {
  Matrix result = *this;
  double* kept = result.elements.data();
  for (std::int64_t i = 0; triangles != Triangles::kBoth && i < height * width; ++i) {
    if (!is_in(triangles, i / width, i % width)) kept[i] = 0;
  }
  return result;
}

Array Matrix::diagonal() const {
  std::vector<double> values(height);
  for (std::int64_t i = 0; i < height; ++i) values[i] = elements[i * width + i];
  return Array::copy(values);
}

DenseReference::DenseReference(const RandomModel::Built& model)
    : session(model.cost.graph(), {.engine = Engine::kReference}) {
  Graph graph = model.cost.graph();
  direction_ = graph.placeholder("direction", {kDynamic});
  count_ = graph.constant(Array::scalar<std::int64_t>(0));
  std::vector<Value> tangents;
  for (const Value& parameter : model.parameters) {
    const Value places = count_ + arange(graph, size(parameter));
    tangents.push_back(reshape(gather(direction_, places), extents(parameter)));
    count_ += size(parameter);
  }
  std::vector<Value> weights;
  for (const Value& output : model.outputs) {
    const Value ones = ones_like(output);
    weights.push_back(model.weights.empty() ? ones : ones * model.weights[weights.size()]);
  }
  weights_ = joined(weights);
  hessian_column_ = joined(hessian_vector_product(model.cost, model.parameters, tangents));
  jacobian_column_ = joined(jvp(model.outputs, model.parameters, tangents));
  first_height_ = size(model.outputs[0]);
}

void DenseReference::update(const std::vector<Feed>& feeds) {
  const std::vector<Array> known = session.run({count_, first_height_, weights_}, feeds);
  const std::int64_t count = known[0].values<std::int64_t>()[0];
  hessian = Matrix(count, count);
  jacobian = Matrix(known[1].values<std::int64_t>()[0], count);
  Matrix of_all_outputs(known[2].shape()[0], count);
  for (std::int64_t column = 0; column < count; ++column) {
    Array unit = Array::zeros({count});
    unit.mutable_values<double>()[column] = 1;
    session.bind(direction_, unit);
    const std::vector<Array> products = session.run({hessian_column_, jacobian_column_}, feeds);
    set_column(hessian, column, products[0]);
    set_column(jacobian, column, products[1]);
    set_column(of_all_outputs, column, products[1]);
  }
  gauss_newton = weighted_square(of_all_outputs, known[2].values<double>());
}

void require_close(const Array& actual, const Array& expected) {
  const Shape& shape = expected.shape();
  if (actual.shape() != shape) {
    fail("the shape is {}, not {}", to_string(actual.shape()), to_string(shape));
  }
  const double* found = actual.values<double>().data();
  const double* wanted = expected.values<double>().data();
  const auto count = static_cast<std::int64_t>(expected.size());
  // Rounding errors are relative to the terms of a sum, and not to what is left of them.
  double scale = 1;
  for (std::int64_t i = 0; i < count; ++i) scale = std::fmax(scale, std::fabs(wanted[i]));
  for (std::int64_t i = 0; i < count; ++i) {
    if (std::fabs(found[i] - wanted[i]) <= kEntryTolerance * scale) continue;
    const std::int64_t width = shape[shape.rank() - 1];
    fail("element ({}, {}) is {}, not {}", i / width, i % width, found[i], wanted[i]);
  }
}

void require_entries(const SparseValue& matrix, std::span<const Array> results,
                     const Matrix& expected, Triangles triangles, bool bounds_pattern) {
  const bool is_fixed = matrix.has_fixed_pattern();
  const std::span<const double> values = results[0].values<double>();
  const auto rows = is_fixed ? std::span(matrix.rows) : results[1].values<std::int64_t>();
  const auto columns = is_fixed ? std::span(matrix.columns) : results[2].values<std::int64_t>();
  const Shape shape = is_fixed ? matrix.shape : Shape(results[3].values<std::int64_t>());
  if (shape != Shape{expected.height, expected.width}) fail("the shape is {}", to_string(shape));
  for (int axis = 0; axis < 2; ++axis) {
    if (matrix.shape.rank() == 2 && matrix.shape[axis] == kDynamic) continue;
    if (matrix.shape.rank() != 2 || matrix.shape[axis] != shape[axis]) {
      fail("the shape is {}, but {} before the run", to_string(shape), to_string(matrix.shape));
    }
  }
  if (rows.size() != values.size() || columns.size() != values.size()) {
    fail("{} values have {} rows and {} columns", values.size(), rows.size(), columns.size());
  }

  Matrix found(expected.height, expected.width);
  Matrix unlisted = expected;
  std::int64_t last = -1;
  for (std::size_t k = 0; k < values.size(); ++k) {
    const std::int64_t row = rows[k];
    const std::int64_t column = columns[k];
    const std::int64_t place = row * found.width + column;
    if (place <= last || row >= found.height || column < 0 || column >= found.width ||
        !is_in(triangles, row, column)) {
      fail("entry {} at ({}, {}) is out of order or of range", k, row, column);
    }
    found.elements[place] = values[k];
    unlisted.elements[last = place] = 0;
  }
  std::int64_t needed = 0;
  const double* missing = unlisted.elements.data();
  const double* wanted = expected.elements.data();
  for (std::int64_t i = 0; i < found.height * found.width; ++i) {
    needed += wanted[i] != 0 ? 1 : 0;
    if (missing[i] == 0) continue;
    fail("the pattern lacks ({}, {}), which is {}", i / found.width, i % found.width, missing[i]);
  }
  require_close(found.array(), expected.array());
  if (bounds_pattern && std::ssize(values) > 2 * needed + 3 * std::max(found.height, found.width)) {
    fail("the pattern has {} entries for {} that are not zero", values.size(), needed);
  }
}

}  // namespace stitch::test
