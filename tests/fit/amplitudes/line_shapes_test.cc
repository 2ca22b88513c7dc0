// The numbers are from mpmath at 30 digits or more, by the routes that the tests name.

#include <cmath>
#include <complex>

#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

using ComplexNumber = std::complex<double>;
constexpr double kChargedPion = 0.13957;
constexpr double kChargedKaon = 0.493677;

void expect_amplitude(const ComplexQuantity& found, ComplexNumber expected,
                      double tolerance = 1e-13) {
  const ComplexNumber value = found.value();
  EXPECT_LE(std::abs(value - expected), tolerance * std::abs(expected)) << value << expected;
}

TEST(ComplexQuantities, FollowTheStandardLibrary) {
  const ComplexNumber x(0.3, -1.2);
  const ComplexNumber y = std::polar(2.0, 2.5);
  const ComplexNumber i(0, 1);
  const ComplexParameter a("a", x);
  const ComplexParameter b = ComplexParameter::polar("b", 2, 2.5);
  const Parameter r("r", 0.7);
  expect_amplitude((a + b) * conj(a) / (b - r) - 2 / a, (x + y) * conj(x) / (y - 0.7) - 2.0 / x);
  expect_amplitude(exp(-a) + exp(i * r) * b / r, exp(-x) + exp(i * 0.7) * y / 0.7);
  EXPECT_NEAR(norm(a).value(), norm(x), 1e-15);
  EXPECT_NEAR(abs(b).value(), 2, 1e-15);
  EXPECT_NEAR(arg(b).value(), 2.5, 1e-15);

  b.fix(x);
  expect_amplitude(b, x);
  EXPECT_EQ(b.parameters()[1].name(), "b_phase");
  EXPECT_TRUE(b.parameters()[1].is_fixed());
  EXPECT_THAT([&] { a.set_value({5, NAN}); }, Refuses<ModelError>("a_im"));
  expect_amplitude(a, x);
}

// From the spherical Hankel function.
TEST(LineShapes, HaveTheBarrierFactorsOfAnySpin) {
  const std::vector<std::pair<int, double>> rows = {{0, 1},
                                                    {1, 0.4299335803923478},
                                                    {2, 0.4646942498668734},
                                                    {3, 0.5995662048195612},
                                                    {4, 0.7106261942128725},
                                                    {7, 0.8416628169895114}};
  for (const auto& [spin, expected] : rows) {
    EXPECT_NEAR(barrier_factor(spin, Parameter("q", 0.7), 3).value(), expected, 1e-14) << spin;
  }
}

TEST(LineShapes, HaveRunningWidthsOnBothSidesOfTheThreshold) {
  const auto at = [](double s, double mass, int spin) {
    return breit_wigner_amplitude(Parameter("s", s), Parameter("mass", mass), 0.1,
                                  {kChargedKaon, kChargedPion, spin, 3});
  };
  expect_amplitude(at(0.9, 0.892, 1), {-4.562199998368839, 4.78668675707224});
  expect_amplitude(at(1.7, 1.43, 2), {2.638859085627111, 0.8291606278348929});
  expect_amplitude(at(2.2, 1.43, 0), {-3.450310706641955, 3.215753881636101});
  expect_amplitude(at(0.9, 0.6, 1), {-0.2660617558947029, 0.6495522283933667});
  expect_amplitude(at(0.3, 0.892, 1), 2.017495722909067);
  expect_amplitude(at(0.1, 0.892, 3), 1.43747556291543);
  expect_amplitude(breit_wigner_amplitude(3, 2, 0.5), {0.5, 0.5});
}

// From the dispersion integral of the running width, subtracted twice at the mass.
TEST(LineShapes, GiveTheDispersiveRho) {
  const auto at = [](double s) {
    return gounaris_sakurai_amplitude(s, 0.775, 0.149, {kChargedPion, kChargedPion, 1});
  };
  expect_amplitude(at(0.05), 1.823502978491523, 1e-12);
  expect_amplitude(at(0.3), {3.451561458659304, 0.5041701043410443}, 1e-12);
  expect_amplitude(at(0.6), {0.05131587701362367, 9.468588891894172}, 1e-12);
  expect_amplitude(at(1.5), {-1.110965580086595, 0.4247887968529338}, 1e-12);
}

