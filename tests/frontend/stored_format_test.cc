#include <stitch/ops/registry.h>

#include <set>
#include <sstream>

#include "graph/src/primitive.h"
#include "tests/support/engines.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

// The file is never written again. With m = 0.5, w = [1, 2, 3] and a true flag, it holds
//   cost = sum((x - m)^2) * cached(m^2) + (a scan for the product of w m) + (a cond for w[2] +
//   w[0]).
TEST(StoredFormat, Version1AlwaysLoads) {
  const Graph graph = load_graph(source_folder() / "tests/data/version_1.stitch",
                                 {.keys = {{"norm", [] { return 0; }}}})
                          .graph;
  const Feed events = {"x", Array::copy({1.0, 2.0})};
  expect_taylor(graph.find("cost"), graph.find("model/mean"), {events}, {5.375, 6, 16});
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate("slope", {events}).item(), 6);
    EXPECT_EQ(session.evaluate("slope", {events, {"model/squares", 1.0}}).item(), 5.5);
    EXPECT_EQ(session.evaluate("cost", {events, {"flag", 0.0}}).item(), 1.375);
  });
}

// Files hold these names, so none may change or go, and nor may the meaning of its settings.
TEST(StoredFormat, KeepsTheNamesOfOps) {
  std::istringstream names(
      "abs acos acosh add after and arange asin asinh assert assign assign_rows atan atan2 atanh "
      "bessel_i "
      "bessel_ie bessel_ke broadcast cast cbrt ceil checkpoint cholesky concatenate cond "
      "constant copysign cos cosh cumsum custom_jvp custom_vjp direction divide element equal "
      "erf erfc erfcx erfinv exp exp2 expm1 faddeeva_imag faddeeva_real floor floor_divide fmod "
      "gate gather hypot identity less less_equal lgamma log log10 log1p log2 log_ndtr "
      "log_ndtr_slope logdet loop lu matmul max maximum min minimum multiply ndtri negate "
      "nonzero normal_shortfall not not_equal or parameter pin pin_with placeholder polygamma "
      "pow random_bits random_key rearrange reciprocal recurrence remainder reshape rint round "
      "scatter searchsorted seed_gate select sign sin sinh size slice solve sqrt stop_gradient "
      "subtract barrier reversible "
      "sparse_matmul sampled_product product_pattern sparse_product gram_pattern sparse_gram "
      "dense_gram gram_diagonal sparse_reach "
      "conv conv_images_gradient conv_filters_gradient max_pool max_unpool average_pool "
      "average_unpool first_occurrences linear_call nonlinear_cotangent unlisted_inputs "
      "linear_solution cholesky_derivative "
      "weighted_gram scatter_set argsort eigh svd qr pinv lstsq shared_among_ties fft "
      "bessel_j legendre gamma_density gammainc_a gammainc_aa gammainc_aaa beta_density betainc_a "
      "betainc_b betainc_aa betainc_ab betainc_bb betainc_aaa betainc_aab betainc_abb betainc_bbb "
      "chunk_ids in_chunks colour_columns locate piecewise cell_moments "
      "sum tan tanh tgamma trunc unslice user_op variable xdivy xlogy zero ");
  // These are never stored.
  std::set<std::string> listed = {"all_reduce",   "look_up_pinned", "call_in_chunks",
                                  "analyse_keys", "run_analysed",   "scatter_into"};
  for (std::string name; names >> name; listed.insert(name)) {
    EXPECT_NE(detail::Primitive::find(name), nullptr) << name;
  }
  for (const detail::Primitive* op : detail::Primitive::all()) {
    // A new entry of the registry has the name of its public function. The stored graph of the next
    // release in tests/compatibility holds it from then on.
    EXPECT_TRUE(listed.contains(std::string(op->name)) || find_elementwise(op->name) != nullptr)
        << "add the new op " << op->name;
  }
}

}  // namespace
}  // namespace stitch::test
