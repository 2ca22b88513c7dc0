#pragma once

#include "executor/src/plan/input_sizes.h"
#include "executor/src/program.h"
#include "executor/src/stored_values.h"

namespace stitch::detail {

/// The plan for one signature, tied to the values of one session.
class Request {
 public:
  Request(Signature signature, RunContext& context, Batches batches = Batches::kWhole);

  /// Takes one array per feed of the signature. `results` gets one per fetch, and then any that
  /// only effects need. Assignments are made if all went well. It may take the memory of
  /// `given_away`, which are the first feeds.
  void run(std::span<const Array> feeds, std::vector<Array>& results,
           std::span<Array> given_away = {});

  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] std::string describe() const {
    return (needs_chunks_ && in_chunks_ != nullptr ? in_chunks_->program_ : program_)->describe();
  }

 private:
  void bind_inputs(std::span<const Array> feeds, std::span<Array> given_away);
  void check_shared_sizes() const;
  void choose_batches();

  /// An axis of one input that must be as long as an axis of another.
  struct SharedSize {
    std::size_t input;
    int axis;
    std::size_t other_input;
    int other_axis;
  };

  Signature signature_;
  RunContext& context_;
  Lowered lowered_;
  std::unique_ptr<Program> program_;
  /// Per input of the lowered graph; null for a fed one.
  std::vector<StoredValues::Entry*> entries_;
  std::vector<Binding> bindings_;
  std::vector<SharedSize> shared_sizes_;
  /// Per feed.
  std::vector<Array> converted_;
  std::vector<const Array*> fitted_feeds_;
  /// The plan for runs whose batches of directions are too large to hold.
  std::unique_ptr<Request> in_chunks_;
  bool needs_chunks_ = false;
  InputSizes input_sizes_;
};

}  // namespace stitch::detail
