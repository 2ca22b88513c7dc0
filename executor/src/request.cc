#include "executor/src/request.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <unordered_map>
#include <unordered_set>

#include "graph/src/apply.h"
#include "graph/src/lists.h"
#include "graph/src/node_store.h"
#include "graph/src/stop_check.h"

namespace stitch::detail {
namespace {

bool runs_on_reference(const SessionOptions& options) {
  return options.engine == Engine::kReference || options.find_nan;
}

Destination destination_of(const RunContext& context) {
  if (runs_on_reference(context.options)) return Destination::kReference;
  return context.accelerator != nullptr ? Destination::kDevice : Destination::kCpu;
}

Signature with_distinct_feeds(Signature signature) {
  std::unordered_set<const Node*> seen;
  for (const FedNode& feed : signature.feeds) {
    require_outside_bodies("feed", *feed.node);
    if (!seen.insert(feed.node).second) {
      throw FeedError(fmt::format("{} is fed twice; give it one value", describe(*feed.node)));
    }
  }
  return signature;
}

[[noreturn]] void throw_missing(const Node& source) {
  if (source.is(kParameter)) {
    throw GraphError(
        fmt::format("the run needs {}, which has a value only inside its loop or function; return "
                    "what you need from there",
                    describe(source)));
  }
  throw FeedError(fmt::format(
      "the run needs the placeholder {}; feed it, or bind() it to the session", describe(source)));
}

}  // namespace

Request::Request(Signature signature, RunContext& context, Batches batches)
    : signature_(with_distinct_feeds(std::move(signature))),
      context_(context),
      lowered_(lower(signature_, destination_of(context), *context.pinned, batches)),
      bindings_(lowered_.inputs.size()),
      converted_(signature_.feeds.size()),
      fitted_feeds_(signature_.feeds.size()) {
  std::unordered_map<Dim, std::pair<std::size_t, int>> first_with_symbol;
  for (std::size_t i = 0; i < lowered_.inputs.size(); ++i) {
    const Lowered::Input& input = lowered_.inputs[i];
    entries_.push_back(input.feed == Lowered::kNotFed ? &context.stored->entry(*input.source)
                                                      : nullptr);
    for (int axis = 0; axis < input.node->shape().rank(); ++axis) {
      const Dim dim = dims_of(input.node->shape())[axis];
      if (!is_symbol(dim)) continue;
      const auto [first, is_new] = first_with_symbol.try_emplace(lowered_.canonical(dim), i, axis);
      if (!is_new) shared_sizes_.push_back({i, axis, first->second.first, first->second.second});
    }
  }
  program_ = runs_on_reference(context.options) ? make_reference_program(lowered_, context_)
                                                : make_planned_program(lowered_, context_);
  if (lowered_.has_whole_batches) {
    input_sizes_ = {transformed(lowered_.inputs, std::mem_fn(&Lowered::Input::node)),
                    lowered_.nodes};
  }
  ++context_.counts().plans_made;
}

void Request::run(std::span<const Array> feeds, std::vector<Array>& results,
                  std::span<Array> given_away) {
  throw_if_asked_to_stop();
  bind_inputs(feeds, given_away);
  check_shared_sizes();
  if (lowered_.has_whole_batches && !runs_on_reference(context_.options)) choose_batches();
  if (needs_chunks_) return in_chunks_->run(feeds, results);
  results.resize(lowered_.outputs.size());
  program_->run(bindings_, results);
  if (!lowered_.assignments.empty()) context_.stored->commit(lowered_.assignments, results);
}

// Where it fits, a whole batch is faster: it fuses with its users, and what depends on the
// directions and the data alone is kept from run to run.
void Request::choose_batches() {
  if (input_sizes_.update([&](std::size_t i) -> const Array& { return *bindings_[i].value; })) {
    Footprint footprint = input_sizes_.footprint();
    needs_chunks_ =
        footprint.elements(lowered_.nodes) > kMaxChunkElements || footprint.has_guessed();
  }
  if (needs_chunks_ && in_chunks_ == nullptr) {
    in_chunks_ = std::make_unique<Request>(signature_, context_, Batches::kChunked);
  }
}

void Request::bind_inputs(std::span<const Array> feeds, std::span<Array> given_away) {
  if (feeds.size() != signature_.feeds.size()) {
    throw FeedError(fmt::format("the call got {} arrays for {} inputs; give one for each, in order",
                                feeds.size(), signature_.feeds.size()));
  }
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    fitted_feeds_[i] = fitted("feed", *signature_.feeds[i].node, feeds[i], converted_[i]);
  }
  for (std::size_t i = 0; i < bindings_.size(); ++i) {
    StoredValues::Entry* entry = entries_[i];
    if (entry == nullptr) {
      const auto feed = static_cast<std::size_t>(lowered_.inputs[i].feed);
      bindings_[i].value = fitted_feeds_[feed];
      const bool is_given = feed < given_away.size() && fitted_feeds_[feed] == &given_away[feed];
      bindings_[i].given_away = is_given ? &given_away[feed] : nullptr;
    } else if (entry->has_value) {
      bindings_[i] = {&entry->value, entry->version, &entry->mirror};
    } else {
      throw_missing(*lowered_.inputs[i].source);
    }
  }
}

void Request::check_shared_sizes() const {
  for (const SharedSize& shared : shared_sizes_) {
    const Shape& shape = bindings_[shared.input].value->shape();
    const Shape& other = bindings_[shared.other_input].value->shape();
    if (shape[shared.axis] == other[shared.other_axis]) continue;
    throw ShapeError(
        fmt::format("{} and {} share a dynamic size, but were given the shapes {} and {}; dynamic "
                    "sizes must be equal, and do not broadcast from 1",
                    detail::describe(*lowered_.inputs[shared.other_input].source),
                    detail::describe(*lowered_.inputs[shared.input].source), to_string(other),
                    to_string(shape)));
  }
}

}  // namespace stitch::detail
