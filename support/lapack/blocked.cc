#include "support/lapack/blocked.h"

#include <memory>
#include <utility>

namespace stitch::blas {
namespace {

// Tasks of fewer multiplications cost more to hand out than they save.
constexpr std::int64_t kMinSharedWork = 1 << 21;
// A multiple of the heights of all kernels' tiles.
constexpr std::int64_t kRowsPerTask = 192;
// A triangle is updated in strips of this width, which spill over its diagonal by less than that.
template <class T>
constexpr std::int64_t kStripWidth = 256 / sizeof(T);

// A part of a matrix that is written.
template <class T>
struct View {
  [[nodiscard]] T* at(std::int64_t row, std::int64_t column) const {
    return data + row * stride + column;
  }
  [[nodiscard]] View from(std::int64_t row, std::int64_t column) const {
    return {at(row, column), stride};
  }
  [[nodiscard]] Factor<T> read() const { return {data, stride}; }
  [[nodiscard]] RightSide<T> as_columns(std::int64_t count) const { return {data, stride, count}; }
  [[nodiscard]] RightSide<T> as_rows(std::int64_t count) const {
    return {data, stride, count, true};
  }

  T* data;
  std::int64_t stride;
};

// Calls task(first, count) on ranges of rows. The last, which are the longest in a triangle, go
// first.
template <class Task>
void for_row_ranges(const ParallelFor& threads, std::int64_t rows, std::int64_t work_per_row,
                    const Task& task) {
  const std::int64_t ranges = (rows + kRowsPerTask - 1) / kRowsPerTask;
  const auto run = [&](std::size_t index) {
    const std::int64_t first = (ranges - 1 - static_cast<std::int64_t>(index)) * kRowsPerTask;
    task(first, std::min(kRowsPerTask, rows - first));
  };
  if (threads && ranges > 1 && rows * work_per_row >= kMinSharedWork) return threads(ranges, run);
  for (std::int64_t index = 0; index < ranges; ++index) run(index);
}

// Moving an element takes about as long as this many multiplications.
constexpr std::int64_t kCopyWork = 16;

// Some rows of the lower triangle of a product.
template <class T>
void update_lower_rows(const Factor<T>& a, const Factor<T>& b, std::int64_t first,
                       std::int64_t count, std::int64_t depth, Update how, const View<T>& result) {
  update(a.from(first, 0), b, {count, first, depth}, how, result.at(first, 0), result.stride);
  const std::int64_t end = first + count;
  for (std::int64_t k = first; k < end; k += kStripWidth<T>) {
    update(a.from(k, 0), b.from(0, k), {end - k, std::min(kStripWidth<T>, end - k), depth}, how,
           result.at(k, k), result.stride);
  }
}

template <class T>
void copy_lower(const ParallelFor& threads, const Factor<T>& from, std::int64_t size,
                const View<T>& to) {
  for_row_ranges(threads, size, kCopyWork * size, [&](std::int64_t first, std::int64_t count) {
    for (std::int64_t row = first; row < first + count; ++row) {
      std::fill(std::copy_n(from.at(row, 0), row + 1, to.at(row, 0)), to.at(row, size), T(0));
    }
  });
}

// Zeroes up to `width` elements to the right of each one on the diagonal.
template <class T>
void clear_above(const View<T>& matrix, std::int64_t size, std::int64_t width) {
  for (std::int64_t row = 0; row < size; ++row) {
    std::fill_n(matrix.at(row, row + 1), std::min(width, size - row - 1), T(0));
  }
}

// Copies some rows of the lower triangle to the columns of the upper one.
template <class T>
void mirror_rows(const View<T>& matrix, std::int64_t first, std::int64_t count) {
  constexpr std::int64_t kHeight = 8;
  for (std::int64_t top = first; top < first + count; top += kHeight) {
    const std::int64_t end = std::min(top + kHeight, first + count);
    transpose(matrix.at(top, 0), matrix.stride, end - top, top, matrix.at(0, top), matrix.stride);
    for (std::int64_t row = top; row < end; ++row) {
      for (std::int64_t k = top; k < row; ++k) *matrix.at(k, row) = *matrix.at(row, k);
    }
  }
}

template <class T>
void halve_diagonal(const View<T>& matrix, std::int64_t size) {
  for (std::int64_t i = 0; i < size; ++i) *matrix.at(i, i) /= 2;
}

// Wide blocks make fast products, and narrow ones leave little work on the diagonal.
std::int64_t block_width(std::int64_t size, std::int64_t narrowest) {
  return size > 768 ? kMaxTriangle : size > 384 ? 64 : size > 128 ? 32 : narrowest;
}

template <class T>
bool cholesky_in_blocks(const ParallelFor& threads, const View<T>& matrix, std::int64_t size) {
  constexpr std::int64_t kPlainSize = 16;
  if (size <= kPlainSize) return factor_cholesky(matrix.data, size, matrix.stride) == size;
  const std::int64_t step = block_width(size, size > 32 ? kPlainSize : kPlainSize / 2);
  for (std::int64_t k = 0; k < size; k += step) {
    const std::int64_t width = std::min(step, size - k);
    const std::int64_t rest = size - k - width;
    if (!cholesky_in_blocks({}, matrix.from(k, k), width)) return false;
    if (rest == 0) break;
    const Triangular<T> corner{matrix.from(k, k).read(), width, true};
    const View<T> panel = matrix.from(k + width, k);
    for_row_ranges(threads, rest, width * width, [&](std::int64_t first, std::int64_t count) {
      solve_block(corner, panel.from(first, 0).as_rows(count));
    });
    for_row_ranges(threads, rest, rest * width / 2, [&](std::int64_t first, std::int64_t count) {
      update_lower_rows(panel.read(), panel.read().transposed(), first, count, width,
                        Update::kSubtract, panel.from(0, width));
    });
  }
  return true;
}

// Room for the derivative of one block on the diagonal.
template <class T>
struct CornerSpace {
  explicit CornerSpace(std::int64_t width)
      : memory(std::make_unique_for_overwrite<T[]>(2 * width * width)),
        factor{memory.get(), width},
        inner{memory.get() + width * width, width} {}

