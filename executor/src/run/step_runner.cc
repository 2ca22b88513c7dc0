#include "executor/src/run/step_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/src/apply.h"
#include "graph/src/arrays/array_access.h"

namespace stitch::detail {
namespace {

// Dropping a smaller array frees little more than its slot takes.
constexpr std::size_t kMinDroppedBytes = 256;
// From here on, writing to memory that is still in a cache outweighs allocating it.
constexpr std::size_t kMinRecycledBytes = std::size_t{64} << 10U;

// How often a run goes back to the threads after steps that had to stay on the calling one.
constexpr int kMostRounds = 4;

// Meanwhile each slot that the step reads shows its array on the side that the step needs.
void run_with_transfers(Step& step, Accelerator& accelerator) {
  struct Originals {
    ~Originals() {
      for (const auto& [slot, array] : arrays) slot->array = array;
    }
    std::map<Slot*, const Array*> arrays;
  } originals;

  for (Slot* slot : step.writes) slot->mirror.clear();
  for (std::size_t i = 0; i < step.reads.size(); ++i) {
    Slot* slot = step.reads[i];
    const MemorySide side = slot->array->is_on_device() ? MemorySide::kDevice : MemorySide::kHost;
    const MemorySide wanted = step.read_sides[i];
    if (wanted == MemorySide::kEither || wanted == side || slot->array->size() == 0) continue;
    if (!originals.arrays.try_emplace(slot, slot->array).second) continue;
    Mirror& mirror = slot->stored_mirror != nullptr ? *slot->stored_mirror : slot->mirror;
    slot->array = &mirror.of(*slot->array, slot->version, accelerator);
  }
  step.run();
}

// Says where a step runs, and what is copied for it. `sides` is where the earlier steps have left
// each array; inputs and constants start on the host.
std::string transfer_note(const Step& step, std::map<const Slot*, MemorySide>& sides) {
  std::string note = step.side == MemorySide::kDevice ? "on the GPU" : "on the CPU";
  for (const MemorySide wanted : {MemorySide::kDevice, MemorySide::kHost}) {
    std::string names;
    for (std::size_t i = 0; i < step.reads.size(); ++i) {
      if (step.read_sides[i] != wanted) continue;
      MemorySide& side = sides.try_emplace(step.reads[i], MemorySide::kHost).first->second;
      if (side == wanted || side == MemorySide::kEither) continue;
      side = MemorySide::kEither;
      names += (names.empty() ? "" : ", ") + name_of(*step.reads[i]->node);
    }
    if (names.empty()) continue;
    note += "; copies " + names + (wanted == MemorySide::kDevice ? " to the GPU" : " from the GPU");
  }
  for (const Slot* slot : step.writes) sides[slot] = step.side;
  return note;
}

}  // namespace

StepRunner::StepRunner(const Lowered& lowered, Plan plan, RunContext& context)
    : plan_(std::move(plan)),
      context_(context),
      entries_(plan_.steps.size()),
      // The parts of a profile add up only if steps take turns.
      may_use_threads_(context.options.threads != 1 && !context.options.profile &&
                       context.accelerator == nullptr && entries_.size() > 1) {
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    entry.step = std::visit([&](const auto& step) { return make_step(step, frame_, context); },
                            plan_.steps[index]);
    if (entry.step->is_skippable)
      entry.seen.resize(entry.step->read_cells.size() + entry.step->reads.size());
    for (Slot* slot : entry.step->reads) slot->last_use = index;
    for (Slot* slot : entry.step->writes) {
      slot->producer = slot->last_use = index;
      slot->is_intermediate = true;
    }
  }
  for (const Lowered::Input& input : lowered.inputs) inputs_.push_back(frame_.locate(*input.node));
  mark_transients(lowered);
  for (const Node* output : lowered.outputs) {
    Slot* slot = outputs_.emplace_back(frame_.locate(*output)).slot;
    if (slot == nullptr) continue;
    slot->last_use = entries_.size();
    output_slots_.push_back(slot);
  }
  for (Slot& slot : frame_.slots()) {
    if (slot.is_intermediate && slot.last_use < entries_.size()) {
      entries_[slot.last_use].last_uses.push_back(&slot);
    }
  }
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    Step& step = *entries_[index].step;
    if (step.updated == nullptr) continue;
    if (step.updated->last_use == index && std::ranges::count(step.reads, step.updated) == 1) {
      step.updated->is_updated = true;
    } else {
      step.updated = nullptr;
    }
  }
}

