#pragma once

#include <stitch/fit.h>

#include <cmath>

namespace stitch::fit::test {

/// Has a tag, simulated events, a line shape, and a norm that depends on a condition.
struct FlavourModel {
  Observable s{"s", 0, 1}, t{"t", 0, 5}, error{"error", 0.1, 1};
  Category tag{"tag", {-1, 1}};
  Parameter coupling{"coupling", 0.5}, mass{"mass", 0.4, 0, 1}, rate{"rate", 1, 0.1, 3};
  Dataset simulated = polynomial(s, {1, 1}).sample(3000, 1);
  Density amplitude =
      custom(formula("(1 + coupling * 0.1 / ((s - mass)^2 + 0.1))^2 + s", {s, coupling, mass}),
             {.integrate_over = simulated});
  Density time = custom(formula("exp(-rate * t * (1 + error)) * (1 + tag * coupling * sin(t))",
                                {t, tag, error, rate, coupling}),
                        {error});
  Density model = product({amplitude, time});
  Dataset data = model.sample(uniform(error).sample(2000, 2), 3);
};

}  // namespace stitch::fit::test
