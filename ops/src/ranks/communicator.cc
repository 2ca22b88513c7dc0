#include <fmt/core.h>
#include <stitch/ops/communicator.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <numeric>
#include <optional>
#include <string>

#include "support/host/float_mode.h"

// Every collective call starts with a packet of one length, whatever the call is. So any packet
// meets any other: one that reports a failure, or comes from another call, is read as such rather
// than leaving the transport stuck. The packet holds the number of ranks that have failed, a
// fingerprint of the call, and as many values as fit. Any others follow in a second call.

namespace stitch {
namespace {

// Each digit goes with its square. The digits of all ranks are equal only if their variance is 0,
// and with 16 bits both sums are exact on up to two million ranks.
constexpr std::size_t kDigits = 3;
constexpr unsigned kDigitBits = 16;
constexpr std::size_t kHeader = 1 + 2 * kDigits;
constexpr std::size_t kFirstRoom = 256;
constexpr std::size_t kLongestMessage = 4000;

// FNV-1a.
std::uint64_t fingerprint_of(std::size_t count, const RankSumOptions& options) {
  constexpr std::uint64_t kPrime = 0x100000001B3;
  std::uint64_t hash = 0xCBF29CE484222325;
  const std::array sizes = {count, options.reserve};
  for (const std::span<const std::byte> bytes : std::array<std::span<const std::byte>, 3>{
           options.agreed, std::as_bytes(std::span(options.purpose)),
           std::as_bytes(std::span(sizes))}) {
    for (const std::byte byte : bytes) hash = (hash ^ static_cast<std::uint64_t>(byte)) * kPrime;
  }
  return hash ^ (hash >> 32U);
}

std::string message_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

}  // namespace

class Communicator::State {
 public:
  State(int own_rank, int rank_count, Transport transport)
      : rank(own_rank), size(rank_count), transport_(std::move(transport)) {}

  void sum(std::span<double> values, const RankSumOptions& options) {
    const std::exception_ptr failure = fill(options.fill);
    std::ranges::fill(packet_, 0.0);
    packet_[0] = failure ? 1 : 0;
    write_fingerprint(fingerprint_of(values.size(), options));
    const std::span<double> head = values.first(std::min(values.size(), packet_.size() - kHeader));
    std::ranges::copy(head, packet_.begin() + kHeader);
    transport_(packet_);

    if (packet_[0] > 0) share(failure);
    if (!are_fingerprints_equal()) {
      throw_known(fmt::format(
          "the ranks are out of step in {}; all must make the same calls in the same order, with "
          "the same model, parameter values and shapes",
          options.purpose));
    }
    std::copy_n(packet_.begin() + kHeader, head.size(), head.begin());
    if (head.size() < values.size()) transport_(values.subspan(head.size()));
    packet_.resize(std::max(packet_.size(), kHeader + options.reserve));
  }

  const int rank;
  const int size;

 private:
  // A failure that a call within `work` has shared passes on, since the others have left by now.
  // It is known by its message, which callers may have put into another exception.
  std::exception_ptr fill(const std::function<void()>& work) {
    known_failure_.reset();
    std::exception_ptr failure;
    try {
      if (work) work();
    } catch (...) {
      failure = std::current_exception();
      if (known_failure_ && message_of(failure).find(*known_failure_) != std::string::npos) throw;
    }
    known_failure_.reset();
    return failure;
  }

  void write_fingerprint(std::uint64_t fingerprint) {
    for (std::size_t i = 0; i < kDigits; ++i, fingerprint >>= kDigitBits) {
      const auto digit = static_cast<double>(fingerprint % (1U << kDigitBits));
      packet_[1 + 2 * i] = digit;
      packet_[2 + 2 * i] = digit * digit;
    }
  }

  [[nodiscard]] bool are_fingerprints_equal() const {
    for (std::size_t i = 0; i < kDigits; ++i) {
      const auto total = static_cast<std::int64_t>(packet_[1 + 2 * i]);
      const std::int64_t mean = total / size;
      if (total % size != 0 || static_cast<double>(mean * total) != packet_[2 + 2 * i])
        return false;
    }
    return true;
  }

  // Ranks that have not failed get the message of the first that has.
  [[noreturn]] void share(const std::exception_ptr& failure) {
    const std::string own = failure ? message_of(failure) : "";
    std::vector<double> lengths(size);
    if (failure) lengths[rank] = static_cast<double>(std::min(own.size(), kLongestMessage) + 1);
    transport_(lengths);
    const auto length = std::ranges::find_if(lengths, [](double n) { return n > 0; });
    const auto first = length - lengths.begin();
    std::vector<double> letters(static_cast<std::size_t>(*length));
    if (rank == first) std::copy_n(own.begin(), letters.size() - 1, letters.begin());
    transport_(letters);
    if (failure) {
      known_failure_ = own;
      std::rethrow_exception(failure);
    }
    throw_known(
        fmt::format("on rank {}: {}", first, std::string(letters.begin(), letters.end() - 1)));
  }

  [[noreturn]] void throw_known(const std::string& message) {
    known_failure_ = message;
    throw RankError(message);
  }

  Transport transport_;
  std::vector<double> packet_ = std::vector<double>(kHeader + kFirstRoom);
  std::optional<std::string> known_failure_;  // What the last call has thrown.
};

Communicator::Communicator(int rank, int size, Transport transport) {
  if (rank < 0 || rank >= size) {
    throw Error(fmt::format("Communicator: there is no rank {} among {}", rank, size));
  }
  if (!transport) throw Error("Communicator: give a function that sums over the ranks");
  if (size > 1) state_ = std::make_shared<State>(rank, size, std::move(transport));
}

int Communicator::rank() const { return state_ == nullptr ? 0 : state_->rank; }
int Communicator::size() const { return state_ == nullptr ? 1 : state_->size; }

void Communicator::sum(std::span<double> values, const RankSumOptions& options) const {
  const support::StandardFloatMode float_mode;
  if (state_ != nullptr) return state_->sum(values, options);
  if (options.fill) options.fill();
}

std::vector<std::vector<double>> Communicator::gather(std::span<const double> values) const {
  const support::StandardFloatMode float_mode;
  std::vector<double> starts(size() + 1);
  starts[rank() + 1] = static_cast<double>(values.size());
  sum(starts, {.purpose = "gathering"});
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  // Adding -0 changes no number, not even a zero.
  std::vector<double> all(static_cast<std::size_t>(starts.back()), -0.0);
  const auto start = [&](int of) { return all.begin() + static_cast<std::ptrdiff_t>(starts[of]); };
  std::ranges::copy(values, start(rank()));
  sum(all, {.purpose = "gathering"});
  std::vector<std::vector<double>> parts(size());
  for (int r = 0; r < size(); ++r) parts[r].assign(start(r), start(r + 1));
  return parts;
}

void Communicator::together(std::function<void()> work) const {
  sum({}, {.purpose = "ending their work together", .fill = std::move(work)});
}

}  // namespace stitch
