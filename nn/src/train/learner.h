#pragma once

#include <stitch/executor/session.h>
#include <stitch/nn/train.h>

#include "nn/src/train/checkpoint.h"

namespace stitch::nn::detail {

/// The sum of the weights, then the weighted sums of the loss and of each metric.
using Totals = std::vector<double>;
void add_to(Totals& totals, std::span<const double> more);

/// A model with its optimiser and measures, in a session. It takes checked examples.
class Learner {
 public:
  /// Batches are like `sample`, and all have `batch_size` examples if that is given.
  Learner(const Layer& model, const Examples& sample, std::optional<std::int64_t> batch_size,
          const TrainOptions& options);

  struct Step {
    Totals totals;
    double learning_rate = 0;
  };

  /// Both are collective, and take the examples of all ranks.
  Step learn(const Examples& batch);
  Totals evaluate(const Examples& examples);
  /// Throws Error unless `evaluate` could take them.
  void require_fit(const Examples& examples) const;

  /// The first few numbers of the loss and of each output, in training mode.
  std::vector<std::vector<double>> answers(const Examples& examples);

  /// With the optimiser's.
  [[nodiscard]] ArraysByPath variables() const { return variables_in(session_); }
  [[nodiscard]] ArraysByPath model_variables() const { return network_.values(session_); }
  void set(const ArraysByPath& variables);
  void save_model(const std::filesystem::path& file) const;

 private:
  // The model and its measures, on placeholders of their own.
  struct Pass {
    Values inputs;
    Values feeds;  // In the order of arrays_of.
    Applied applied;
    Value loss_terms;
    Value loss;
    Value totals;
  };

  Pass build(const std::string& prefix, const Examples& sample, std::int64_t batch_size,
             const ApplyOptions& how, bool is_step = false);
  /// Where the part of `rank` starts in a batch of `count` examples.
  [[nodiscard]] std::int64_t first_example(std::int64_t count, int rank) const;
  void sum_over_ranks(Totals& totals, double fraction);

  const TrainOptions& options_;
  const Communicator& ranks_;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;
  Graph graph_;
  Network network_;
  Session session_;
  Pass evaluation_;
  Pass probe_;
  Values answers_;
  std::optional<Callable> step_;
};

}  // namespace stitch::nn::detail
