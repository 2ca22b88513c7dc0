#pragma once

#include <fmt/core.h>
#include <stitch/c.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "support/host/float_mode.h"

// What every function of the C interface does: check its arguments, and turn exceptions into
// statuses.

namespace stitch::c {

class ArgumentError : public Error {
 public:
  using Error::Error;
};

class BufferError : public Error {
 public:
  using Error::Error;
};

/// A call has failed within a callback, which has returned its status.
class PassedOnError : public Error {
 public:
  PassedOnError(stitch_status failure, const std::string& message)
      : Error(message), status(failure) {}
  stitch_status status;
};

/// How many calls have failed on this thread, and the status of the last.
struct Failures {
  std::uint64_t count = 0;
  stitch_status last = STITCH_OK;
};
Failures failures_so_far();

/// Keeps the message of the exception in flight for `stitch_message`, and gives its status.
stitch_status report_exception(const char* call) noexcept;

template <class Body>
stitch_status guarded(const char* call, Body body) noexcept {
  const support::StandardFloatMode float_mode;
  try {
    body();
    return STITCH_OK;
  } catch (...) {
    return report_exception(call);
  }
}

[[noreturn]] void throw_null(const char* name);
void require_count(const char* name, std::size_t count);
void require_index(std::size_t index, std::size_t count);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw_null(name);
  return *pointer;
}

/// As `guarded`, for a call that makes one thing, which is zero after a failure.
template <class T, class Body>
stitch_status making(const char* call, T* made, Body body) noexcept {
  return guarded(call, [&] {
    required(made, "the place for the result");
    try {
      *made = body();
    } catch (...) {
      *made = {};  // No sooner, as it may also be an operand.
      throw;
    }
  });
}

template <class T>
std::span<T> listed(T* items, std::size_t count, const char* name) {
  require_count(name, count);
  if (count > 0) required(items, name);
  return {items, count};
}

inline std::string text_of(const char* text, const char* name) { return &required(text, name); }
inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

/// The C++ enumerator at the position that a C constant gives.
template <class Enum>
Enum chosen(int choice, const char* name, std::initializer_list<Enum> choices) {
  if (choice >= 0 && choice < std::ssize(choices)) return choices.begin()[choice];
  throw ArgumentError(fmt::format("{} is {}, but its constants in stitch/c.h go from 0 to {}", name,
                                  choice, choices.size() - 1));
}

/// Throws unless `size` can be that of a struct which had `first_size` when it was introduced.
void require_struct_size(const char* name, std::size_t size, std::size_t first_size);

/// A struct that may grow, with zeros for the fields that the caller's header lacks. Once it has
/// grown, pass the size that it had at first.
template <class T>
T read_struct(const T* given, const char* name, std::size_t first_size = sizeof(T)) {
  T known{};
  if (given == nullptr) return known;
  require_struct_size(name, given->size, first_size);
  const std::span bytes(reinterpret_cast<const char*>(given), given->size);
  const std::size_t shared = std::min(bytes.size(), sizeof known);
  if (std::ranges::any_of(bytes.subspan(shared), [](char byte) { return byte != 0; })) {
    throw ArgumentError(fmt::format(
        "a field of {} is set that stitch {} does not have; use a newer library, or leave it zero",
        name, stitch_version()));
  }
  std::memcpy(&known, given, shared);
  return known;
}

/// Writes the fields that both the caller's header and ours have.
template <class T>
void write_struct(T content, T* place, const char* name, std::size_t first_size = sizeof(T)) {
  content.size = required(place, name).size;
  require_struct_size(name, content.size, first_size);
  std::memcpy(place, &content, std::min(content.size, sizeof content));
}

}  // namespace stitch::c
