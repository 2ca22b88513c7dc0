#include "executor/src/cuda/ops/cudnn_ops.h"

#include <limits>

#include "executor/src/cuda/ops/cudnn.h"
#include "executor/src/cuda/ops/cudnn_layout.h"
#include "executor/src/cuda/runtime/gpu.h"
#include "ops/src/convolution/convolution.h"

// Convolutions and averages on cuDNN. Its maxima are not used: they are reported to start from the
// lowest finite number, which is wrong for a window of -inf, and ties must fall as on the CPU.

namespace stitch::detail::cuda {
namespace {

using enum TensorLayout::Axis;
using enum ImagePart;

constexpr std::int64_t kMaxCudnnSize = std::numeric_limits<int>::max();
// It is fixed, since a choice by the free memory would change the bits from run to run.
constexpr std::size_t kMaxWorkspaceBytes = std::size_t{1} << 30U;
constexpr std::size_t kMaxPlans = 256;
// Room for each algorithm with each kind of math.
constexpr int kMaxRanked = 32;
// cuDNN needs a call for each entry of a stack. For fewer multiplications one kernel is better.
constexpr std::int64_t kMinStackedCost = 1 << 20;
// No call tells whether a pooling is supported, so only everyday windows go to cuDNN.
constexpr std::int64_t kMaxPoolingArea = 256;

constexpr TensorLayout::Order kChannelsLast = {kImage, kRow, kColumn, kChannel};
constexpr TensorLayout::Order kChannelsFirst = {kImage, kChannel, kRow, kColumn};

TensorLayout own_layout(const ImageGeometry& geometry, ImagePart part) {
  const WindowAxis& rows = geometry.rows();
  const WindowAxis& columns = geometry.columns();
  if (part == kFilters) {
    return {{geometry.outputs(), geometry.channels(), rows.window, columns.window},
            {kRow, kColumn, kChannel, kImage}};
  }
  if (part == kImages) {
    return {{geometry.batch(), geometry.channels(), rows.size, columns.size}, kChannelsLast};
  }
  const std::int64_t depth = part == kResponses ? geometry.outputs() : geometry.channels();
  return {{geometry.batch(), depth, rows.count(), columns.count()}, kChannelsLast};
}

// Some versions take NHWC filters in float32 but not in float64. Images hold what the padding has
// more at the end than at the start.
TensorLayout cudnn_layout(const WindowsCall& call, ImagePart part) {
  TensorLayout layout = own_layout(call.geometry, part);
  layout.order = call.first.dtype() == DType::kFloat32 ? kChannelsLast : kChannelsFirst;
  if (part == kImages) {
    layout.sizes[kRow] += call.geometry.rows().after - call.geometry.rows().before;
    layout.sizes[kColumn] += call.geometry.columns().after - call.geometry.columns().before;
  }
  return layout;
}

bool fits(const WindowAxis& axis) {
  return axis.after >= axis.before && axis.before + axis.size + axis.after <= kMaxCudnnSize;
}

cudnnDataType_t type_of(const WindowsCall& call) {
  return call.first.dtype() == DType::kFloat32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

cudnnTensorFormat_t format_of(const TensorLayout& layout) {
  return layout.order == kChannelsLast ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
}

std::shared_ptr<cudnnTensorStruct> describe(const TensorLayout& layout, cudnnDataType_t type) {
  const auto [n, c, h, w] = layout.sizes;
  return make_descriptor(cudnn().cudnnCreateTensorDescriptor, cudnn().cudnnDestroyTensorDescriptor,
                         cudnn().cudnnSetTensor4dDescriptor, format_of(layout), type, n, c, h, w);
}

// cuDNN scales the result by one factor and its old value by another, both in the elements' type.
struct Factors {
  const void* one;
  const void* zero;
};

Factors factors_for(cudnnDataType_t type) {
  static constexpr std::array<float, 2> kFloats = {1, 0};
  static constexpr std::array<double, 2> kDoubles = {1, 0};
  return type == CUDNN_DATA_FLOAT ? Factors{&kFloats[0], &kFloats[1]}
                                  : Factors{&kDoubles[0], &kDoubles[1]};
}

// All that decides a call's work, but for its memory.
Words words_of(const WindowsCall& call) {
  const ImageGeometry& geometry = call.geometry;
  Words words = {word_of(&call.op), type_of(call),       geometry.stack_size(),
                 geometry.batch(),  geometry.channels(), geometry.outputs()};
  for (const WindowAxis& axis : {geometry.rows(), geometry.columns()}) {
    words.insert(words.end(),
                 {axis.size, axis.window, axis.stride, axis.dilation, axis.before, axis.after});
  }
  return words;
}

// One of the three convolutions, for given sizes.
class ConvPlan {
 public:
  ConvPlan(const WindowsCall& call, cudnnHandle_t handle)
      : result_(signature_of(call.op).result),
        type_(type_of(call)),
        images_(describe(cudnn_layout(call, kImages), type_)),
        responses_(describe(cudnn_layout(call, kResponses), type_)) {
    const Cudnn& dnn = cudnn();
    const TensorLayout filters = cudnn_layout(call, kFilters);
    const auto [k, c, h, w] = filters.sizes;
    filters_ =
        make_descriptor(dnn.cudnnCreateFilterDescriptor, dnn.cudnnDestroyFilterDescriptor,
                        dnn.cudnnSetFilter4dDescriptor, type_, format_of(filters), k, c, h, w);
    const WindowAxis& rows = call.geometry.rows();
    const WindowAxis& columns = call.geometry.columns();
    slide_ = make_descriptor(
        dnn.cudnnCreateConvolutionDescriptor, dnn.cudnnDestroyConvolutionDescriptor,
        dnn.cudnnSetConvolution2dDescriptor, rows.before, columns.before, rows.stride,
        columns.stride, rows.dilation, columns.dilation, CUDNN_CROSS_CORRELATION, type_);
    // By default float32 may be multiplied as TF32, which has 10 bits.
    if (type_ == CUDNN_DATA_FLOAT) {
      check_cudnn(dnn.cudnnSetConvolutionMathType(slide_.get(), CUDNN_FMA_MATH));
    }
    choose_algorithm(handle);
  }

  [[nodiscard]] bool has_algorithm() const { return algorithm_.has_value(); }
  [[nodiscard]] std::size_t workspace_bytes() const { return workspace_bytes_; }

  void issue(cudnnHandle_t handle, const void* first, const void* last, void* result,
             void* workspace) const {
    const auto [one, zero] = factors_for(type_);
    if (result_ == kResponses) {
      check_cudnn(cudnn().cudnnConvolutionForward(
          handle, one, images_.get(), first, filters_.get(), last, slide_.get(),
          static_cast<cudnnConvolutionFwdAlgo_t>(*algorithm_), workspace, workspace_bytes_, zero,
          responses_.get(), result));
    } else if (result_ == kImages) {
      check_cudnn(cudnn().cudnnConvolutionBackwardData(
          handle, one, filters_.get(), last, responses_.get(), first, slide_.get(),
          static_cast<cudnnConvolutionBwdDataAlgo_t>(*algorithm_), workspace, workspace_bytes_,
          zero, images_.get(), result));
    } else {
      check_cudnn(cudnn().cudnnConvolutionBackwardFilter(
          handle, one, images_.get(), first, responses_.get(), last, slide_.get(),
          static_cast<cudnnConvolutionBwdFilterAlgo_t>(*algorithm_), workspace, workspace_bytes_,
          zero, filters_.get(), result));
    }
  }

 private:
  // Only plain sums of products will do. FFT and Winograd lose digits, and spread a NaN to windows
  // that do not hold it.
  void choose_algorithm(cudnnHandle_t handle) {
    const Cudnn& dnn = cudnn();
    if (result_ == kResponses) {
      choose_first<cudnnConvolutionFwdAlgoPerf_t>(
          {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
           CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_GEMM},
          dnn.cudnnGetConvolutionForwardAlgorithm_v7, dnn.cudnnGetConvolutionForwardWorkspaceSize,
          handle, images_.get(), filters_.get(), slide_.get(), responses_.get());
    } else if (result_ == kImages) {
      choose_first<cudnnConvolutionBwdDataAlgoPerf_t>(
          {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1}, dnn.cudnnGetConvolutionBackwardDataAlgorithm_v7,
          dnn.cudnnGetConvolutionBackwardDataWorkspaceSize, handle, filters_.get(),
          responses_.get(), slide_.get(), images_.get());
    } else {
      choose_first<cudnnConvolutionBwdFilterAlgoPerf_t>(
          {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1}, dnn.cudnnGetConvolutionBackwardFilterAlgorithm_v7,
          dnn.cudnnGetConvolutionBackwardFilterWorkspaceSize, handle, images_.get(),
          responses_.get(), slide_.get(), filters_.get());
    }
  }

  // `rank` is a heuristic, and times nothing. Its entries may be for other math than ours, so
  // `measure` has the last word on support and on the workspace.
  template <class Entry, class Rank, class Measure, class... Problem>
  void choose_first(std::initializer_list<decltype(Entry::algo)> allowed, Rank rank,
                    Measure measure, Problem... problem) {
    std::array<Entry, kMaxRanked> entries{};
    int count = 0;
    if (!is_supported(rank(problem..., kMaxRanked, &count, entries.data()))) return;
    for (const Entry& entry : std::span(entries).first(count)) {
      if (entry.status == CUDNN_STATUS_SUCCESS && entry.determinism == CUDNN_DETERMINISTIC &&
          std::ranges::count(allowed, entry.algo) > 0 &&
          is_supported(measure(problem..., entry.algo, &workspace_bytes_)) &&
          workspace_bytes_ <= kMaxWorkspaceBytes) {
        algorithm_ = entry.algo;
        return;
      }
    }
  }

  ImagePart result_;
  cudnnDataType_t type_;
  std::shared_ptr<cudnnTensorStruct> images_;
  std::shared_ptr<cudnnTensorStruct> responses_;
  std::shared_ptr<cudnnFilterStruct> filters_;
  std::shared_ptr<cudnnConvolutionStruct> slide_;
  std::optional<int> algorithm_;
  std::size_t workspace_bytes_ = 0;
};

class ConvPlans {
 public:
  explicit ConvPlans(Backend& /*backend*/) {}

  std::shared_ptr<const ConvPlan> plan_for(const WindowsCall& call) {
    const Words words = words_of(call);
    std::string key(reinterpret_cast<const char*>(words.data()), std::span(words).size_bytes());
    if (const auto* known = plans_.find(key)) return *known;
    const CudnnHandle& handle = call.backend.shared<CudnnHandle>();
    const CurrentGpu current(call.backend.gpu());
    return plans_.insert(std::move(key), std::make_shared<const ConvPlan>(call, handle.get()));
  }

 private:
  LruStore<std::string, std::shared_ptr<const ConvPlan>> plans_{kMaxPlans};
};

bool suits_cudnn_conv(const WindowsCall& call) {
  const ImageGeometry& geometry = call.geometry;
  if (!fits(geometry.rows()) || !fits(geometry.columns())) return false;
  for (const ImagePart part : {kImages, kFilters, kResponses}) {
    double size = 1;
    for (const std::int64_t extent : cudnn_layout(call, part).sizes)
      size *= static_cast<double>(extent);
    if (size > kMaxCudnnSize) return false;
  }
  const std::int64_t cost =
      own_layout(geometry, kFilters).size() * geometry.batch() * geometry.windows_per_image();
  return geometry.stack_size() == 1 || cost >= kMinStackedCost;
}

std::optional<Array> convolve(const WindowsCall& call) {
  if (!suits_cudnn_conv(call)) return std::nullopt;
  Backend& backend = call.backend;
  const std::shared_ptr<const ConvPlan> plan = backend.shared<ConvPlans>().plan_for(call);
  if (!plan->has_algorithm()) return std::nullopt;

  const ImageSignature& parts = signature_of(call.op);
  const std::int64_t count = call.geometry.stack_size();
  const auto prepared = [&](const Array& operand, ImagePart part) {
    return with_layout(operand, count, own_layout(call.geometry, part), cudnn_layout(call, part),
                       backend);
  };
  const TensorLayout layout = cudnn_layout(call, parts.result);
  const std::array arrays = {prepared(call.first, parts.operands[0]),
                             prepared(call.last, parts.operands[1]),
                             backend.allocate({count * layout.size()}, call.first.dtype())};
  const std::shared_ptr<void> workspace =
      plan->workspace_bytes() > 0 ? backend.allocate_bytes(plan->workspace_bytes()) : nullptr;
  const CudnnHandle& handle = backend.shared<CudnnHandle>();
  for (std::int64_t entry = 0; entry < count; ++entry) {
    std::array<void*, 4> memory = {nullptr, nullptr, nullptr, workspace.get()};
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      memory[i] = static_cast<std::byte*>(const_cast<void*>(arrays[i].data())) +
                  arrays[i].byte_count() / count * entry;
    }
    Words words = words_of(call);
    for (const void* address : memory) words.push_back(word_of(address));
    backend.call("convolution", std::move(words), [plan, memory, &handle](CUstream stream) {
      plan->issue(handle.on(stream), memory[0], memory[1], memory[2], memory[3]);
    });
  }
  return with_layout(arrays[2], count, layout, own_layout(call.geometry, parts.result), backend)
      .reshaped(call.geometry.result_shape());
}

// Zeros in the images would count, so the padding must be the same on both sides.
std::optional<Array> average(const WindowsCall& call) {
  const WindowAxis& rows = call.geometry.rows();
  const WindowAxis& columns = call.geometry.columns();
  const Shape shape = call.geometry.result_shape();
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.before == axis.after && axis.window <= axis.size && fits(axis);
  };
  if (!is_plain(rows) || !is_plain(columns) || rows.window * columns.window > kMaxPoolingArea ||
      std::max(call.first.shape().element_count(), shape.element_count()) > kMaxCudnnSize) {
    return std::nullopt;
  }
  const auto tensor = [&](ImagePart part) {
    TensorLayout layout = own_layout(call.geometry, part);
    layout.sizes[kImage] *= call.geometry.stack_size();
    return describe(layout, type_of(call));
  };
  const auto pooling =
      make_descriptor(cudnn().cudnnCreatePoolingDescriptor, cudnn().cudnnDestroyPoolingDescriptor,
                      cudnn().cudnnSetPooling2dDescriptor,
                      CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING, CUDNN_PROPAGATE_NAN, rows.window,
                      columns.window, rows.before, columns.before, rows.stride, columns.stride);
  Array result = call.backend.allocate(shape, call.first.dtype());
  Words words = words_of(call);
  words.insert(words.end(), {word_of(call.first.data()), word_of(result.data())});
  call.backend.call(
      "average", std::move(words),
      [pooling, images = tensor(kImages), pooled = tensor(kPooled), from = call.first.data(),
       to = const_cast<void*>(result.data()), factors = factors_for(type_of(call)),
       &handle = call.backend.shared<CudnnHandle>()](CUstream stream) {
        check_cudnn(cudnn().cudnnPoolingForward(handle.on(stream), pooling.get(), factors.one,
                                                images.get(), from, factors.zero, pooled.get(),
                                                to));
      });
  return result;
}

}  // namespace

std::optional<Array> compute_with_cudnn(const WindowsCall& call) {
  if (&call.op == &kAveragePool) return average(call);
  const bool is_conv =
      &call.op == &kConv || &call.op == &kConvImagesGradient || &call.op == &kConvFiltersGradient;
  return is_conv ? convolve(call) : std::nullopt;
}

}  // namespace stitch::detail::cuda