std::vector<ComplexQuantity> pions_and_kaons(const Quantity& s) {
  return {phase_space_factor(s, {kChargedPion, kChargedPion}),
          phase_space_factor(s, {kChargedKaon, kChargedKaon})};
}

TEST(LineShapes, ContinueAFlatteShapeBelowItsSecondThreshold) {
  const auto at = [](double value) {
    const Parameter s("s", value);
    return flatte_amplitude(s, 0.965, {0.4, 0.8}, pions_and_kaons(s));
  };
  expect_amplitude(at(0.8), {2.065580715087978, 0.7294454187306842});
  expect_amplitude(at(0.96), {1.948363916413021, 5.873943081712465});
  expect_amplitude(at(1.1), {-1.020100539277843, 2.236859337031009});
}

TEST(LineShapes, HaveDerivativesAtAndBelowThresholds) {
  const Parameter mass("mass", 0.8);
  const Parameter width("width", 0.15);
  const Parameter light("light", 0.2);
  const Parameter radius("radius", 1.5);
  const TwoBody pions{0.125, 0.125, 1, radius};
  const Observable s("s");
  const Quantity curve = norm(gounaris_sakurai_amplitude(s, mass, width, pions) +
                              breit_wigner_amplitude(s, light, width, pions) +
                              flatte_amplitude(s, mass, {width, 0.3}, pions_and_kaons(s)));
  const Observable y("y");
  const Dataset points({{s, {0.01, 0.0625, 0.3, 0.64, 2}}, {y, {0, 0, 0, 0, 0}}});
  expect_consistent_derivatives(least_squares(log(curve), points, y), 1e-5);
}

// From inverting 1 - i K rho as it stands, at 80 digits. Two rows are at the poles of K.
TEST(KMatrices, KeepTheirDigitsAtThePoles) {
  struct Row {
    double s;
    ComplexNumber scattering;
    ComplexNumber production;
    double derivative;
  };
  const std::vector<Row> rows = {{0.4,
                                  {0.03711772365603335, 0.07741267722524483},
                                  {0.5426471718205639, 1.590545345777633},
                                  -8.336904161294343},
                                 {0.5625,
                                  {0.009660056358735919, 0.1837216618387781},
                                  {-0.3450502640178496, 1.805653262891647},
                                  -3.656052000328627},
                                 {1.2,
                                  {-0.5176808727384277, -0.2284417819385923},
                                  {0.3034840495061486, -1.085364809433635},
                                  -1.948221595500579},
                                 {1.5625,
                                  {-0.1096203932900618, -0.5177148775520734},
                                  {1.24971963032094, 0.1033445697567837},
                                  -2.381957173379245}};
  for (const auto& [s, scattering, production, derivative] : rows) {
    const Parameter mass("mass", 0.75);
    const KMatrix k(s, pions_and_kaons(s), {{mass, {0.6, 0.2}}, {1.25, {-0.3, 0.7}}},
                    {{0.2, -0.1}, {-0.1, 0.4}}, 1 - 0.01 / s);
    const ComplexQuantity f = k.production(0, {{1, 0.5}, {-0.4, 2}}, {{0.3, -0.2}, {0, 1}});
    expect_amplitude(k.scattering(0, 1), scattering);
    expect_amplitude(f, production);
    EXPECT_NEAR(custom_loss(norm(f)).gradient()[0], derivative, 1e-12);
  }
}

