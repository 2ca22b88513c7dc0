#include <stitch/fit/error.h>
#include <stitch/fit/limits.h>

#include "fit/src/loss/evaluator.h"

namespace stitch::fit {
namespace {

// Another term's model, with other data.
class AsimovTerm final : public Term {
 public:
  AsimovTerm(std::shared_ptr<const Term> model, TermData data)
      : model_(std::move(model)),
        data_(std::move(data)),
        description_{.kind = "asimov",
                     .density = model_->description().density,
                     .quantities = model_->description().quantities} {}

  [[nodiscard]] const TermDescription& description() const override { return description_; }
  [[nodiscard]] std::vector<Parameter> parameters() const override { return model_->parameters(); }
  [[nodiscard]] std::unique_ptr<StitchedTerm> stitch(Stitcher& stitcher) const override {
    return model_->stitch(stitcher);
  }
  [[nodiscard]] TermData observed() const override { return data_; }

 private:
  std::shared_ptr<const Term> model_;
  TermData data_;
  TermDescription description_;
};

}  // namespace

Loss asimov(const Loss& loss) {
  Evaluator evaluator(loss);
  LossData data = evaluator.asimov(evaluator.current_values());
  const auto part = [&](std::size_t i) {
    return make_loss(std::make_shared<AsimovTerm>(terms_of(loss)[i], std::move(data[i])));
  };
  Loss sum = part(0);
  for (std::size_t i = 1; i < data.size(); ++i) sum += part(i);
  return sum;
}

}  // namespace stitch::fit
