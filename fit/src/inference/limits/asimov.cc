#include <stitch/fit/limits.h>

#include "fit/src/likelihood/evaluator.h"
#include "fit/src/likelihood/split_loss.h"
#include "support/host/float_mode.h"

namespace stitch::fit {

Loss asimov(const Loss& loss) {
  const support::StandardFloatMode float_mode;
  Evaluator evaluator(loss);
  LossData data = evaluator.asimov(evaluator.current_values());
  const auto part = [&](std::size_t i) {
    return make_loss(with_data(terms_of(loss)[i], std::move(data[i]), "asimov"));
  };
  Loss sum = part(0);
  for (std::size_t i = 1; i < data.size(); ++i) sum += part(i);
  return sum;
}

}  // namespace stitch::fit
