#include "ops/src/chunks.h"
#include "ops/src/convolution/convolution.h"
#include "ops/src/convolution/packs.h"
#include "ops/src/linear_algebra/matrices.h"
#include "support/lapack/blas.h"

// A convolution is a matrix product once each window is copied into a row, its patch. Patches exist
// only in blocks that fit the cache. Blocks and tasks depend on the sizes alone, so the bits do not
// depend on the threads.

namespace stitch::detail {
namespace {

using blas::Factor;

constexpr std::int64_t kBlockElements = 1 << 16;
// With fewer rows BLAS spends too much of its time on packing the filters.
constexpr std::int64_t kMinBlockRows = 128;
constexpr std::int64_t kMaxBlockRows = 1024;
// Partial sums of the filters' gradient.
constexpr std::int64_t kMaxLayers = 32;
constexpr std::int64_t kMaxLayerElements = 1 << 22;
constexpr double kMultiplicationsPerInstruction = 16;

std::int64_t parts(std::int64_t size, std::int64_t part) { return (size + part - 1) / part; }

// Windows are numbered through all images of all entries of the stack.
template <class T>
class Convolution {
 public:
  Convolution(const ImageGeometry& geometry, Runtime& runtime)
      : geometry_(geometry),
        runtime_(runtime),
        depth_(geometry.rows().window * geometry.columns().window * geometry.channels()),
        outputs_(geometry.outputs()),
        windows_(geometry.batch() * geometry.windows_per_image()),
        block_(std::clamp(kBlockElements / depth_, std::min(kMinBlockRows, outputs_),
                          kMaxBlockRows)) {}

  void responses(const T* images, const T* filters, T* result) const {
    for_each_task(block_, [&](const Task& task, T* patches) {
      fill_patches(images, task.first, task.end, patches);
      blas::multiply<T>({patches, depth_, false}, filters_of(filters, task.entry),
                        {task.end - task.first, outputs_, depth_}, result + task.first * outputs_,
                        outputs_);
    });
  }

  // Windows overlap, so a task has whole images.
  void images_gradient(const T* responses, const T* filters, T* result) const {
    const std::int64_t per_image = geometry_.windows_per_image();
    const std::int64_t task_size = std::max(block_ / per_image, std::int64_t{1}) * per_image;
    for_each_task(task_size, [&](const Task& task, T* patches) {
      std::fill(result + task.first / per_image * geometry_.image_size(),
                result + task.end / per_image * geometry_.image_size(), T{0});
      for_each_block(task, [&](std::int64_t first, std::int64_t end) {
        blas::multiply<T>({responses + first * outputs_, outputs_, false},
                          filters_of(filters, task.entry).transposed(),
                          {end - first, depth_, outputs_}, patches, depth_);
        for_each_run(
            first, end,
            [=](std::int64_t in_patches, std::int64_t in_images, std::int64_t count) {
              add_elements(patches + in_patches, count, result + in_images);
            },
            [](std::int64_t) {});
      });
    });
  }

  // Each task sums into a layer of its own, and layers are added in order.
  void filters_gradient(const T* images, const T* responses, T* result) const {
    const std::int64_t filter_size = depth_ * outputs_;
    const std::int64_t elements = geometry_.stack_size() * filter_size;
    const std::int64_t most = std::clamp(kMaxLayerElements / elements, std::int64_t{1}, kMaxLayers);
    const std::int64_t task_size = std::max(parts(windows_, most), block_);
    const std::int64_t layers = parts(windows_, task_size);
    Array spare = Array::uninitialized({layers - 1, elements}, dtype_of<T>());
    T* further = spare.mutable_values<T>().data();
    for_each_task(task_size, [&](const Task& task, T* patches) {
      T* layer = task.index == 0 ? result : further + (task.index - 1) * elements;
      T* sums = layer + task.entry * filter_size;
      std::fill_n(sums, filter_size, T{0});
      for_each_block(task, [&](std::int64_t first, std::int64_t end) {
        fill_patches(images, first, end, patches);
        blas::multiply_add<T>({patches, depth_, true},
                              {responses + first * outputs_, outputs_, false},
                              {depth_, outputs_, end - first}, sums, outputs_);
      });
    });
    for (std::int64_t layer = 1; layer < layers; ++layer, further += elements) {
      add_elements(further, elements, result);
    }
  }

 private:
  // The windows [first, end), which are task `index` of one entry of the stack.
  struct Task {
    std::int64_t entry;
    std::int64_t index;
    std::int64_t first;
    std::int64_t end;
  };

  [[nodiscard]] Factor<T> filters_of(const T* filters, std::int64_t entry) const {
    return {filters + entry * depth_ * outputs_, outputs_, false};
  }

