#pragma once

#include <unordered_map>

#include "executor/src/run_context.h"

namespace stitch::detail {

class Request;

/// What a session offers to a kernel. It plans each body at its first call, and keeps the plan.
/// Each step has its own, so that steps can run side by side.
class BodyRuntime final : public Runtime {
 public:
  explicit BodyRuntime(RunContext& context);
  BodyRuntime(const BodyRuntime&) = delete;
  BodyRuntime& operator=(const BodyRuntime&) = delete;
  ~BodyRuntime() override;

  std::span<const Array> call(const Subgraph& body, std::span<const Array> arguments) override;
  std::span<const Array> advance(const Subgraph& body, std::span<Array> arguments,
                                 std::size_t state_count) override;
  void check_cancelled() override { context_.check_cancelled(); }
  void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task) override {
    context_.parallel_for(count, task);
  }
  Array make_stack(const Shape& shape, const Array& entry) override;
  void store_entry(Array& stack, std::int64_t position, const Array& entry) override;

  /// The steps of a body, one per line.
  [[nodiscard]] std::string describe(const Subgraph& body);

 private:
  struct Planned {
    std::unique_ptr<Request> request;
    std::vector<Array> results;
  };
  Planned& planned(const Subgraph& body);

  RunContext& context_;
  std::unordered_map<const Subgraph*, Planned> bodies_;
};

/// Loops trust static sizes, so no kernel may break them. Throws ShapeError if `result` does.
void require_type(const Evaluation& op, const Array& result, const Type& type);

}  // namespace stitch::detail
