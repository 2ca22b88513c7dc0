#include "ops/src/linear_algebra/matmul.h"

#include <cublas_v2.h>
#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "executor/src/cuda/ops/device_ops.h"
#include "executor/src/cuda/runtime/gpu.h"

// Matrix products on cuBLAS.

namespace stitch::detail::cuda {
namespace {

// What NVIDIA recommends from Hopper on. With a workspace of its own for each stream, cuBLAS gives
// the same bits on every run, and allocates nothing while a graph is captured.
constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20U;
constexpr std::int64_t kMaxSize = std::numeric_limits<int>::max();

struct Cublas {
  Library library{"cuBLAS", toolkit_files("libcublas"),
                  "matrix products on a GPU need it; install it with pip, or add its folder to "
                  "LD_LIBRARY_PATH"};
  STITCH_CUDA_FUNCTION(cublasGetStatusString);
  STITCH_CUDA_FUNCTION(cublasCreate);
  STITCH_CUDA_FUNCTION(cublasDestroy);
  STITCH_CUDA_FUNCTION(cublasSetStream);
  STITCH_CUDA_FUNCTION(cublasSetWorkspace);
  STITCH_CUDA_FUNCTION(cublasSgemmStridedBatched);
  STITCH_CUDA_FUNCTION(cublasDgemmStridedBatched);
};

const Cublas& cublas() {
  static const Cublas& table = *new Cublas;
  return table;
}

void check_cublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw DeviceError(fmt::format("cuBLAS failed: {}", cublas().cublasGetStatusString(status)));
}

// A new handle takes scalars from the host, and uses neither atomics nor reduced precision.
struct Handle {
  explicit Handle(Backend& backend) : workspace(backend.allocate_bytes(kWorkspaceBytes)) {
    const CurrentGpu current(backend.gpu());
    cublasHandle_t made = nullptr;
    check_cublas(cublas().cublasCreate(&made));
    handle = owning(backend.gpu(), made, cublas().cublasDestroy);
  }

  // Setting the stream resets the workspace.
  [[nodiscard]] cublasHandle_t on(CUstream stream) const {
    check_cublas(cublas().cublasSetStream(handle.get(), stream));
    check_cublas(cublas().cublasSetWorkspace(handle.get(), workspace.get(), kWorkspaceBytes));
    return handle.get();
  }

  std::shared_ptr<void> workspace;
  std::shared_ptr<cublasContext> handle;
};

struct Factor {
  const void* data;
  bool is_transposed;
  std::int64_t row_length;  ///< As it is stored.
  std::int64_t batch_stride;
};

struct Product {
  Factor a;
  Factor b;
  void* result;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t count;

  // cuBLAS reads by columns, and so sees each matrix transposed: it is asked for (A B)' = B' A'.
  template <class T, class Gemm>
  void issue(Gemm gemm, cublasHandle_t handle) const {
    const auto operation = [](const Factor& f) {
      return f.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    const T one = 1;
    const T zero = 0;
    check_cublas(gemm(handle, operation(b), operation(a), columns, rows, depth, &one,
                      static_cast<const T*>(b.data), b.row_length, b.batch_stride,
                      static_cast<const T*>(a.data), a.row_length, a.batch_stride, &zero,
                      static_cast<T*>(result), columns, rows * columns, count));
  }
};

// The leading axes of the result. Nothing if dynamic sizes disagree.
std::optional<std::vector<Dim>> batch_of(const Evaluation& op) {
  std::vector<Dim> batch(op.node.shape().rank() - 2, kDynamic);
  for (std::size_t i = 0; i < 2; ++i) {
    const Shape& shape = op.input(i).shape();
    for (int axis = 0; axis < shape.rank() - 2; ++axis) {
      if (op.node.input(i).shape()[axis] == 1) continue;
      Dim& size = batch[op.node.shape().rank() - shape.rank() + axis];
      if (size != kDynamic && size != shape[axis]) return std::nullopt;
      size = shape[axis];
    }
  }
  std::ranges::replace(batch, kDynamic, 1);
  return batch;
}

Shape batched(std::vector<Dim> batch, std::span<const Dim> matrix) {
  batch.insert(batch.end(), matrix.begin(), matrix.end());
  return shape_of(batch);
}

}  // namespace

std::optional<Array> matmul_on_device(const Evaluation& op, Backend& backend) {
  const auto [rows, depth] = matrix_dims(op.input(0).shape(), op.integer(0));
  const auto [right_depth, columns] = matrix_dims(op.input(1).shape(), op.integer(1));
  const std::optional<std::vector<Dim>> batch = batch_of(op);
  if (depth != right_depth || !batch || std::max({rows, columns, depth}) > kMaxSize)
    return std::nullopt;
  const std::int64_t count = shape_of(*batch).element_count();
  if (count > kMaxSize) op.fail_shape("a batch on a GPU has more than 2^31 - 1 matrices");

  // One stride must step through the batch, so an operand that is shared in part is copied out.
  std::array<Array, 2> arrays;
  const auto factor = [&](std::size_t i) {
    Array& array = arrays[i] = backend.to_device(op.input(i));
    const std::vector<Dim> matrix = {dims_of(array.shape()).end() - 2,
                                     dims_of(array.shape()).end()};
    const std::int64_t size = matrix[0] * matrix[1];
    const bool is_shared = array.shape().element_count() == size;
    if (!is_shared) array = broadcast_copy(array, batched(*batch, matrix), backend);
    return Factor{array.data(), op.integer(i) != 0, matrix[1], is_shared ? 0 : size};
  };
  const DType dtype = op.node.dtype();
  Array result = backend.allocate(batched(*batch, std::array{rows, columns}), dtype);
  Product p{factor(0), factor(1), const_cast<void*>(result.data()), rows, columns, depth, count};
  if (p.b.batch_stride == 0 && !p.a.is_transposed && rows <= kMaxSize / count) {
    p.rows *= std::exchange(p.count, 1);
  }

  const Handle& handle = backend.shared<Handle>();
  Words words = {static_cast<int>(dtype), word_of(p.result), p.rows, columns, depth, p.count};
  for (const Factor& f : {p.a, p.b}) {
    words.insert(words.end(), {word_of(f.data), f.is_transposed ? 1 : 0, f.batch_stride});
  }
  backend.call("matmul", std::move(words), [p, dtype, &handle](CUstream stream) {
    if (dtype == DType::kFloat32) {
      p.issue<float>(cublas().cublasSgemmStridedBatched, handle.on(stream));
    } else {
      p.issue<double>(cublas().cublasDgemmStridedBatched, handle.on(stream));
    }
  });
  return result;
}

}  // namespace stitch::detail::cuda
