// cuDNN's handles, descriptors and average pooling.

#include <climits>

#include "tests/cuda_emulator/cudnn_state.h"

namespace emulator {
namespace {

void require_floating(cudnnDataType_t type) {
  require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE, kNotSupported,
          "only float and double are emulated");
}

Tensor cudnn_checked(const Tensor& tensor) {
  require_floating(tensor.type);
  require(tensor.format == CUDNN_TENSOR_NCHW || tensor.format == CUDNN_TENSOR_NHWC, kNotSupported,
          "vectorised layouts are not emulated");
  long long size = 1;
  for (const long long extent : {tensor.n, tensor.c, tensor.h, tensor.w}) {
    require(extent > 0, kBadParam, "a size is not positive");
    size *= extent;
    require(size <= INT_MAX, kNotSupported, "a tensor has 2^31 elements or more");
  }
  return tensor;
}

Slide cudnn_checked(const Slide& slide) {
  require(slide.padding >= 0 && slide.stride > 0 && slide.dilation > 0, kBadParam,
          "a padding is negative, or a stride or a dilation is not positive");
  return slide;
}

template <class T>
std::vector<T> averages(const PoolingSettings& pooling, const Tensor& from, const T* elements,
                        const Tensor& to) {
  std::vector<T> result(to.size());
  to.for_each([&](long long image, long long channel, long long row, long long column) {
    T sum = 0;
    long long count = 0;
    for (long long tap = 0; tap < pooling.height * pooling.width; ++tap) {
      const long long y = pooling.down.place(row, tap / pooling.width);
      const long long x = pooling.across.place(column, tap % pooling.width);
      const bool is_inside = y >= 0 && y < from.h && x >= 0 && x < from.w;
      if (is_inside) sum += elements[from.offset(image, channel, y, x)];
      if (is_inside || pooling.counts_padding) ++count;
    }
    result[to.offset(image, channel, row, column)] = sum / static_cast<T>(count);
  });
  return result;
}

}  // namespace

cudnnStatus_t dnn_call(const std::function<void()>& body, const char* name) {
  switch (api_call(body, name)) {
    case CUDA_SUCCESS:
      return CUDNN_STATUS_SUCCESS;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT:
      return CUDNN_STATUS_NOT_INITIALIZED;
    case CUDA_ERROR_INVALID_HANDLE:
    case kBadParam:
      return CUDNN_STATUS_BAD_PARAM;
    case kNotSupported:
      return CUDNN_STATUS_NOT_SUPPORTED;
    default:
      return CUDNN_STATUS_EXECUTION_FAILED;
  }
}

CUstream stream_of(cudnnHandle_t handle) {
  require(Handles<cudnnContext>::get(handle)->context == current_context(),
          CUDA_ERROR_INVALID_CONTEXT, "the handle belongs to another context");
  return handle->stream;
}

EMULATOR_API std::size_t stitch_emulator_cudnn_results() { return cudnn_results; }

EMULATOR_API const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
    case CUDNN_STATUS_SUCCESS:
      return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_NOT_INITIALIZED:
      return "CUDNN_STATUS_NOT_INITIALIZED";
    case CUDNN_STATUS_BAD_PARAM:
      return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED:
      return "CUDNN_STATUS_NOT_SUPPORTED";
    default:
      return "CUDNN_STATUS_EXECUTION_FAILED";
  }
}

EMULATOR_API cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return dnn_call([&] {
    require_no_capture();
    give(handle, Handles<cudnnContext>::add(
                     std::make_shared<cudnnContext>(cudnnContext{current_context()})));
  });
}

EMULATOR_API cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return dnn_call([&] {
    stream_of(handle);
    require_no_capture();
    Handles<cudnnContext>::remove(handle);
    finish_all_work();
  });
}

EMULATOR_API cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return dnn_call([&] {
    stream_of(handle);
    handle->stream = stream;
  });
}

