#include "executor/src/accelerator.h"

#include <stitch/graph/error.h>

#include "executor/src/run_context.h"

namespace stitch::detail {

Array Accelerator::to_host(const Array& array) {
  if (!array.is_on_device()) return array;
  Array result = Array::uninitialized(array.shape(), array.dtype());
  copy(array, result.mutable_data(), MemorySide::kHost);
  return result;
}

Array Accelerator::to_device(const Array& array) {
  return array.is_on_device() || array.size() == 0 ? array : copied_to_device(array);
}

Array Accelerator::owned(const Array& array) {
  return array.is_on_device() && array.is_view() ? copied_to_device(array) : array.owned();
}

Array Accelerator::copied_to_device(const Array& array) {
  Array result = allocate(array.shape(), array.dtype());
  copy(array, const_cast<void*>(result.data()), MemorySide::kDevice);
  return result;
}

std::unique_ptr<Accelerator> make_accelerator(RunContext& context) {
  const SessionOptions& options = context.options;
  if (options.device == Device::kCpu) {
    if (options.cuda_stream == nullptr && options.device_index == 0) return nullptr;
    throw DeviceError("Session: cuda_stream and device_index are for a GPU; set device to kCuda");
  }
  if (options.find_nan || options.engine == Engine::kInterpreted ||
      options.engine == Engine::kReference) {
    throw DeviceError(
        "Session: find_nan and the interpreted and reference engines run on the CPU alone; set "
        "device to kCpu for them");
  }
  return make_cuda_accelerator(context);
}

const Array& Mirror::of(const Array& array, std::uint64_t version, Accelerator& accelerator) {
  if (copy_ == nullptr || version != version_ || accelerator.failures() != failures_) {
    clear();  // The new copy can then take its memory.
    copy_ = std::make_unique<Array>(array.is_on_device() ? accelerator.to_host(array)
                                                         : accelerator.to_device(array));
    version_ = version;
    failures_ = accelerator.failures();
  }
  return *copy_;
}

}  // namespace stitch::detail
