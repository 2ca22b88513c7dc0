#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <numeric>

#include "executor/src/kernel/accumulator.h"
#include "executor/src/run/loop.h"
#include "graph/src/stop_check.h"
#include "ops/src/shapes/strided.h"
#include "support/lapack/weighted_dots.h"

// Tasks divide the rows, and each adds its blocks to a copy of the results. Large results allow few
// copies, so threads also share the products of one block. Neither changes the order of any sum.

namespace stitch::detail {
namespace {

using blas::WeightedDots;

// The panel of a few columns stays in the second-level cache. With more, the products need blocks
// of some length, until memory becomes the limit.
constexpr std::int64_t kCachedPanelDoubles = 1 << 15;
constexpr std::int64_t kUsualGramBlock = 512;
constexpr std::int64_t kMaxPanelDoubles = 1 << 22;
// For the copies of all tasks but the first, which adds to the results themselves.
constexpr std::int64_t kMaxCopiedDoubles = 1 << 23;
// Clearing and adding a copy takes as long as the products of 30 rows, or of 200 beyond the caches.
constexpr std::int64_t kEntriesPerTaskRow = 8;
constexpr std::int64_t kAmpleTaskRows = 4096;
// In multiply-adds per block.
constexpr double kMinSharedProducts = 4e6;
// This many tasks keep the threads busy by themselves.
constexpr std::int64_t kMinUnsharedTasks = 128;
constexpr std::int64_t kMirroredTile = 32;

std::int64_t round_up(std::int64_t size, std::int64_t unit) {
  return (size + unit - 1) / unit * unit;
}

std::int64_t gram_block_for(std::int64_t columns) {
  const std::int64_t cached = kCachedPanelDoubles / columns / kUsualGramBlock * kUsualGramBlock;
  const std::int64_t most = round_up(kMaxPanelDoubles / columns + 1, WeightedDots::kAlignment);
  return std::min(std::clamp(cached, kUsualGramBlock, kMaxElementsPerCall), most);
}

void mirror_lower_triangle(double* matrix, std::int64_t size) {
  for (std::int64_t first = 0; first < size; first += kMirroredTile) {
    for (std::int64_t j = 0; j < first + kMirroredTile; ++j) {
      for (std::int64_t i = std::max(first, j + 1); i < std::min(first + kMirroredTile, size); ++i)
        matrix[j * size + i] = matrix[i * size + j];
    }
  }
}

class GramStep final : public Step {
 public:
  GramStep(const GramPlan& plan, Frame& frame, RunContext& context)
      : Step(frame), plan_(plan), context_(context), domains_(plan.loops.size()) {
    for (const GramPlan::Loop& part : plan.loops) {
      const Step& loop = loops_.emplace_back(part.plan, frame, context);
      const auto append = [](auto& to, const auto& from) {
        to.insert(to.end(), from.begin(), from.end());
      };
      append(read_cells, loop.read_cells);
      append(reads, loop.reads);
      append(read_sides, loop.read_sides);
      append(writes, loop.writes);
      append(written_cells, loop.written_cells);
    }
    for (const GramPlan::Gram& gram : plan.grams) products_.push_back({output(*gram.node)});
  }

  void run() override {
    for (std::size_t i = 0; i < loops_.size(); ++i) {
      const Strides domain = loops_[i].measure();
      if (std::exchange(domains_[i], domain) != domain) is_arranged_ = false;
    }
    if (!is_arranged_) arrange();
    std::vector<LoopWalk> walks;
    walks.reserve(loops_.size());
    for (LoopStep& loop : loops_) walks.push_back(loop.start());
    for (Product& product : products_) start(product);

    std::atomic<const LoopStep*> failed = nullptr;
    context_.parallel_for(task_count_, [&](std::size_t task) {
      if (const LoopStep* loop = run_task(walks, static_cast<std::int64_t>(task))) failed = loop;
    });
    if (failed != nullptr) throw_bad_index(*failed);
    work = 0;
    for (LoopStep& loop : loops_) {
      loop.finish();
      work += loop.work;
    }
    for (Product& product : products_) finish(product);
  }

  void count_skip() override { context_.counts().loops_skipped += loops_.size(); }

 private:
  struct Product {
    Location result;
    bool is_symmetric = false;
    // Where the columns start in the panel.
    std::int64_t weights = 0;
    std::vector<std::int64_t> left;
    std::vector<std::int64_t> right;
    // During a run.
    double* totals = nullptr;
    Array copies;

