#pragma once

#include <cudnn.h>

#include <memory>

#include "executor/src/cuda/runtime/library.h"

// Every call to cuDNN goes through this table.

namespace stitch::detail::cuda {

class Backend;

struct Cudnn {
  Library library{"cuDNN 9",
                  {"libcudnn.so.9"},
                  "convolution and pooling on a GPU need it; install it with pip, or add its "
                  "folder to LD_LIBRARY_PATH"};

  STITCH_CUDA_FUNCTION(cudnnGetErrorString);
  STITCH_CUDA_FUNCTION(cudnnCreate);
  STITCH_CUDA_FUNCTION(cudnnDestroy);
  STITCH_CUDA_FUNCTION(cudnnSetStream);

  STITCH_CUDA_FUNCTION(cudnnCreateTensorDescriptor);
  STITCH_CUDA_FUNCTION(cudnnSetTensor4dDescriptor);
  STITCH_CUDA_FUNCTION(cudnnDestroyTensorDescriptor);
  STITCH_CUDA_FUNCTION(cudnnCreateFilterDescriptor);
  STITCH_CUDA_FUNCTION(cudnnSetFilter4dDescriptor);
  STITCH_CUDA_FUNCTION(cudnnDestroyFilterDescriptor);
  STITCH_CUDA_FUNCTION(cudnnCreateConvolutionDescriptor);
  STITCH_CUDA_FUNCTION(cudnnSetConvolution2dDescriptor);
  STITCH_CUDA_FUNCTION(cudnnSetConvolutionMathType);
  STITCH_CUDA_FUNCTION(cudnnDestroyConvolutionDescriptor);
  STITCH_CUDA_FUNCTION(cudnnCreatePoolingDescriptor);
  STITCH_CUDA_FUNCTION(cudnnSetPooling2dDescriptor);
  STITCH_CUDA_FUNCTION(cudnnDestroyPoolingDescriptor);

  STITCH_CUDA_FUNCTION(cudnnGetConvolutionForwardAlgorithm_v7);
  STITCH_CUDA_FUNCTION(cudnnGetConvolutionForwardWorkspaceSize);
  STITCH_CUDA_FUNCTION(cudnnConvolutionForward);
  STITCH_CUDA_FUNCTION(cudnnGetConvolutionBackwardDataAlgorithm_v7);
  STITCH_CUDA_FUNCTION(cudnnGetConvolutionBackwardDataWorkspaceSize);
  STITCH_CUDA_FUNCTION(cudnnConvolutionBackwardData);
  STITCH_CUDA_FUNCTION(cudnnGetConvolutionBackwardFilterAlgorithm_v7);
  STITCH_CUDA_FUNCTION(cudnnGetConvolutionBackwardFilterWorkspaceSize);
  STITCH_CUDA_FUNCTION(cudnnConvolutionBackwardFilter);
  STITCH_CUDA_FUNCTION(cudnnPoolingForward);
};

/// Throws DeviceError if the library is missing.
const Cudnn& cudnn();

/// Throws DeviceError unless it is a success.
void check_cudnn(cudnnStatus_t status);
/// As above, but false if cuDNN does not support what was asked.
bool is_supported(cudnnStatus_t status);

/// For Backend::shared.
class CudnnHandle {
 public:
  explicit CudnnHandle(Backend& backend);

  [[nodiscard]] cudnnHandle_t get() const { return handle_.get(); }
  [[nodiscard]] cudnnHandle_t on(cudaStream_t stream) const;

 private:
  std::shared_ptr<cudnnContext> handle_;
};

/// Makes a descriptor, and calls set(descriptor, settings...).
template <class Descriptor, class Set, class... Settings>
std::shared_ptr<Descriptor> make_descriptor(cudnnStatus_t (*create)(Descriptor**),
                                            cudnnStatus_t (*destroy)(Descriptor*), Set set,
                                            Settings... settings) {
  Descriptor* made = nullptr;
  check_cudnn(create(&made));
  std::shared_ptr<Descriptor> owned(made, destroy);
  check_cudnn(set(made, settings...));
  return owned;
}

}  // namespace stitch::detail::cuda
