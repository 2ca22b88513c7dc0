#include <stitch/fit/line_shapes.h>

#include "fit/src/likelihood/require.h"
#include "fit/src/model/amplitudes/algebra.h"
#include "fit/src/model/quantity_node.h"

// Let G hold the couplings with a row for each pole, D be the diagonal matrix of mass^2 - s, and
// R = i factor rho. Then 1 - i K rho = (1 - background R) - G' D^-1 G R, and Woodbury's identity
// gives, with B = (1 - background R)^-1:
//
//     (1 - i K rho)^-1 G' D^-1 = B G' (D - G R B G')^-1
//     (1 - i K rho)^-1         = B + B G' (D - G R B G')^-1 G R B
//
// Neither side on the right has D^-1. F is a sum of their columns with the production's couplings,
// so for a fixed K they are computed once for each event.

namespace stitch::fit {

using namespace algebra;

namespace {

using ComplexRow = std::vector<ComplexQuantity>;
using ComplexRows = std::vector<ComplexRow>;

template <class Entry>
ComplexRows matrix_of(std::size_t rows, std::size_t columns, const Entry& entry) {
  ComplexRows matrix(rows);
  for (std::size_t i = 0; i < rows; ++i) {
    for (std::size_t j = 0; j < columns; ++j) matrix[i].push_back(entry(i, j));
  }
  return matrix;
}

/// `b` has `columns` columns, which it cannot show if it has no rows.
ComplexRows matrix_product(const ComplexRows& a, const ComplexRows& b, std::size_t columns) {
  return matrix_of(a.size(), columns, [&](std::size_t i, std::size_t j) {
    ComplexQuantity sum = 0.0;
    for (std::size_t k = 0; k < b.size(); ++k) sum = sum + a[i][k] * b[k][j];
    return sum;
  });
}

// Gauss-Jordan elimination, in place. It needs no exchange of rows, since each pivot is the
// denominator of a model with fewer poles or channels, which an open channel keeps from 0.
ComplexRows matrix_inverse(ComplexRows a) {
  for (std::size_t k = 0; k < a.size(); ++k) {
    const ComplexQuantity inverse = 1.0 / std::exchange(a[k][k], 1.0);
    for (ComplexQuantity& entry : a[k]) entry = entry * inverse;
    for (std::size_t i = 0; i < a.size(); ++i) {
      if (i == k) continue;
      const ComplexQuantity multiple = std::exchange(a[i][k], 0.0);
      for (std::size_t j = 0; j < a.size(); ++j) a[i][j] = a[i][j] - multiple * a[k][j];
    }
  }
  return a;
}

void check_background(const std::vector<std::vector<Quantity>>& background, std::size_t channels) {
  const auto is_full = [&](const auto& row) { return row.size() == channels; };
  require(is_full(background) && std::ranges::all_of(background, is_full),
          "KMatrix: the background must have a row and a column for each of the {} channels",
          channels);
  for (std::size_t i = 0; i < channels; ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      const Quantity& entry = background[i][j];
      const Quantity& mirrored = background[j][i];
      require(entry.is(mirrored) || (is_number(entry) && is_number(mirrored, entry.value())),
              "KMatrix: the background must be symmetric, but its entries [{0}][{1}] and "
              "[{1}][{0}] differ; give the same number or object for both",
              i, j);
    }
  }
}

void check_channel_index(std::size_t channel, std::size_t channels) {
  require(channel < channels, "KMatrix: there is no channel {}; the {} channels count from 0",
          channel, channels);
}

}  // namespace

KMatrix::KMatrix(const Quantity& s, const std::vector<ComplexQuantity>& phase_space,
                 std::vector<Pole> poles, std::vector<std::vector<Quantity>> background,
                 Quantity factor)
    : poles_(std::move(poles)), background_(std::move(background)), factor_(std::move(factor)) {
  const std::size_t channels = phase_space.size();
  const std::size_t count = poles_.size();
  require(channels > 0, "KMatrix: there are no channels");
  for (std::size_t a = 0; a < count; ++a) {
    require(poles_[a].couplings.size() == channels,
            "KMatrix: pole {} has {} couplings for {} channels; give one for each", a,
            poles_[a].couplings.size(), channels);
  }
  if (background_.empty()) background_.assign(channels, std::vector<Quantity>(channels, 0.0));
  check_background(background_, channels);

  using Index = std::size_t;
  const ComplexRow r = transformed(
      phase_space, [&](const ComplexQuantity& rho) { return ComplexQuantity(0, factor_) * rho; });
  const ComplexRows b = matrix_inverse(matrix_of(channels, channels, [&](Index i, Index j) {
    return (i == j ? 1.0 : 0.0) - background_[i][j] * r[j];
  }));
  const ComplexRows g_transposed = matrix_of(
      channels, count, [&](Index i, Index a) { return ComplexQuantity(poles_[a].couplings[i]); });
  const ComplexRows grb = matrix_product(
      matrix_of(count, channels, [&](Index a, Index i) { return g_transposed[i][a] * r[i]; }), b,
      channels);
  const ComplexRows loops = matrix_product(grb, g_transposed, count);
  const ComplexRows propagator = matrix_inverse(matrix_of(count, count, [&](Index a, Index c) {
    // The loops are symmetric, and half of them are enough.
    return (a == c ? minus(squared(poles_[a].mass), s) : 0.0) -
           loops[std::min(a, c)][std::max(a, c)];
  }));
  from_poles_ = matrix_product(matrix_product(b, g_transposed, count), propagator, count);
  const ComplexRows rescattered = matrix_product(from_poles_, grb, channels);
  from_channels_ =
      matrix_of(channels, channels, [&](Index i, Index j) { return b[i][j] + rescattered[i][j]; });
}

// A column of K has the form of a production vector.
ComplexQuantity KMatrix::scattering(std::size_t to, std::size_t from) const {
  check_channel_index(from, background_.size());
  const ComplexRow betas =
      transformed(poles_, [&](const Pole& pole) { return ComplexQuantity(pole.couplings[from]); });
  return factor_ * production(to, betas, {background_[from].begin(), background_[from].end()});
}

ComplexQuantity KMatrix::production(std::size_t channel, const std::vector<ComplexQuantity>& betas,
                                    const std::vector<ComplexQuantity>& background) const {
  const std::size_t channels = background_.size();
  check_channel_index(channel, channels);
  require(betas.size() == poles_.size(),
          "KMatrix: there are {} betas for {} poles; give one for each", betas.size(),
          poles_.size());
  require(background.empty() || background.size() == channels,
          "KMatrix: the production's background has {} terms for {} channels; give one for each",
          background.size(), channels);
  ComplexQuantity sum = 0.0;
  for (std::size_t a = 0; a < betas.size(); ++a) sum = sum + betas[a] * from_poles_[channel][a];
  for (std::size_t j = 0; j < background.size(); ++j) {
    sum = sum + background[j] * from_channels_[channel][j];
  }
  return sum;
}

}  // namespace stitch::fit
