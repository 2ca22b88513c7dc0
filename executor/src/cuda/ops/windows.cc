#include <fmt/format.h>

#include "executor/src/cuda/loops/prelude.h"
#include "executor/src/cuda/ops/cudnn_ops.h"
#include "executor/src/cuda/ops/device_ops.h"
#include "ops/src/convolution/convolution.h"

// Convolution and pooling. These kernels, with one thread per element of the result, do what cuDNN
// cannot do with the CPU's meaning and the same bits on every run.

namespace stitch::detail::cuda {
namespace {

constexpr std::string_view kArguments =
    "T* result; const T* first; const T* last; Index* places; "
    "Index count, batch, channels, outputs; "
    "struct Axis { Index size, window, stride, dilation, before, count; } rows, columns;";

// `next` takes the element's coordinates, the last first, and leaves its image in `rest`.
constexpr std::string_view kCoordinates = R"(
  const Index element = thread_number();
  if (element >= a.count) return;
  Index rest = element;
  const auto next = [&](Index size) {
    const Index position = rest % size;
    rest /= size;
    return position;
  };
  const auto pixel = [&](Index image, Index y, Index x) {
    return (image * a.rows.size + y) * a.columns.size + x;
  };
  const auto window = [&](Index image, Index row, Index column) {
    return (image * a.rows.count + row) * a.columns.count + column;
  };
)";

constexpr std::string_view kConvHelpers = R"(
  const auto padded = [&](Index image, Index row, Index column, Index i, Index j, Index channel) {
    const Index y = row * a.rows.stride + i * a.rows.dilation - a.rows.before;
    const Index x = column * a.columns.stride + j * a.columns.dilation - a.columns.before;
    const bool is_inside = y >= 0 && y < a.rows.size && x >= 0 && x < a.columns.size;
    return is_inside ? (double)a.first[pixel(image, y, x) * a.channels + channel] : 0.0;
  };
  const auto weights = [&](Index image, Index i, Index j, Index channel) {
    const Index tap = (image / a.batch * a.rows.window + i) * a.columns.window + j;
    return a.last + (tap * a.channels + channel) * a.outputs;
  };
  double total = 0;
)";

constexpr std::string_view kResponsesSource = R"(
  const Index output = next(a.outputs), column = next(a.columns.count), row = next(a.rows.count);
  for (Index i = 0; i < a.rows.window; ++i) {
    for (Index j = 0; j < a.columns.window; ++j) {
      const T* weight = weights(rest, i, j, 0) + output;
      for (Index channel = 0; channel < a.channels; ++channel) {
        total += padded(rest, row, column, i, j, channel) * weight[channel * a.outputs];
      }
    }
  }
  a.result[element] = T(total);
)";

constexpr std::string_view kImagesGradient = R"(
  const auto window_with = [](const Arguments::Axis& axis, Index position, Index tap) {
    const Index start = position + axis.before - tap * axis.dilation;
    const bool exists = start >= 0 && start % axis.stride == 0 && start / axis.stride < axis.count;
    return exists ? start / axis.stride : -1;
  };
  const Index channel = next(a.channels), x = next(a.columns.size), y = next(a.rows.size);
  for (Index i = 0; i < a.rows.window; ++i) {
    for (Index j = 0; j < a.columns.window; ++j) {
      const Index row = window_with(a.rows, y, i), column = window_with(a.columns, x, j);
      if (row < 0 || column < 0) continue;
      const T* responses = a.first + window(rest, row, column) * a.outputs;
      const T* weight = weights(rest, i, j, channel);
      for (Index output = 0; output < a.outputs; ++output) total += (double)responses[output] * weight[output];
    }
  }
  a.result[element] = T(total);
)";

constexpr std::string_view kFiltersGradient = R"(
  const Index output = next(a.outputs), channel = next(a.channels);
  const Index j = next(a.columns.window), i = next(a.rows.window);
  for (Index image = rest * a.batch; image < (rest + 1) * a.batch; ++image) {
    for (Index row = 0; row < a.rows.count; ++row) {
      for (Index column = 0; column < a.columns.count; ++column) {
        total += padded(image, row, column, i, j, channel) * a.last[window(image, row, column) * a.outputs + output];
      }
    }
  }
  a.result[element] = T(total);
)";

// The positions that a window covers, and the windows that cover a position.
constexpr std::string_view kPoolHelpers = R"(
  struct Range {
    Index first, end;
  };
  const auto covered = [](const Arguments::Axis& axis, Index index) {
    const Index first = index * axis.stride - axis.before, end = first + axis.window;
    return Range{first < 0 ? 0 : first, end < axis.size ? end : axis.size};
  };
  const auto covering = [](const Arguments::Axis& axis, Index position) {
    const Index reach = position + axis.before, end = reach / axis.stride + 1;
    return Range{reach < axis.window ? 0 : (reach - axis.window) / axis.stride + 1, end < axis.count ? end : axis.count};
  };
  const auto area = [](Range down, Range across) { return T((down.end - down.first) * (across.end - across.first)); };
  const Index channel = next(a.channels);
)";

