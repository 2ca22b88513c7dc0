#include "tests/fit/formats/hs3_text.h"

namespace stitch::fit {
namespace {

struct TypeCase {
  std::string name;
  std::string fields;
  double nll;
};

constexpr std::string_view kTypeMembers = R"(,
 {"name": "g", "type": "gaussian_dist", "x": "x", "mean": "a", "sigma": "b"},
 {"name": "gy", "type": "gaussian_dist", "x": "x", "mean": "a", "sigma": "y"},
 {"name": "e", "type": "exponential_dist", "x": "x", "c": "f"},
 {"name": "ey", "type": "exponential_dist", "x": "y", "c": "f"},
 {"name": "u", "type": "uniform_dist", "x": ["x"]},
 {"name": "n", "type": "extend_pdf", "pdf": "g", "norm": "a"},
 {"name": "r", "type": "gauss_model_function", "x": "x", "mean": "f", "sigma": "b"})";

// The losses are from RooFit 6.38. Those of Polynomial, IntegerDivision, PerEventError and
// Multivariate are from integrals, as RooFit fails to import or to normalise them. That of Poisson
// sums over 1 to 9, where RooFit would round the range out to 0.
const std::vector<TypeCase> kCases{
    {"Bifurcated", R"("type": "bifurkated_gaussian_dist", "x": "x", "mean": "a", "sigmaL": "b",
        "sigmaR": "2.5")",
     11.757390775},
    {"LogNormal", R"("type": "lognormal_dist", "x": "x", "mu": "b", "sigma": "f")", 20.705264174},
    {"Uniform", R"("type": "uniform_dist", "x": ["x", "y"])", 14.451858789},
    {"Polynomial", R"("type": "polynomial_dist", "x": "x", "coefficients": ["1.0", "0.0", "f"])",
     13.952552647},
    {"Chebyshev", R"("type": "chebychev_dist", "x": "x", "coefficients": ["f", -0.2])",
     11.274741832},
    {"Bernstein", R"("type": "bernstein_poly_dist", "x": "x", "coefficients": ["a", "f", "b"])",
     11.055059522},
    {"Argus", R"("type": "ARGUS_dist", "mass": "x", "resonance": 9.5, "slope": -3.0, "power": "f")",
     15.997282365},
    {"RightTail", R"("type": "crystalball_dist", "m": "x", "m0": "a", "sigma": "b", "alpha": -0.8,
        "n": 3.0)",
     11.780998459},
    {"TwoTails", R"("type": "crystalball_doublesided_dist", "m": "x", "m0": "a", "sigma_L": "b",
        "alpha_L": 0.9, "n_L": 2.0, "sigma_R": 1.0, "alpha_R": 1.1, "n_R": 4.0)",
     12.239332974},
    {"Landau", R"("type": "landau_dist", "x": "x", "mean": "a", "sigma": "b")", 11.399009204},
    {"Gamma", R"("type": "gamma_dist", "x": "x", "gamma": "a", "beta": "b", "mu": 0.25)",
     12.637215135},
    {"Poisson", R"("type": "poisson_dist", "x": "x", "mean": "a", "integer": true)", 11.521171877},
    {"SwappedGaussian", R"("type": "normal_dist", "x": "a", "mean": "x", "sigma": "b")",
     13.238745331},
    {"IntegerDivision", R"("type": "generic_dist", "expression": "1/2 + x^2*TMath::Pi() + b")",
     15.145969406},
    {"Extension", R"("type": "extend_pdf", "pdf": "g", "norm": "a")", 10.307273525},
    {"Fractions", R"("type": "mixture_dist", "summands": ["g", "e", "u"],
        "coefficients": ["f", 0.5], "extended": false)",
     11.050415634},
    {"SharedObservable", R"("type": "product_dist", "factors": ["g", "e"])", 14.243428340},
    {"WidthFromAnObservable", R"("type": "gaussian_dist", "x": "x", "mean": "a", "sigma": "y")",
     14.808938254},
    {"PerEventError", R"("type": "product_dist", "factors": ["gy", "ey"])", 14.671319413},
    {"ExtendedFactor", R"("type": "product_dist", "factors": ["n", "ey"])", 13.847785705},
    {"Efficiency", R"("type": "efficiency_product_pdf_dist", "pdf": "g", "eff": "ramp")",
     13.862623374},
    {"Template", R"("type": "histogram_dist", "data": {"axes": [{"name": "x",
        "edges": [0.5, 2.5, 3.5, 9.5]}], "contents": [3, 5, 4]})",
     11.626025553},
    {"Decay",
     R"("type": "decay_dist", "t": "x", "tau": "a", "decayType": 0, "resolutionModel": "r")",
     11.002872514},
    {"Multivariate", R"("type": "multivariate_normal_dist", "x": ["x", "y"], "mean": ["a", "b"],
        "covariances": [[4.0, 0.5], [0.5, 1.0]])",
     14.839125791},
};

class Hs3Type : public testing::TestWithParam<TypeCase> {
 protected:
  static Model read() {
    return read_text(hs3_text(model_of(GetParam().fields).append(kTypeMembers)),
                     {.as_written = true});
  }
};

TEST_P(Hs3Type, GivesRooFitsLoss) { EXPECT_NEAR(read().loss.value(), GetParam().nll, 2e-6); }

TEST_P(Hs3Type, IsWrittenSoThatBothDialectsAgree) {
  const test::TemporaryFolder folder;
  write_hs3(folder.path() / "model.json", read().loss);
  for (const Dialect dialect : {Dialect::kStandard, Dialect::kRooFit}) {
    EXPECT_NEAR(read_model(folder.path() / "model.json", {.dialect = dialect}).loss.value(),
                GetParam().nll, 2e-6);
  }
}

INSTANTIATE_TEST_SUITE_P(, Hs3Type, testing::ValuesIn(kCases),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace stitch::fit