    [[nodiscard]] std::int64_t size() const { return std::ssize(left) * std::ssize(right); }
    [[nodiscard]] double* totals_of(std::int64_t task) {
      return task == 0 ? totals : copies.mutable_values<double>().data() + (task - 1) * size();
    }
  };

  // How many columns each of a loop's parts has.
  [[nodiscard]] std::int64_t width(std::size_t loop) const {
    const Shape domain =
        shape_of(std::span(domains_[loop]).first(plan_.loops[loop].plan.domain.rank()));
    return with_dim(domain, plan_.loops[loop].row_axis, 1).element_count();
  }

  [[nodiscard]] std::int64_t columns_of(std::size_t loop) const {
    return width(loop) *
           std::ranges::count(plan_.loops[loop].plan.arguments, true, &LoopArgument::is_columns);
  }

  void arrange() {
    rows_ = domains_[0][plan_.loops[0].row_axis];
    columns_ = 0;
    for (std::size_t i = 0; i < loops_.size(); ++i) {
      if (const std::int64_t rows = domains_[i][plan_.loops[i].row_axis]; rows != rows_) {
        throw ShapeError(fmt::format(
            "{}: the weights and all parts must have as many rows, but there are {} and {}",
            describe(*plan_.grams[0].node), rows_, rows));
      }
      columns_ += columns_of(i);
    }
    block_ = std::min(gram_block_for(columns_), round_up(rows_ + 1, WeightedDots::kAlignment));
    stride_ = Panel::stride_for(block_);
    const std::int64_t task_length = choose_task_length();
    task_count_ = (rows_ + task_length - 1) / task_length;

    std::int64_t first = 0;
    for (std::size_t i = 0; i < loops_.size(); first += columns_of(i++) * stride_) {
      loops_[i].arrange(domains_[i],
                        RowLayout{plan_.loops[i].row_axis, task_length, first, stride_});
    }
    for (std::size_t i = 0; i < products_.size(); ++i) find_columns(plan_.grams[i], products_[i]);
    is_arranged_ = true;
  }

  [[nodiscard]] std::int64_t choose_task_length() const {
    double entries = 0;
    for (const GramPlan::Gram& gram : plan_.grams) {
      std::array<double, 2> sides{};
      for (std::int64_t i = 1; i < std::ssize(gram.operands); ++i)
        sides[i > gram.node->ints()[0] ? 1 : 0] +=
            static_cast<double>(width(gram.operands[i].loop));
      entries += sides[0] * (sides[1] > 0 ? sides[1] : sides[0]);
    }
    double cost = entries / 2;
    std::size_t arguments = 0;
    for (std::size_t i = 0; i < loops_.size(); ++i) {
      cost += static_cast<double>(loops_[i].cost()) * static_cast<double>(width(i));
      arguments += plan_.loops[i].plan.arguments.size();
    }
    const std::int64_t tasks =
        std::min(tasks_for(cost * static_cast<double>(rows_), arguments),
                 1 + static_cast<std::int64_t>(kMaxCopiedDoubles / (entries + 1)));
    const auto least =
        static_cast<std::int64_t>(std::min<double>(entries / kEntriesPerTaskRow, kAmpleTaskRows));
    return round_up(std::max({(rows_ + tasks - 1) / tasks, least, std::int64_t{1}}),
                    kUsualGramBlock);
  }

  void find_columns(const GramPlan::Gram& gram, Product& product) const {
    const auto start_of = [&](const GramPlan::Operand& operand) {
      return loops_[operand.loop].layout().places[operand.argument].offset;
    };
    product.weights = start_of(gram.operands[0]);
    product.left.clear();
    product.right.clear();
    const std::int64_t last_left = gram.node->ints()[0];
    for (std::int64_t i = 1; i < std::ssize(gram.operands); ++i) {
      std::vector<std::int64_t>& starts = i > last_left ? product.right : product.left;
      for (std::int64_t k = 0, end = width(gram.operands[i].loop); k < end; ++k)
        starts.push_back(start_of(gram.operands[i]) + k * stride_);
    }
    product.is_symmetric = last_left + 1 == std::ssize(gram.operands);
    if (product.is_symmetric) product.right = product.left;
  }

