#include "executor/src/run/transfers.h"

#include <algorithm>

namespace stitch::detail {

Transfers::Transfers(const Step& step, Accelerator& accelerator) {
  try {
    for (std::size_t i = 0; i < step.reads.size(); ++i) {
      Slot* slot = step.reads[i];
      const MemorySide side = slot->array->is_on_device() ? MemorySide::kDevice : MemorySide::kHost;
      const MemorySide wanted = step.read_sides[i];
      if (wanted == MemorySide::kEither || wanted == side || slot->array->size() == 0) continue;
      const auto is_this_slot = [&](const auto& original) { return original.first == slot; };
      if (std::ranges::any_of(originals_, is_this_slot)) continue;
      Mirror& mirror = slot->stored_mirror != nullptr ? *slot->stored_mirror : slot->mirror;
      originals_.emplace_back(slot, slot->array);
      slot->array = &mirror.of(*slot->array, slot->version, accelerator);
    }
  } catch (...) {
    put_back();
    throw;
  }
}

void Transfers::put_back() {
  for (const auto& [slot, array] : originals_) slot->array = array;
}

std::string TransferNotes::next(const Step& step) {
  const bool is_on_device = step.side == MemorySide::kDevice;
  std::string note = is_on_device ? "on the GPU" : "on the CPU";
  for (const MemorySide wanted : {MemorySide::kDevice, MemorySide::kHost}) {
    std::string names;
    for (std::size_t i = 0; i < step.reads.size(); ++i) {
      if (step.read_sides[i] != wanted) continue;
      MemorySide& side = sides_.try_emplace(step.reads[i], MemorySide::kHost).first->second;
      if (side == wanted || side == MemorySide::kEither) continue;
      side = MemorySide::kEither;
      names += (names.empty() ? "" : ", ") + name_of(*step.reads[i]->node);
    }
    if (names.empty()) continue;
    note += "; copies " + names + (wanted == MemorySide::kDevice ? " to the GPU" : " from the GPU");
  }
  for (const Slot* slot : step.writes)
    sides_[slot] = is_on_device ? MemorySide::kDevice : MemorySide::kHost;
  return note;
}

}  // namespace stitch::detail