// With `places` it stores where the maxima are.
constexpr std::string_view kMaxima = R"(
  const Range across = covered(a.columns, next(a.columns.count)), down = covered(a.rows, next(a.rows.count));
  Index chosen = pixel(rest, down.first, across.first) * a.channels + channel;
  T best = a.last[chosen];
  for (Index y = down.first; y < down.end; ++y) {
    for (Index x = across.first; x < across.end; ++x) {
      const Index place = pixel(rest, y, x) * a.channels + channel;
      const T candidate = a.last[place];
      if (candidate <= best || best != best) continue;
      best = candidate;
      chosen = place;
    }
  }
  if (a.places != nullptr) {
    a.places[element] = chosen;
  } else {
    a.result[element] = a.first[chosen];
  }
)";

constexpr std::string_view kAverages = R"(
  const Range across = covered(a.columns, next(a.columns.count)), down = covered(a.rows, next(a.rows.count));
  T total = 0;
  for (Index y = down.first; y < down.end; ++y) {
    for (Index x = across.first; x < across.end; ++x) total += a.first[pixel(rest, y, x) * a.channels + channel];
  }
  a.result[element] = total / area(down, across);
)";

// With `places` each term goes to its window's maximum, and else to all of the window.
constexpr std::string_view kUnpool = R"(
  const Range across = covering(a.columns, next(a.columns.size)), down = covering(a.rows, next(a.rows.size));
  T total = 0;
  for (Index row = down.first; row < down.end; ++row) {
    for (Index column = across.first; column < across.end; ++column) {
      const Index term = window(rest, row, column) * a.channels + channel;
      if (a.places == nullptr) {
        total += a.first[term] / area(covered(a.rows, row), covered(a.columns, column));
      } else if (a.places[term] == element) {
        total += a.first[term];
      }
    }
  }
  a.result[element] = total;
)";

struct Source {
  std::string_view name;
  std::string_view helpers;
  std::string_view body;
};

Source source_for(const Primitive& op) {
  if (&op == &kConv) return {op.name, kConvHelpers, kResponsesSource};
  if (&op == &kConvImagesGradient) return {op.name, kConvHelpers, kImagesGradient};
  if (&op == &kConvFiltersGradient) return {op.name, kConvHelpers, kFiltersGradient};
  if (&op == &kMaxPool) return {op.name, kPoolHelpers, kMaxima};
  if (&op == &kAveragePool) return {op.name, kPoolHelpers, kAverages};
  return {"unpool", kPoolHelpers, kUnpool};
}

// One thread runs for each element of `result`.
void launch(const Primitive& op, const WindowsCall& call, const Array& result, const void* places) {
  const ImageGeometry& geometry = call.geometry;
  const std::int64_t count = result.shape().element_count();
  Words words = {word_of(result.data()),
                 word_of(call.first.data()),
                 word_of(call.last.data()),
                 word_of(places),
                 count,
                 geometry.batch(),
                 geometry.channels(),
                 geometry.outputs()};
  for (const WindowAxis& axis : {geometry.rows(), geometry.columns()}) {
    words.insert(words.end(),
                 {axis.size, axis.window, axis.stride, axis.dilation, axis.before, axis.count()});
  }
  const Source source = source_for(op);
  const DType dtype = call.first.dtype();
  const auto text = [&] {
    return kernel_source(kArguments,
                         fmt::format("{}{}{}", kCoordinates, source.helpers, source.body), dtype);
  };
  call.backend.launch(call.backend.function(source.name, static_cast<int>(dtype), text),
                      blocks_for(count), std::move(words));
}

}  // namespace

std::optional<Array> windows_on_device(const Evaluation& op, Backend& backend) {
  const ImageGeometry geometry(op);
  const Array first = backend.to_device(op.input(0));
  const bool has_one_array = op.node.inputs.back() == op.node.inputs.front();
  const WindowsCall call{*op.node.op, geometry, first,
                         has_one_array ? first : backend.to_device(*op.inputs.back()), backend};
#ifdef STITCH_WITH_CUDNN
  if (std::optional<Array> result = compute_with_cudnn(call)) return result;
#endif
  Array places;
  if (op.node.is(kMaxUnpool)) {
    places = backend.allocate(first.shape(), DType::kInt64);
    launch(kMaxPool, call, places, places.data());
  }
  Array result = backend.allocate(geometry.result_shape(), first.dtype());
  launch(call.op, call, result, places.is_on_device() ? places.data() : nullptr);
  return result;
}

}  // namespace stitch::detail::cuda
