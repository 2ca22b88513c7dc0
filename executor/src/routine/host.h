#pragma once

#include <deque>
#include <exception>

#include "executor/src/kernel/routine.h"

namespace stitch::detail::routine {

/// Does for a running routine what its machine code cannot: allocating, failing, and running the
/// kernels of other ops.
class Host {
 public:
  /// Sets `results`, which hold what it last gave in this run.
  using Service =
      std::function<void(Host&, std::span<const Array> operands, std::span<Array> results)>;

  /// The routine passes an address for each operand, and gets one for each result, in the words
  /// before its scratch memory.
  struct Request {
    struct Operand {
      Type type;
      const Array* held;  ///< In place of the address, if it is the result of a request.
    };

    [[nodiscard]] std::int64_t word_count() const {
      return std::ssize(operands) + std::ssize(results);
    }

    Service serve;
    std::vector<Operand> operands;
    std::vector<Array> results;
    std::vector<Array> given;
  };

  /// Its address stays valid.
  Request& add(Request request) { return requests_.emplace_back(std::move(request)); }
  [[nodiscard]] std::int64_t request_count() const { return std::ssize(requests_); }

  /// Throws what a request has thrown.
  std::vector<Array> run(const CompiledRoutine& code, std::size_t scratch_bytes,
                         const Evaluation& op);

  // For requests.
  const Evaluation* evaluation = nullptr;
  std::vector<Array> outputs;

 private:
  static bool serve(void* self, std::int64_t number);

  std::deque<Request> requests_;
  std::intptr_t* scratch_ = nullptr;
  std::exception_ptr error_;
};

}  // namespace stitch::detail::routine
