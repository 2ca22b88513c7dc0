#pragma once

#include <unordered_map>

#include "executor/src/run/step.h"

// Brings arrays to the steps that read them, in a session on a GPU.

namespace stitch::detail {

/// While it lives, each slot that the step reads shows its array on the side that the step needs.
class Transfers {
 public:
  Transfers(const Step& step, Accelerator& accelerator);
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers() { put_back(); }

 private:
  void put_back();

  std::vector<std::pair<Slot*, const Array*>> originals_;
};

/// Says for each step of a plan in turn where it runs, and what is copied for it.
class TransferNotes {
 public:
  std::string next(const Step& step);

 private:
  /// Where each array is by now. Inputs and constants start on the host.
  std::unordered_map<const Slot*, MemorySide> sides_;
};

}  // namespace stitch::detail