// A plan that assigns to variables, such as a training step, never sees the same values of them or
// of its feeds again.
void StepRunner::mark_transients(const Lowered& lowered) {
  if (lowered.assignments.empty()) return;
  std::set<const Node*> assigned;
  for (const Lowered::Assignment& assignment : lowered.assignments)
    assigned.insert(assignment.variable);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Lowered::Input& input = lowered.inputs[i];
    if (inputs_[i].slot == nullptr) continue;
    inputs_[i].slot->is_transient =
        input.feed != Lowered::kNotFed || assigned.contains(input.source);
  }
  for (const Entry& entry : entries_) {
    const bool is_transient = std::ranges::any_of(entry.step->reads, &Slot::is_transient);
    for (Slot* slot : entry.step->writes) slot->is_transient = is_transient;
  }
}

StepRunner::~StepRunner() {
  for (const Slot& slot : frame_.slots())
    std::atomic_ref(context_.statistics.bytes_held) -= slot.counted_bytes;
}

void StepRunner::run(std::span<const Binding> inputs, std::span<Array> outputs) {
  if (context_.accelerator != nullptr) forget_failed_work();
  if (!frame_.slots().empty()) run_version_ = context_.new_version();
  bind(inputs);
  // Letting go of the last results lets steps write to the same memory.
  for (std::size_t i = 0; i < outputs.size() && !output_slots_.empty(); ++i) {
    if (outputs_[i].slot != nullptr) outputs[i] = Array();
  }

  if (run_count_++ == 0 && may_use_threads_) compile_side_by_side(inputs);
  run_steps();

  restore(output_slots_, entries_.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Location& output = outputs_[i];
    if (output.slot == nullptr) {
      ArrayAccess::set_scalar(outputs[i], output.node->dtype(), frame_.data(output));
    } else {
      outputs[i] = context_.owned(*output.slot->array);
    }
  }
  for (Slot* slot : output_slots_) drop_unless_kept(*slot);
  if (context_.accelerator == nullptr) return;
  for (const Location& input : inputs_) {
    if (input.slot != nullptr) input.slot->mirror.clear();
  }
}

void StepRunner::run_steps() {
  // After a failure beside others, steps run again, and would need the inputs that they have taken.
  int rounds_left =
      may_use_threads_ && !takes_inputs_ && has_graph_for_next_run() ? kMostRounds : 0;
  const bool has_graph = rounds_left > 0;
  if (has_graph) {
    for (Entry& entry : entries_) entry.is_done = false;
  }
  work_ = 0;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    if (rounds_left > 0 && !entry.is_done && !stays_on_caller(*entry.step))
      rounds_left = run_side_by_side() ? rounds_left - 1 : 0;
    if (!(has_graph && entry.is_done) && !skip_if_unchanged(entry)) {
      restore(entry.step->reads, index);
      execute_anew(index);
    }
    entry.is_done = true;
    if (!entry.was_skipped) work_ += entry.step->work;
    for (Slot* slot : entry.last_uses) drop_unless_kept(*slot);
  }
}

std::string StepRunner::describe() const {
  std::string text;
  std::map<const Slot*, MemorySide> sides;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    text += fmt::format("{:>3}  {}", index + 1, detail::describe(plan_.steps[index]));
    if (context_.accelerator != nullptr)
      text += " [" + transfer_note(*entries_[index].step, sides) + "]";
    text += '\n' + indented(entries_[index].step->describe_bodies(), 7);
  }
  return text;
}

// A step counts as run once it is queued.
void StepRunner::forget_failed_work() {
  const std::uint64_t failures = context_.accelerator->failures();
  if (std::exchange(failures_, failures) == failures) return;
  for (Entry& entry : entries_) entry.is_current = false;
}

void StepRunner::bind(std::span<const Binding> inputs) {
  takes_inputs_ = false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Binding& binding = inputs[i];
    Slot* slot = inputs_[i].slot;
    if (slot == nullptr) {
      Cell& cell = frame_.cells()[inputs_[i].cell];
      if (binding.value->is_on_device()) {
        context_.accelerator->copy(*binding.value, &cell, MemorySide::kHost);
      } else {
        cell.set_from(binding.value->data(), binding.value->dtype());
      }
    } else {
      slot->stored_mirror = binding.mirror;
      slot->array = binding.value;
      slot->version = binding.version == Binding::kUnversioned ? run_version_ : binding.version;
      const bool is_taken = slot->is_updated && binding.given_away != nullptr &&
                            binding.value->byte_count() >= kMinRecycledBytes;
      slot->given_away = is_taken ? binding.given_away : nullptr;
      if (is_taken) let_go_of(*binding.value);
      takes_inputs_ = takes_inputs_ || is_taken;
    }
  }
}

