#include "executor/src/cuda/loops/loop.h"

#include <algorithm>

#include "executor/src/cuda/loops/emitter.h"
#include "executor/src/cuda/loops/expressions.h"
#include "executor/src/cuda/runtime/backend.h"

namespace stitch::detail::cuda {
namespace {

// Beyond this, NVRTC would take minutes.
constexpr std::size_t kMaxInstructions = 50'000;

class DeviceLoopStep final : public Step {
 public:
  DeviceLoopStep(const LoopPlan& plan, Frame& frame, Backend& backend)
      : Step(frame), plan_(plan), backend_(backend), targets_(plan.arguments.size()) {
    side = MemorySide::kDevice;
    for (const LoopArgument& argument : plan.arguments) {
      const Node& node = *argument.view.base;
      if (argument.code == Code::kIndex || argument.is_errors) {
        locations_.emplace_back();
      } else {
        locations_.push_back(argument.code >= Code::kStore ? output(node) : input(node, side));
      }
    }
    size_locations_ = size_inputs(plan);
    for (Pass& pass : split_into_passes(plan)) kernels_.push_back({.pass = std::move(pass)});
  }

  void run() override {
    RunContext& context = backend_.context();
    context.check_cancelled();
    const Strides domain = measure_domain(plan_, size_locations_, frame_);
    if (domain != domain_) arrange(domain);
    allocate_outputs();
    ++context.statistics.loops_compiled;
    for (const PassKernel& kernel : kernels_) {
      if (kernel.walk->elements > 0) launch(kernel);
    }
  }

  void count_skip() override { ++backend_.context().statistics.loops_skipped; }

 private:
  struct PassKernel {
    Pass pass;
    std::optional<Walk> walk;
    /// The walk that the code was made for.
    std::optional<Walk> form;
    std::vector<Word> words;
    Function function;
  };

  void arrange(const Strides& domain) {
    domain_.reset();
    find_argument_shapes(plan_, domain, shapes_);
    std::vector<PassKernel*> outdated;
    for (PassKernel& kernel : kernels_) {
      const Walk& walk = kernel.walk.emplace(plan_, kernel.pass, domain, shapes_);
      const bool has_code = kernel.form && walk.has_form_of(*kernel.form);
      if (walk.elements > 0 && !has_code) outdated.push_back(&kernel);
    }
    backend_.context().parallel_for(outdated.size(), [&](std::size_t i) {
      PassKernel& kernel = *outdated[i];
      EmittedPass emitted = emit(plan_, kernel.pass, *kernel.walk);
      kernel.function = function_for(backend_.gpu(), emitted.source);
      kernel.words = std::move(emitted.words);
      kernel.form = kernel.walk;
    });
    domain_ = domain;
  }

  void allocate_outputs() {
    for (std::size_t i = 0; i < locations_.size(); ++i) {
      Slot* slot = locations_[i].slot;
      if (slot == nullptr || plan_.arguments[i].code < Code::kStore) continue;
      slot->owned = Array();
      slot->owned = backend_.allocate(shapes_[i], locations_[i].node->dtype());
      slot->array = &slot->owned;
    }
  }

  [[nodiscard]] const Instruction& reduction(const Pass& pass, std::size_t number) const {
    return plan_.kernel.instructions[pass.reductions[number]];
  }

  [[nodiscard]] const void* result_of(const Pass& pass, std::size_t number) const {
    if (pass.is_total) return backend_.scalar_results() + number;
    return frame_.data(locations_[reduction(pass, number).argument]);
  }

