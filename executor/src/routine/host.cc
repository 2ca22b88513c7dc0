#include "executor/src/routine/host.h"

#include <algorithm>
#include <utility>

#include "graph/src/arrays/array_access.h"

namespace stitch::detail::routine {

std::vector<Array> Host::run(const CompiledRoutine& code, std::size_t scratch_bytes,
                             const Evaluation& op) {
  constexpr std::int64_t kWordsPerLine = 8;
  std::int64_t words = 0;
  for (const Request& request : requests_) words = std::max(words, request.word_count());
  words += kWordsPerLine - words % kWordsPerLine;
  Array memory = Array::uninitialized({words + scratch_bytes / 8}, DType::kInt64);
  scratch_ = static_cast<std::intptr_t*>(memory.mutable_data()) + words;
  evaluation = &op;
  const bool is_done = code.run(scratch_, serve, this);
  for (Request& request : requests_) {
    std::ranges::fill(request.results, Array());
    request.given.clear();
  }
  if (!is_done) std::rethrow_exception(std::exchange(error_, nullptr));
  return std::move(outputs);
}

// No exception may pass through machine code.
bool Host::serve(void* self, std::int64_t number) {
  Host& host = *static_cast<Host*>(self);
  Request& request = host.requests_[number];
  std::intptr_t* word = host.scratch_ - request.word_count();
  try {
    request.given.clear();
    for (const auto& [type, held] : request.operands) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const void* address = reinterpret_cast<const void*>(*word++);
      request.given.push_back(held != nullptr ? *held
                                              : ArrayAccess::view(type.dtype, address, type.shape));
    }
    request.serve(host, request.given, request.results);
  } catch (...) {
    host.error_ = std::current_exception();
    return false;
  }
  for (const Array& result : request.results)
    *word++ = reinterpret_cast<std::intptr_t>(result.data());
  return true;
}

}  // namespace stitch::detail::routine