// The state of a loop is a result of the last run, and cannot change while that shares its memory.
void StepRunner::let_go_of(const Array& state) {
  for (Slot* slot : output_slots_) {
    if (slot->is_intermediate && !slot->is_absent() && slot->owned.data() == state.data())
      drop(*slot);
  }
}

bool StepRunner::skip_if_unchanged(Entry& entry) {
  if (!entry.step->is_skippable) return false;
  std::uint64_t* seen = entry.seen.data();
  std::uint64_t difference = 0;
  const auto note = [&](std::uint64_t now) { difference |= now ^ std::exchange(*seen++, now); };
  for (const std::uint32_t cell : entry.step->read_cells)
    note(frame_.cells()[cell].get<std::uint64_t>());
  for (const Slot* slot : entry.step->reads) note(slot->version);
  entry.is_current = entry.is_current && difference == 0;
  if (entry.is_current) entry.step->count_skip();
  return entry.was_skipped = entry.is_current;
}

void StepRunner::execute_anew(std::size_t index) {
  Step& step = *entries_[index].step;
  for (Slot* slot : step.writes) slot->version = run_version_;
  // A table that has lasted since an earlier run may well serve later ones too.
  if (step.updated == nullptr || step.updated->version != run_version_) return execute(index);
  Slot& table = *step.updated;
  step.given_away = table.is_intermediate ? &table.owned : table.given_away;
  struct Handover {
    StepRunner& runner;
    Step& step;
    ~Handover() {
      step.given_away = nullptr;
      if (step.updated->is_intermediate) runner.drop(*step.updated);
    }
  } const handover{*this, step};
  execute(index);
}

void StepRunner::execute(std::size_t index) {
  Entry& entry = entries_[index];
  // A step that throws may leave its results half written.
  entry.is_current = false;
  if (context_.options.profile) {
    const Profiler::Timer timer(context_.profiler, detail::describe(plan_.steps[index]));
    run_step(*entry.step);
    context_.finish_queued_work();
  } else {
    run_step(*entry.step);
  }
  entry.is_current = true;

  SessionStatistics& statistics = context_.statistics;
  for (Slot* slot : entry.step->writes) {
    const std::size_t bytes = slot->owned.is_view() ? 0 : slot->owned.byte_count();
    if (bytes == slot->counted_bytes) continue;
    const std::size_t held = std::atomic_ref(statistics.bytes_held) +=
        bytes - std::exchange(slot->counted_bytes, bytes);
    const std::atomic_ref peak(statistics.peak_bytes);
    for (std::size_t seen = peak; seen < held && !peak.compare_exchange_weak(seen, held);) {
    }
  }
}

void StepRunner::run_step(Step& step) {
  if (context_.accelerator == nullptr) return step.run();
  run_with_transfers(step, *context_.accelerator);
}

void StepRunner::restore(std::span<Slot* const> slots, std::size_t now) {
  if (std::ranges::none_of(slots, &Slot::is_absent)) return;
  std::set<std::size_t> steps;
  std::map<Slot*, std::size_t> last_reader;
  std::vector<Slot*> missing;
  std::ranges::copy_if(slots, std::back_inserter(missing), &Slot::is_absent);
  while (!missing.empty()) {
    const std::size_t producer = missing.back()->producer;
    missing.pop_back();
    if (!steps.insert(producer).second) continue;
    for (Slot* slot : entries_[producer].step->reads) {
      last_reader[slot] = std::max(last_reader[slot], producer);
      if (slot->is_absent()) missing.push_back(slot);
    }
  }
  for (const std::size_t index : steps) {
    execute(index);
    for (const auto* touched : {&entries_[index].step->reads, &entries_[index].step->writes}) {
      for (Slot* slot : *touched) {
        if (slot->last_use < now && last_reader[slot] <= index) drop_unless_kept(*slot);
      }
    }
  }
}

void StepRunner::drop_unless_kept(Slot& slot) {
  const std::atomic_ref held(context_.statistics.bytes_held);
  const bool is_useless = slot.is_transient && slot.counted_bytes >= kMinRecycledBytes;
  const bool is_over =
      held > context_.options.cache_bytes && slot.counted_bytes >= kMinDroppedBytes;
  if (!is_useless && !is_over) return;
  if ((slot.node->is(kElement) ? slot.node->input(0) : *slot.node).op->analyses_pattern) return;
  drop(slot);
}

void StepRunner::drop(Slot& slot) {
  std::atomic_ref(context_.statistics.bytes_held) -= std::exchange(slot.counted_bytes, 0);
  slot.owned = Array();
  slot.array = nullptr;
  slot.mirror.clear();
}

}  // namespace stitch::detail
