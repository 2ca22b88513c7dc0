#pragma once

#include <cstdint>
#include <memory>

namespace stitch::detail {

/// The tables and buffers for unscaled transforms of one length, which are computed in double. One
/// thread uses it at a time. Plans that were used lately are kept, within a bound on their memory.
class FourierPlan {
 public:
  /// `length` is at least 1.
  FourierPlan(std::int64_t length, bool is_real);
  FourierPlan(const FourierPlan&) = delete;
  FourierPlan& operator=(const FourierPlan&) = delete;
  ~FourierPlan();

  // Complex numbers are a row of real parts, followed by one of imaginary parts.

  /// For a complex plan. If `is_inverse`, the exponent has the positive sign.
  template <class T>
  void transform(const T* from, T* to, bool is_inverse);
  /// For a real plan: from `length` real numbers to the first length / 2 + 1 of their transform.
  template <class T>
  void transform_real(const T* from, T* to);
  /// The transpose of that.
  template <class T>
  void transform_real_transposed(const T* from, T* to);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace stitch::detail
