#pragma once

#include <stitch/ops/complex.h>
#include <stitch/ops/shapes.h>

#include <cstdint>
#include <optional>
#include <vector>

// Discrete Fourier transforms with NumPy's conventions: element k of `fft` is the sum over j of
// z[j] exp(-2 pi i j k / n). Any length n of at least 1 takes O(n log n) time.

namespace stitch {

/// Which direction is divided by n, or for kOrtho both by sqrt(n).
enum class FftNorm : std::uint8_t { kBackward, kOrtho, kForward };

struct FftOptions {
  int axis = -1;
  /// The length n, to which the operand is cut or padded with zeros. By default it is that of the
  /// axis, and for `irfft` twice that, less 2.
  std::optional<Extent> length = std::nullopt;
  FftNorm norm = FftNorm::kBackward;
};

STITCH_API Complex fft(const ComplexOperand& z, const FftOptions& options = {});
STITCH_API Complex ifft(const ComplexOperand& z, const FftOptions& options = {});
/// The first n / 2 + 1 elements of the transform of real values. The others are their conjugates.
STITCH_API Complex rfft(const Operand& x, const FftOptions& options = {});
/// The inverse of `rfft`. It ignores the imaginary parts that are zero for all real values.
STITCH_API Value irfft(const ComplexOperand& z, const FftOptions& options = {});

struct FftnOptions {
  /// By default all, or as many last ones as there are lengths.
  std::vector<int> axes = {};
  /// One for each axis, or none.
  Extents lengths = {};
  FftNorm norm = FftNorm::kBackward;
};

/// Transforms along several axes. In the real forms, the last that is listed is the halved one.
STITCH_API Complex fftn(const ComplexOperand& z, const FftnOptions& options = {});
STITCH_API Complex ifftn(const ComplexOperand& z, const FftnOptions& options = {});
STITCH_API Complex rfftn(const Operand& x, const FftnOptions& options = {});
STITCH_API Value irfftn(const ComplexOperand& z, const FftnOptions& options = {});

}  // namespace stitch