  void start(Product& product) const {
    product.totals = static_cast<double*>(product.result.slot->prepare(
        {std::ssize(product.left), std::ssize(product.right)}, DType::kFloat64));
    if (task_count_ == 0) std::fill_n(product.totals, product.size(), 0.0);
    if (task_count_ > 1) product.copies = Array::uninitialized({task_count_ - 1, product.size()});
  }

  // Returns the loop in which an index was outside its table, if any.
  const LoopStep* run_task(std::span<const LoopWalk> walks, std::int64_t task) {
    Panel panel;
    panel.reserve(columns_ * stride_);
    std::vector<TaskWalk> task_walks(walks.size());
    for (std::size_t i = 0; i < walks.size(); ++i) {
      if (walks[i].layout.task_count > 0) task_walks[i].start(walks[i], task, panel.data());
    }
    for (Product& product : products_) std::fill_n(product.totals_of(task), product.size(), 0.0);

    // The first loop has the weights, and so is never empty.
    for (std::int64_t left = walks[0].layout.length_of(task); left > 0; left -= block_) {
      throw_if_asked_to_stop();
      const std::int64_t count = std::min(block_, left);
      for (std::size_t i = 0; i < walks.size(); ++i) {
        if (walks[i].layout.task_count == 0) continue;
        if (!task_walks[i].run(count)) return &loops_[i];
        task_walks[i].advance(count);
      }
      const std::int64_t length = round_up(count, WeightedDots::kAlignment);
      for (std::int64_t column = 0; column < columns_ && count < length; ++column)
        std::fill_n(panel.data() + column * stride_ + count, length - count, 0.0);
      for (Product& product : products_) add_block(product, panel, length, product.totals_of(task));
    }
    return nullptr;
  }

  void add_block(const Product& product, const Panel& panel, std::int64_t length,
                 double* totals) const {
    WeightedDots dots{.panel = panel.data(),
                      .length = length,
                      .weights = product.weights,
                      .left = product.left,
                      .right = product.right,
                      .is_triangular = product.is_symmetric,
                      .totals = totals,
                      .left_stride = std::ssize(product.right),
                      .right_stride = 1};
    if (dots.left.size() > dots.right.size()) {
      std::swap(dots.left, dots.right);
      std::swap(dots.left_stride, dots.right_stride);
    }
    const std::int64_t strips =
        round_up(std::ssize(dots.left), WeightedDots::kStrip) / WeightedDots::kStrip;
    // The last strips of a triangle are the longest, so they go first.
    const auto add_strip = [&](std::size_t i) {
      context_.check_cancelled();
      add_weighted_dots(dots, strips - 1 - static_cast<std::int64_t>(i));
    };
    const bool is_shared =
        task_count_ < kMinUnsharedTasks &&
        static_cast<double>(product.size()) * static_cast<double>(length) >= kMinSharedProducts;
    if (is_shared) return context_.parallel_for(strips, add_strip);
    for (std::int64_t i = 0; i < strips; ++i) add_strip(i);
  }

  [[noreturn]] void throw_bad_index(const LoopStep& loop) const {
    loop.throw_bad_index([&](const LoopWalk& again) {
      Panel panel;
      panel.reserve(columns_ * stride_);
      TaskWalk walk;
      walk.start(again, 0, panel.data());
      for (std::int64_t left = rows_; left > 0; left -= block_) {
        std::ignore = walk.run(std::min(block_, left));
        walk.advance(block_);
      }
    });
  }

  void finish(Product& product) const {
    for (std::int64_t task = 1; task < task_count_; ++task) {
      std::transform(product.totals, product.totals + product.size(), product.totals_of(task),
                     product.totals, std::plus());
    }
    product.copies = Array();
    if (product.is_symmetric) mirror_lower_triangle(product.totals, std::ssize(product.left));
  }

  const GramPlan& plan_;
  RunContext& context_;
  std::deque<LoopStep> loops_;
  std::vector<Product> products_;
  // For the sizes of the last run.
  std::vector<Strides> domains_;
  bool is_arranged_ = false;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;  // Of the panel.
  std::int64_t block_ = 0;
  std::int64_t stride_ = 0;
  std::int64_t task_count_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_step(const GramPlan& plan, Frame& frame, RunContext& context) {
  return std::make_unique<GramStep>(plan, frame, context);
}

}  // namespace stitch::detail
