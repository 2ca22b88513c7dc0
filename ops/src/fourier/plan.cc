#include "ops/src/fourier/plan.h"

#include <algorithm>
#include <mutex>
#include <numbers>
#include <vector>

#include "ops/src/fourier/transformer.h"

namespace stitch::detail {
namespace {

// KissFFT takes time in proportion to each prime factor above 5.
bool has_small_factors(std::int64_t length) {
  constexpr std::int64_t kMostSlowFactors = 24;
  std::int64_t total = 0;
  for (std::int64_t factor = 2; factor <= kMostSlowFactors; ++factor) {
    for (; length % factor == 0; length /= factor) total += factor > 5 ? factor : 0;
  }
  return length == 1 && total <= kMostSlowFactors;
}

// The smallest product of twos, threes and fives that is at least `length`.
std::int64_t next_quick_length(std::int64_t length) {
  std::int64_t best = 2 * length;
  for (std::int64_t fives = 1; fives < best; fives *= 5) {
    for (std::int64_t odd = fives; odd < best; odd *= 3) {
      std::int64_t product = odd;
      while (product < length) product *= 2;
      best = std::min(best, product);
    }
  }
  return best;
}

std::unique_ptr<Transformer> make_transformer(const FourierPlan::Key& key) {
  if (!key.is_in_lanes) return std::make_unique<TransformerOn<double>>(key);
  return widest_fourier_kernels().in_lanes(key);
}

// Nobody waits for the lock, as a thread that held it may have been left behind by a fork.
class IdlePlans {
 public:
  // It is never destroyed, since other threads may still be at work when the process exits.
  static IdlePlans& shared() {
    static auto* plans = new IdlePlans;
    return *plans;
  }

  std::unique_ptr<Transformer> take(const FourierPlan::Key& key) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      const auto found = std::ranges::find(plans_.rbegin(), plans_.rend(), key, &Plan::key);
      if (found != plans_.rend()) {
        std::unique_ptr<Transformer> transformer = std::move(found->transformer);
        plans_.erase(std::next(found).base());
        bytes_ -= transformer->bytes();
        return transformer;
      }
    }
    return make_transformer(key);
  }

  void give_back(const FourierPlan::Key& key, std::unique_ptr<Transformer> transformer) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || transformer->bytes() > kMostBytes) return;
    bytes_ += transformer->bytes();
    plans_.push_back({key, std::move(transformer)});
    while (bytes_ > kMostBytes || plans_.size() > kMostPlans) {
      bytes_ -= plans_.front().transformer->bytes();
      plans_.erase(plans_.begin());
    }
  }

 private:
  // With this room, giving back never allocates, and so cannot throw.
  IdlePlans() { plans_.reserve(kMostPlans + 1); }

  struct Plan {
    FourierPlan::Key key{};
    std::unique_ptr<Transformer> transformer;
  };

  static constexpr std::size_t kMostBytes = std::size_t{128} << 20U;
  static constexpr std::size_t kMostPlans = 64;

  std::mutex mutex_;
  std::vector<Plan> plans_;  // The latest last.
  std::size_t bytes_ = 0;
};

}  // namespace

Phasor unit_root(std::int64_t numerator, std::int64_t denominator) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator) /
                             static_cast<double>(denominator));
}

std::int64_t factor_up_to_root(std::int64_t length) {
  auto factor = static_cast<std::int64_t>(std::sqrt(length));
  while (length % factor != 0) --factor;
  return factor;
}

std::int64_t working_length(std::int64_t length) {
  if (has_small_factors(length)) return length;
  const std::int64_t least = 2 * length - 1;
  // A long convolution is made to suit MatrixTransform.
  const std::int64_t unit = least > kLongestCachedGroup ? kFourierTile : 1;
  return unit * next_quick_length((least + unit - 1) / unit);
}

FourierKernels widest_fourier_kernels() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return avx512_fourier_kernels();
  if (__builtin_cpu_supports("avx2")) return avx2_fourier_kernels();
#endif
  return fourier_kernels_on<FourierLanes<2>>();
}

FourierPlan::FourierPlan(const Key& key) : key_(key), transformer_(IdlePlans::shared().take(key)) {}

FourierPlan::~FourierPlan() { IdlePlans::shared().give_back(key_, std::move(transformer_)); }

}  // namespace stitch::detail