  // Calls run(task, room for a block of patches) for tasks of up to `size` windows.
  template <class Run>
  void for_each_task(std::int64_t size, const Run& run) const {
    const std::int64_t per_entry = parts(windows_, size);
    const double cost = static_cast<double>(std::min(size, windows_)) *
                        static_cast<double>(depth_) *
                        (1 + static_cast<double>(outputs_) / kMultiplicationsPerInstruction);
    for_each_chunk(runtime_, geometry_.stack_size() * per_entry, cost,
                   [&](std::int64_t first, std::int64_t end) {
                     runtime_.check_cancelled();
                     Array patches =
                         Array::uninitialized({std::min(block_, windows_), depth_}, dtype_of<T>());
                     for (std::int64_t i = first; i < end; ++i) {
                       const std::int64_t entry = i / per_entry;
                       const std::int64_t index = i % per_entry;
                       run(Task{entry, index, entry * windows_ + index * size,
                                entry * windows_ + std::min((index + 1) * size, windows_)},
                           patches.mutable_values<T>().data());
                     }
                   });
  }

  // Blocks of about one size, so that none is left with a few rows.
  template <class Run>
  void for_each_block(const Task& task, const Run& run) const {
    const std::int64_t size = parts(task.end - task.first, parts(task.end - task.first, block_));
    for (std::int64_t first = task.first; first < task.end; first += size) {
      runtime_.check_cancelled();
      run(first, std::min(first + size, task.end));
    }
  }

  void fill_patches(const T* images, std::int64_t first, std::int64_t end, T* patches) const {
    for_each_run(
        first, end,
        [=](std::int64_t in_patches, std::int64_t in_images, std::int64_t count) {
          copy_elements(images + in_images, count, patches + in_patches);
        },
        [=, this](std::int64_t patch) { std::fill_n(patches + patch, depth_, T{0}); });
  }

  // Calls move(offset in the patches, offset in the images, count) for the elements that windows
  // have inside the images, and before that clear(offset) for each patch that also has padding.
  template <class Move, class Clear>
  void for_each_run(std::int64_t first, std::int64_t end, Move move, Clear clear) const {
    const WindowAxis rows = geometry_.rows();
    const WindowAxis columns = geometry_.columns();
    const std::int64_t channels = geometry_.channels();
    const std::int64_t across = columns.count();
    std::int64_t patch = 0;
    for (std::int64_t line = first / across; line * across < end; ++line) {
      const WindowAxis::Taps down = rows.taps(line % rows.count());
      const std::int64_t top = line / rows.count() * rows.size + down.origin;
      const std::int64_t stop = std::min(end - line * across, across);
      for (std::int64_t column = std::max(first - line * across, std::int64_t{0}); column < stop;
           ++column, patch += depth_) {
        const WindowAxis::Taps along = columns.taps(column);
        const std::int64_t width = along.end - along.first;
        if (down.end - down.first < rows.window || width < columns.window) clear(patch);
        const std::int64_t run = columns.dilation == 1 ? width : 1;
        for (std::int64_t i = down.first; i < down.end; ++i) {
          const std::int64_t left = (top + i * rows.dilation) * columns.size + along.origin;
          for (std::int64_t j = along.first; j < along.end; j += run) {
            move(patch + (i * columns.window + j) * channels,
                 (left + j * columns.dilation) * channels, run * channels);
          }
        }
      }
    }
  }

  const ImageGeometry& geometry_;
  Runtime& runtime_;
  std::int64_t depth_;  // The elements of a patch.
  std::int64_t outputs_;
  std::int64_t windows_;  // Per entry of the stack.
  std::int64_t block_;    // Patches. They take no more room than kBlockElements or the filters.
};

}  // namespace

void compute_conv(const Evaluation& op, const ImageGeometry& geometry, Array& result) {
  const std::int64_t window = geometry.rows().window * geometry.columns().window;
  if (std::max(window * geometry.channels(), geometry.outputs()) > blas::kMaxSize) {
    op.fail_shape("the filters have more than 2^31 - 1 outputs, or weights per output");
  }
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    const auto compute = op.node.is(kConv)                 ? &Convolution<T>::responses
                         : op.node.is(kConvImagesGradient) ? &Convolution<T>::images_gradient
                                                           : &Convolution<T>::filters_gradient;
    (Convolution<T>(geometry, op.runtime).*compute)(op.input(0).values<T>().data(),
                                                    op.input(1).values<T>().data(),
                                                    result.mutable_values<T>().data());
  });
}

}  // namespace stitch::detail