TEST(KMatrices, AreUnitaryAmongTheOpenChannels) {
  // The first value of s is below (mass1 - mass2)^2 of the third channel.
  for (const auto& [s, open] : {std::pair(0.1, 1), {0.7, 1}, {1.3, 2}, {3.0, 3}}) {
    std::vector<ComplexQuantity> rho = pions_and_kaons(s);
    rho.push_back(phase_space_factor(s, {0.548, 0.958}));
    const KMatrix k(s, rho,
                    {{0.65, {0.2, -0.5, 0.3}}, {1.2, {0.9, 0.5, 0.1}}, {1.5, {0.4, 0, 0.6}}},
                    {{0.2, 0.1, -0.3}, {0.1, 0, 0}, {-0.3, 0, 0.5}});
    const auto s_matrix = [&](int i, int j) {
      const ComplexNumber flux = std::sqrt(rho[i].value() * rho[j].value());
      return (i == j ? 1.0 : 0.0) + ComplexNumber(0, 2) * flux * k.scattering(i, j).value();
    };
    for (int i = 0; i < open; ++i) {
      for (int j = 0; j < open; ++j) {
        ComplexNumber sum = i == j ? -1 : 0;
        for (int l = 0; l < open; ++l) sum += s_matrix(i, l) * conj(s_matrix(j, l));
        EXPECT_LT(std::abs(sum), 1e-13) << s;
      }
    }
  }
}

TEST(KMatrices, NeedNoPole) {
  expect_amplitude(KMatrix(1, {0.5}, {}, {{2}}).scattering(0, 0), {1, 1});
}

// From the exponential of the matrix -i theta J_y.
TEST(WignerFunctions, AreElementsOfRotations) {
  const std::vector<std::array<double, 4>> rows = {
      {0.5, 0.5, -0.5, -0.5916079783099616}, {1, 1, 0, -0.6745368781616021},
      {1.5, -0.5, 1.5, 0.4887484015319129},  {2, 1, -1, 0.56},
      {2.5, 1.5, 0.5, -0.1359572543117873},  {4, -3, 2, 0.349792738632465},
      {16, 3, -2, -0.2008101081835638}};
  const Parameter x("x", 0.3);
  for (const auto& [j, m, n, expected] : rows) {
    EXPECT_NEAR(wigner_d(j, m, n, x).value(), expected, 1e-14) << j;
    expect_amplitude(wigner_rotation(j, m, n, 0.4, x, x),
                     expected * std::polar(1.0, -0.4 * m - 0.3 * n));
  }
  for (const int degree : {0, 1, 2, 5, 32}) {
    EXPECT_NEAR(legendre(degree, x).value(), std::legendre(degree, 0.3), 1e-14);
  }
}

TEST(WignerFunctions, AreOrthogonal) {
  const Observable x("x", -1, 1);
  const Quantity d = wigner_d(2.5, 1.5, -0.5, x);
  EXPECT_NEAR(integral_of(d * d).value(), 2.0 / 6, 1e-12);
  EXPECT_NEAR(integral_of(1 + d * wigner_d(3.5, 1.5, -0.5, x)).value(), 2, 1e-12);
}

TEST(LineShapes, RefuseWhatHasNoMeaning) {
  const auto refuses = [](const auto& call, const std::string& text) {
    EXPECT_THAT([&] { static_cast<void>(call()); }, Refuses<ModelError>(text));
  };
  refuses([] { return phase_space_factor(1, {-0.1, 0.1}); }, "not negative");
  refuses([] { return barrier_factor(-1, 1, 1); }, "spin must be");
  refuses([] { return breit_wigner_amplitude(1, 0.5, 0.1, {0.25, 0.25}); }, "on the threshold");
  refuses([] { return gounaris_sakurai_amplitude(1, 0.2, 0.1, {0.14, 0.14, 1}); }, "not above");
  refuses([] { return gounaris_sakurai_amplitude(1, 0.8, 0.1, {0.14, 0.14}); }, "must be 1");
  refuses([] { return flatte_amplitude(1, 1, {0.1}, {1, 1}); }, "1 couplings for 2 channels");
  refuses([] { return wigner_d(1, 0.5, 0, 0); }, "no projection");
  refuses([] { return KMatrix(1, {1, 1}, {{1, {0.5}}}); }, "pole 0 has 1 couplings");
  refuses([] { return KMatrix(1, {1, 1}, {}, {{0, 1}, {2, 0}}); }, "symmetric");
  refuses([] { return KMatrix(1, {1}, {{1, {0.5}}}).scattering(1, 0); }, "no channel 1");
  refuses([] { return KMatrix(1, {1}, {{1, {0.5}}}).production(0, {}); }, "0 betas for 1 poles");
}

}  // namespace
}  // namespace stitch::fit::checks