  std::unique_ptr<T[]> memory;
  View<T> factor;
  View<T> inner;
};

// Replaces a symmetric matrix, given by its lower triangle, by T^-1 matrix T'^-1.
template <class T>
void solve_on_both_sides(const Triangular<T>& triangle, const View<T>& matrix) {
  mirror_rows(matrix, 0, triangle.size);
  solve_block(triangle, matrix.as_columns(triangle.size));
  solve_block(triangle, matrix.as_rows(triangle.size));
}

}  // namespace

template <class T>
bool Blocked<T>::cholesky(const T* matrix, T* lower) const {
  const View<T> result{lower, size};
  copy_lower(threads, {matrix, size}, size, result);
  if (!cholesky_in_blocks(threads, result, size)) return false;
  clear_above(result, size, kStripWidth<T>);
  return true;
}

// The factorisation, differentiated block by block, as in Murray, "Differentiation of the Cholesky
// decomposition" (2016). On the diagonal, L^-1 X is the lower half of L^-1 change L'^-1.
template <class T>
void Blocked<T>::cholesky_tangent(const T* lower, const T* change, T* result) const {
  const Factor<T> factor{lower, size};
  const View<T> x{result, size};
  copy_lower(threads, {change, size}, size, x);
  const std::int64_t step = block_width(size, 16);
  const CornerSpace<T> space(step);
  for (std::int64_t k = 0; k < size; k += step) {
    const std::int64_t width = std::min(step, size - k);
    const std::int64_t rest = size - k - width;
    const Triangular<T> corner{space.factor.read(), width, true};
    copy_lower({}, factor.from(k, k), width, space.factor);
    copy_lower({}, x.from(k, k).read(), width, space.inner);
    solve_on_both_sides(corner, space.inner);
    clear_above(space.inner, width, width);
    halve_diagonal(space.inner, width);
    multiply(corner.matrix, space.inner.read(), {width, width, width}, x.at(k, k), size);
    clear_above(x.from(k, k), width, width);
    if (rest == 0) break;

    const Factor<T> below = factor.from(k + width, k);
    const View<T> panel = x.from(k + width, k);
    for_row_ranges(threads, rest, 2 * width * width, [&](std::int64_t first, std::int64_t count) {
      update(below.from(first, 0), x.from(k, k).read().transposed(), {count, width, width},
             Update::kSubtract, panel.at(first, 0), size);
      solve_block(corner, panel.from(first, 0).as_rows(count));
    });
    for_row_ranges(threads, rest, rest * width, [&](std::int64_t first, std::int64_t count) {
      const View<T> trailing = panel.from(0, width);
      update_lower_rows(panel.read(), below.transposed(), first, count, width, Update::kSubtract,
                        trailing);
      update_lower_rows(below, panel.read().transposed(), first, count, width, Update::kSubtract,
                        trailing);
    });
  }
  clear_above(x, size, kStripWidth<T>);
}

// The result is the lower half of the symmetric S for which S L has the cotangent as its lower
// triangle. That gives the columns of S from right to left.
template <class T>
void Blocked<T>::cholesky_cotangent(const T* lower, const T* cotangent, T* result) const {
  const Factor<T> factor{lower, size};
  const View<T> s{result, size};
  for_row_ranges(threads, size, kCopyWork * size, [&](std::int64_t first, std::int64_t count) {
    for (std::int64_t row = first; row < first + count; ++row) {
      std::copy_n(cotangent + row * size, row + 1, s.at(row, 0));
    }
  });
  const std::int64_t step = block_width(size, 16);
  const CornerSpace<T> space(step);
  for (std::int64_t k = (size - 1) / step * step; k >= 0; k -= step) {
    const std::int64_t width = std::min(step, size - k);
    const std::int64_t rest = size - k - width;
    const Triangular<T> transposed{space.factor.read().transposed(), width, false};
    copy_lower({}, factor.from(k, k), width, space.factor);
    copy_lower({}, s.from(k, k).read(), width, space.inner);
    if (rest > 0) {
      const Factor<T> below = factor.from(k + width, k);
      const View<T> panel = s.from(k + width, k);
      for_row_ranges(threads, rest, rest * width, [&](std::int64_t first, std::int64_t count) {
        update(panel.from(first, width).read(), below, {count, width, rest}, Update::kSubtract,
               panel.at(first, 0), size);
        solve_block(transposed, panel.from(first, 0).as_rows(count));
        transpose(panel.at(first, 0), size, count, width, s.at(k, k + width + first), size);
      });
      update_lower_rows(s.from(k, k + width).read(), below, 0, width, rest, Update::kSubtract,
                        space.inner);
      clear_above(space.inner, width, width);
    }
    multiply(transposed.matrix, space.inner.read(), {width, width, width}, s.at(k, k), size);
    solve_on_both_sides(transposed, s.from(k, k));
  }
  for_row_ranges(threads, size, kCopyWork * size, [&](std::int64_t first, std::int64_t count) {
    for (std::int64_t row = first; row < first + count; ++row) {
      std::fill(s.at(row, row + 1), s.at(row, size), T(0));
    }
  });
  halve_diagonal(s, size);
}

template <class T>
void Blocked<T>::lu(T* matrix, std::int64_t* swaps) const {
  const View<T> a{matrix, size};
  const std::int64_t step = block_width(size, size <= 64 ? 64 : 32);
  const auto swap_columns = [&](std::int64_t row, std::int64_t first, std::int64_t end) {
    for (std::int64_t i = first; i < end; ++i) std::swap(*a.at(row, i), *a.at(row, swaps[i]));
  };
  for (std::int64_t k = 0; k < size; k += step) {
    const std::int64_t width = std::min(step, size - k);
    const std::int64_t next = k + width;
    const std::int64_t rest = size - next;
    factor_lu_panel(a.at(k, k), width, size - k, size, swaps + k);
    for (std::int64_t i = k; i < next; ++i) swaps[i] += k;
    const Triangular<T> upper{a.from(k, k).read(), width, false, true};
    for_row_ranges(threads, rest, rest * width, [&](std::int64_t first, std::int64_t count) {
      for (std::int64_t i = 0; i < count; ++i) swap_columns(next + first + i, k, next);
      const View<T> panel = a.from(next + first, k);
      solve_block(upper.transposed(), panel.as_rows(count));
      update(panel.read(), a.from(k, next).read(), {count, rest, width}, Update::kSubtract,
             panel.at(0, width), size);
    });
  }
  // Finished rows are not read again, so they take all later swaps at once.
  for_row_ranges(threads, size, kCopyWork * size, [&](std::int64_t first, std::int64_t count) {
    for (std::int64_t row = first; row < first + count; ++row) {
      swap_columns(row, (row / step + 1) * step, size);
    }
  });
}

template <class T>
void Blocked<T>::solve(const Triangular<T>& triangle, const RightSide<T>& b) const {
  const View<T> x{b.data, b.stride};
  // A single column is bound by reading the triangle, which products with vectors do fastest.
  const std::int64_t step = b.count == 1 && size <= 512 ? 32 : kMaxTriangle;
  for (std::int64_t done = 0; done < size; done += step) {
    const std::int64_t width = std::min(step, size - done);
    const std::int64_t rest = size - done - width;
    const std::int64_t k = triangle.is_lower ? done : rest;
    solve_block(triangle.part(k, width), x.from(k, 0).as_columns(b.count));
    const std::int64_t open = triangle.is_lower ? k + width : 0;
    const std::int64_t work = width * std::max(b.count, kCopyWork);
    for_row_ranges(threads, rest, work, [&](std::int64_t first, std::int64_t count) {
      update(triangle.matrix.from(open + first, k), x.from(k, 0).read(), {count, b.count, width},
             Update::kSubtract, x.at(open + first, 0), x.stride);
    });
  }
}

template <class T>
void Blocked<T>::symmetric_product(const Factor<T>& a, std::int64_t depth, T* result) const {
  const View<T> product{result, size};
  for_row_ranges(threads, size, size * depth / 2, [&](std::int64_t first, std::int64_t count) {
    update_lower_rows(a, a.transposed(), first, count, depth, Update::kSet, product);
    mirror_rows(product, first, count);
  });
}

template struct Blocked<double>;
template struct Blocked<float>;

}  // namespace stitch::blas
