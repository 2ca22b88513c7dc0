#include "ops/src/chunks.h"
#include "ops/src/convolution/convolution.h"
#include "ops/src/convolution/packs.h"
#include "ops/src/linear_algebra/matrices.h"

// Pooling, with vectors along the channels.

namespace stitch::detail {
namespace {

// The part of a window that lies inside its image, for some channels. It is never empty.
struct Region {
  std::int64_t corner;  // The offset in the images.
  std::int64_t height;
  std::int64_t width;
  std::int64_t row_step;
  std::int64_t column_step;

  template <class Visit>
  [[gnu::always_inline]] void for_each(Visit visit) const {
    // The usual window is too small for the loops to pay.
    if (height == 2 && width == 2) {
      visit(corner);
      visit(corner + column_step);
      visit(corner + row_step);
      visit(corner + row_step + column_step);
      return;
    }
    for (std::int64_t i = 0; i < height; ++i) {
      for (std::int64_t j = 0; j < width; ++j) visit(corner + i * row_step + j * column_step);
    }
  }
};

template <class P, class T>
[[gnu::always_inline]] inline auto at_maximum(P pack, const Region& region, const T* values,
                                              const T* images) {
  auto best = pack.load(images + region.corner);
  auto chosen = pack.load(values + region.corner);
  region.for_each([&](std::int64_t place) {
    const auto candidate = pack.load(images + place);
    // A NaN beats every number, and nothing beats it.
    const auto wins = ~(candidate <= best) & pack.is_number(best);
    best = wins ? candidate : best;
    chosen = wins ? pack.load(values + place) : chosen;
  });
  return chosen;
}

template <class P, class T>
void add_at_maximum(P pack, const Region& region, typename P::Vector term, const T* images,
                    T* result) {
  const typename P::Vector zero{};
  const auto best = at_maximum(pack, region, images, images);
  region.for_each([&](std::int64_t place) {
    const auto candidate = pack.load(images + place);
    const auto is_best = (candidate == best) | ~pack.is_number(candidate);
    pack.add(result + place, is_best ? term : zero);
    term = is_best ? zero : term;
  });
}

// Calls visit(pack, region, offset among the pooled) for one row of windows. Rows are numbered
// through all images.
template <class T, class Visit>
void pool_line(const ImageGeometry& geometry, std::int64_t line, Visit visit) {
  const WindowAxis& rows = geometry.rows();
  const WindowAxis columns = geometry.columns();
  const std::int64_t channels = geometry.channels();
  const std::int64_t across = columns.count();
  const WindowAxis::Taps down = rows.taps(line % rows.count());
  const std::int64_t top = line / rows.count() * rows.size + down.origin + down.first;
  for (std::int64_t column = 0; column < across; ++column) {
    const WindowAxis::Taps along = columns.taps(column);
    const std::int64_t corner = (top * columns.size + along.origin + along.first) * channels;
    for_each_pack<T>(channels, [&](auto pack, std::int64_t channel) {
      const Region region{corner + channel, down.end - down.first, along.end - along.first,
                          columns.size * channels, channels};
      visit(pack, region, (line * across + column) * channels + channel);
    });
  }
}

double line_cost(const ImageGeometry& geometry) {
  const auto covered = [](const WindowAxis& axis) {
    return static_cast<double>(std::min(axis.window, axis.size));
  };
  return covered(geometry.rows()) * covered(geometry.columns()) *
         static_cast<double>(geometry.columns().count() * geometry.channels());
}

// Stores pooled(pack, region) for each window.
template <class T, class Pooled>
void for_each_window(const ImageGeometry& geometry, Runtime& runtime, T* result, Pooled pooled) {
  const std::int64_t lines = geometry.stack_size() * geometry.batch() * geometry.rows().count();
  for_each_chunk(runtime, lines, line_cost(geometry), [&](std::int64_t first, std::int64_t end) {
    runtime.check_cancelled();
    for (std::int64_t line = first; line < end; ++line) {
      pool_line<T>(geometry, line, [=](auto pack, const Region& region, std::int64_t place) {
        pack.store(result + place, pooled(pack, region));
      });
    }
  });
}

// Clears the result, and calls spread(pack, region, term) for each window. Windows may overlap, so
// a task has whole images.
template <class T, class Spread>
void unpool(const ImageGeometry& geometry, Runtime& runtime, const T* terms, T* result,
            Spread spread) {
  const std::int64_t lines = geometry.rows().count();
  const std::int64_t size = geometry.image_size();
  for_each_chunk(
      runtime, geometry.stack_size() * geometry.batch(),
      static_cast<double>(lines) * line_cost(geometry), [&](std::int64_t first, std::int64_t end) {
        runtime.check_cancelled();
        std::fill(result + first * size, result + end * size, T{0});
        for (std::int64_t line = first * lines; line < end * lines; ++line) {
          pool_line<T>(geometry, line, [=](auto pack, const Region& region, std::int64_t place) {
            spread(pack, region, pack.load(terms + place));
          });
        }
      });
}

template <class T>
void compute(const Evaluation& op, const ImageGeometry& geometry, T* result) {
  const T* values = op.input(0).values<T>().data();
  const T* images = op.inputs.back()->values<T>().data();
  if (op.node.is(kMaxPool)) {
    for_each_window(geometry, op.runtime, result, [=](auto pack, const Region& region) {
      return at_maximum(pack, region, values, images);
    });
  } else if (op.node.is(kMaxUnpool)) {
    unpool(geometry, op.runtime, values, result, [=](auto pack, const Region& region, auto term) {
      add_at_maximum(pack, region, term, images, result);
    });
  } else if (op.node.is(kAveragePool)) {
    for_each_window(geometry, op.runtime, result, [=](auto pack, const Region& region) {
      typename decltype(pack)::Vector total{};
      region.for_each([&](std::int64_t place) { total += pack.load(values + place); });
      return total / static_cast<T>(region.height * region.width);
    });
  } else {
    unpool(geometry, op.runtime, values, result, [=](auto pack, const Region& region, auto term) {
      const auto share = term / static_cast<T>(region.height * region.width);
      region.for_each([&](std::int64_t place) { pack.add(result + place, share); });
    });
  }
}

}  // namespace

void compute_pool(const Evaluation& op, const ImageGeometry& geometry, Array& result) {
  dispatch_floating(result.dtype(),
                    [&]<class T>(T) { compute(op, geometry, result.mutable_values<T>().data()); });
}

}  // namespace stitch::detail
