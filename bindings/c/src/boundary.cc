#include "bindings/c/src/boundary.h"

#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/formula.h>

#include <array>
#include <new>

namespace stitch::c {
namespace {

// It never moves, so a caller may take its address before the call that fails.
thread_local std::array<char, 4096> message;
thread_local Failures failures;

// A node records the C++ line that made it, which here is one of the library's own.
void erase_source_lines(std::string& text) {
  for (const std::string_view lead : {" (at ", ", made at "}) {
    for (std::size_t at = text.find(lead); at != std::string::npos; at = text.find(lead, at)) {
      const std::size_t file_end = text.find(':', at);
      const std::size_t end = text.find_first_not_of("0123456789", file_end + 1);
      const std::string_view place = std::string_view(text).substr(0, file_end);
      if ((place.ends_with(".cc") || place.ends_with(".h")) && file_end != std::string::npos &&
          end != std::string::npos && text[end] == ')') {
        text.erase(at, end - at + (lead == " (at " ? 1 : 0));
      } else {
        at += lead.size();
      }
    }
  }
}

template <class Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

stitch_status status_of(const std::exception& error) {
  if (const auto* passed = dynamic_cast<const PassedOnError*>(&error)) return passed->status;
  if (is<ArgumentError>(error)) return STITCH_ERROR_ARGUMENT;
  if (is<BufferError>(error)) return STITCH_ERROR_BUFFER;
  if (is<ShapeError>(error)) return STITCH_ERROR_SHAPE;
  if (is<TypeError>(error)) return STITCH_ERROR_TYPE;
  if (is<GraphError>(error)) return STITCH_ERROR_GRAPH;
  if (is<FeedError>(error)) return STITCH_ERROR_FEED;
  if (is<RunError>(error)) return STITCH_ERROR_RUN;
  if (is<FileError>(error)) return STITCH_ERROR_FILE;
  if (is<fit::FormulaError>(error)) return STITCH_ERROR_FORMULA;
  if (is<fit::ModelError>(error)) return STITCH_ERROR_MODEL;
  if (is<fit::DataError>(error)) return STITCH_ERROR_DATA;
  if (is<DeviceError>(error)) return STITCH_ERROR_DEVICE;
  if (is<std::bad_alloc>(error)) return STITCH_ERROR_MEMORY;
  if (is<Cancelled>(error)) return STITCH_ERROR_CANCELLED;
  return STITCH_ERROR;
}

void keep_text(std::string_view text) {
  message[text.copy(message.data(), message.size() - 1)] = 0;
}

void keep_message(const char* call, const char* cause) noexcept {
  try {
    std::string text = fmt::format("{}: {}", call, cause);
    erase_source_lines(text);
    keep_text(text);
  } catch (const std::bad_alloc&) {
    keep_text(cause);
  }
}

}  // namespace

Failures failures_so_far() { return failures; }

stitch_status report_exception(const char* call) noexcept {
  ++failures.count;
  try {
    throw;
  } catch (const std::exception& error) {
    keep_message(call, is<std::bad_alloc>(error) ? "there is not enough memory" : error.what());
    failures.last = status_of(error);
  } catch (...) {
    keep_message(call, "a callback threw something that is not a std::exception");
    failures.last = STITCH_ERROR;
  }
  return failures.last;
}

void throw_null(const char* name) { throw ArgumentError(fmt::format("{} is null", name)); }

void require_count(const char* name, std::size_t count) {
  // No address space holds more, so this is a negative number or an unset one.
  constexpr std::size_t kMostItems = std::size_t{1} << 48U;
  if (count > kMostItems) {
    throw ArgumentError(fmt::format("{} cannot have {} items; check its count", name,
                                    static_cast<std::int64_t>(count)));
  }
}

void require_index(std::size_t index, std::size_t count) {
  if (index >= count) {
    throw ArgumentError(fmt::format("the index is {}, but there are {} parameters",
                                    static_cast<std::int64_t>(index), count));
  }
}

void require_struct_size(const char* name, std::size_t size, std::size_t first_size) {
  constexpr std::size_t kLargestStruct = 4096;
  if (size < first_size || size > kLargestStruct || size % alignof(std::size_t) != 0) {
    throw ArgumentError(
        fmt::format("the field `size` of {} is {}; set it to the struct's sizeof", name, size));
  }
}

}  // namespace stitch::c

const char* stitch_message() { return stitch::c::message.data(); }

const char* stitch_version() { return STITCH_VERSION; }