#define DESCRIPTOR(Kind)                                                                      \
  EMULATOR_API cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Descriptor_t* made) { \
    using Struct = cudnn##Kind##Struct;                                                       \
    return dnn_call([&] { give(made, Handles<Struct>::add(std::make_shared<Struct>())); });   \
  }                                                                                           \
  EMULATOR_API cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Descriptor_t old) {  \
    return dnn_call([&] { Handles<cudnn##Kind##Struct>::remove(old); });                      \
  }
DESCRIPTOR(Tensor)
DESCRIPTOR(Filter)
DESCRIPTOR(Convolution)
DESCRIPTOR(Pooling)

EMULATOR_API cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor,
                                                      cudnnTensorFormat_t format,
                                                      cudnnDataType_t type, int n, int c, int h,
                                                      int w) {
  return dnn_call([&] {
    Handles<cudnnTensorStruct>::get(tensor)->settings =
        cudnn_checked(Tensor{format, type, n, c, h, w});
  });
}

EMULATOR_API cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filters,
                                                      cudnnDataType_t type,
                                                      cudnnTensorFormat_t format, int k, int c,
                                                      int h, int w) {
  return dnn_call([&] {
    Handles<cudnnFilterStruct>::get(filters)->settings =
        cudnn_checked(Tensor{format, type, k, c, h, w});
  });
}

EMULATOR_API cudnnStatus_t cudnnSetConvolution2dDescriptor(
    cudnnConvolutionDescriptor_t convolution, int pad_h, int pad_w, int stride_h, int stride_w,
    int dilation_h, int dilation_w, cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  return dnn_call([&] {
    require_floating(type);
    Handles<cudnnConvolutionStruct>::get(convolution)->settings = ConvolutionSettings{
        cudnn_checked(Slide{pad_h, stride_h, dilation_h}),
        cudnn_checked(Slide{pad_w, stride_w, dilation_w}), mode == CUDNN_CONVOLUTION, type};
  });
}

EMULATOR_API cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution,
                                                       cudnnMathType_t math) {
  return dnn_call([&] { Handles<cudnnConvolutionStruct>::get(convolution)->math = math; });
}

EMULATOR_API cudnnStatus_t cudnnSetPooling2dDescriptor(cudnnPoolingDescriptor_t pooling,
                                                       cudnnPoolingMode_t mode,
                                                       cudnnNanPropagation_t /*of_maxima*/,
                                                       int height, int width, int pad_h, int pad_w,
                                                       int stride_h, int stride_w) {
  return dnn_call([&] {
    const bool counts_padding = mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    require(counts_padding || mode == CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING, kNotSupported,
            "maxima are not emulated");
    require(height > 0 && width > 0, kBadParam, "a window is empty");
    Handles<cudnnPoolingStruct>::get(pooling)->settings =
        PoolingSettings{cudnn_checked(Slide{pad_h, stride_h, 1}),
                        cudnn_checked(Slide{pad_w, stride_w, 1}), height, width, counts_padding};
  });
}

EMULATOR_API cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle,
                                               cudnnPoolingDescriptor_t descriptor,
                                               const void* alpha, cudnnTensorDescriptor_t x_tensor,
                                               const void* x, const void* beta,
                                               cudnnTensorDescriptor_t y_tensor, void* y) {
  return dnn_call([&] {
    const PoolingSettings pooling = settings_of(descriptor);
    const Tensor from = settings_of(x_tensor);
    const Tensor to = settings_of(y_tensor);
    require(from.type == to.type && from.format == to.format && from.n == to.n && from.c == to.c,
            kBadParam, "the tensors differ in type, layout, images or channels");
    require(to.h == pooling.down.count(from.h, pooling.height) &&
                to.w == pooling.across.count(from.w, pooling.width),
            kBadParam, "the result's size is not the number of windows");
    require(pooling.down.padding < pooling.height && pooling.across.padding < pooling.width,
            kNotSupported, "a window lies wholly in the padding");
    require(x != nullptr && x != y, kBadParam, "the operand is null, or is the result");
    enqueue_blend(stream_of(handle), to, y, alpha, beta, [=]<class T>(T) {
      return averages(pooling, from, device_array(static_cast<const T*>(x), from.size()), to);
    });
  });
}

}  // namespace emulator