  void launch(const PassKernel& kernel) {
    const Pass& pass = kernel.pass;
    const Walk& walk = *kernel.walk;
    const std::int64_t bytes_each = walk.elements * walk.teams.splits * kTotalBytes;
    const bool is_split = walk.teams.splits > 1;
    const std::shared_ptr<void> totals =
        is_split ? backend_.allocate_bytes(pass.reductions.size() * bytes_each) : nullptr;
    for (std::size_t i = 0; i < pass.reductions.size(); ++i) {
      targets_[reduction(pass, i).argument] =
          is_split ? static_cast<std::byte*>(totals.get()) + i * bytes_each : result_of(pass, i);
    }

    Words words;
    words.reserve(kernel.words.size());
    for (const Word& word : kernel.words) words.push_back(value_of(word, walk));
    Array indirect;
    if (words.size() > kMaxWords) {
      indirect = backend_.to_device(Array::view(words));
      words = {word_of(indirect.data())};
    }
    backend_.launch(kernel.function, walk.teams.blocks(walk.elements), std::move(words));
    if (is_split) merge(pass, walk);
    if (pass.is_total) read_scalars(pass);
  }

  // Scalars of one kind are neighbours in memory, and so take one launch.
  void merge(const Pass& pass, const Walk& walk) {
    for (std::size_t first = 0, end = 0; first < pass.reductions.size(); first = end) {
      const TotalKind kind = kind_of(reduction(pass, first));
      end = first + 1;
      while (pass.is_total && end < pass.reductions.size() &&
             kind_of(reduction(pass, end)) == kind) {
        ++end;
      }
      merge_splits(backend_, kind, targets_[reduction(pass, first).argument],
                   walk.elements * static_cast<std::int64_t>(end - first), walk.teams.splits,
                   result_of(pass, first), pass.is_total ? sizeof(Cell) : size_of(kind.dtype));
    }
  }

  void read_scalars(const Pass& pass) {
    backend_.finish();
    for (std::size_t i = 0; i < pass.reductions.size(); ++i) {
      const Instruction& total = reduction(pass, i);
      frame_.cells()[locations_[total.argument].cell].set_from(result_of(pass, i), total.dtype);
      backend_.context().statistics.bytes_from_device += size_of(total.dtype);
    }
  }

  [[nodiscard]] std::int64_t value_of(const Word& word, const Walk& walk) const {
    const Location& location = locations_[word.argument];
    const ArgumentPlace& place = walk.places[word.argument];
    switch (word.kind) {
      case Word::Kind::kElements:
        return walk.elements;
      case Word::Kind::kTerms:
        return walk.terms;
      case Word::Kind::kLanes:
        return walk.teams.lanes;
      case Word::Kind::kSplits:
        return walk.teams.splits;
      case Word::Kind::kFaultClaim:
        return backend_.fault_words()[0];
      case Word::Kind::kFaultReport:
        return backend_.fault_words()[1];
      case Word::Kind::kExtent:
        return walk.extents[word.axis];
      case Word::Kind::kStride:
        return place.strides[word.axis];
      case Word::Kind::kAddress:
        if (location.node == nullptr) return place.offset;
        return word_of(frame_.data(location)) +
               place.offset * static_cast<std::int64_t>(size_of(location.node->dtype()));
      case Word::Kind::kScalar:
        return frame_.cells()[location.cell].get<std::int64_t>();
      case Word::Kind::kTableSize:
        return location.slot->array->shape()[0];
      case Word::Kind::kTableNode:
        return word_of(location.node);
      case Word::Kind::kTarget:
        break;
    }
    return word_of(targets_[word.argument]);
  }

  const LoopPlan& plan_;
  Backend& backend_;
  // Per argument.
  std::vector<Location> locations_;
  std::vector<Shape> shapes_;
  std::vector<const void*> targets_;

  std::vector<Location> size_locations_;
  std::optional<Strides> domain_;
  std::vector<PassKernel> kernels_;
};

}  // namespace

bool has_device_form(const LoopPlan& loop) {
  const std::vector<Instruction>& code = loop.kernel.instructions;
  return code.size() <= kMaxInstructions && std::ranges::all_of(code, [](const Instruction& i) {
           return i.code != Code::kApply || !i.op->elementwise.is_cpu_only;
         });
}

std::unique_ptr<Step> make_loop_step(const LoopPlan& loop, Frame& frame, Backend& backend) {
  return std::make_unique<DeviceLoopStep>(loop, frame, backend);
}

}  // namespace stitch::detail::cuda
