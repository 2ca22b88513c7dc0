#include <algorithm>
#include <functional>
#include <queue>
#include <unordered_map>
#include <utility>

#include "executor/src/plan/loop_builder.h"
#include "executor/src/plan/views.h"
#include "ops/src/linear_algebra/gram.h"
#include "ops/src/primitives.h"
#include "ops/src/ranks/all_reduce.h"
#include "ops/src/shapes/piecewise.h"

// List scheduling. A group's loop waits while anything else can run, since that may make more of
// its roots ready; this is what puts all sums over the events into one pass.

namespace stitch::detail {
namespace {

class Scheduler {
 public:
  Scheduler(const Lowered& lowered, const TermLimits& limits)
      : lowered_(lowered), fusion_(lowered, limits), loops_(fusion_) {}

  Plan run() {
    for (const Node* node : lowered_.nodes) {
      waiting_for_[*node] = fusion_.operands(*node).size();
      if (fusion_.is_root(*node)) ++groups_[fusion_.group(*node)].roots_left;
      if (fusion_.kind(*node) == Kind::kFused && node->is(kPiecewise))
        groups_[fusion_.group(*node)].reads_polynomials = true;
      if (fusion_.kind(*node) == Kind::kCall && is_collective(*node)) queue_collective(*node);
    }
    for (const Node* node : lowered_.nodes) {
      if (fusion_.kind(*node) != Kind::kUnused && waiting_for_[*node] == 0) ready_.push(node);
    }
    for (drain(); !candidates_.empty(); drain()) {
      const Node& node = *candidates_.top().node;
      candidates_.pop();
      fusion_.is_root(node) ? emit_loop(groups_[fusion_.group(node)]) : emit_call(node);
    }
    plan_.data_terms = fusion_.data_terms();
    return std::move(plan_);
  }

 private:
  enum class Urgency : std::uint8_t {
    kComplete,
    kPartOfSmallGroup,
    kPartOfLargeGroup,
    kPartOfReaders,  // Polynomials are read at far more points than it takes to make them.
    kPutOff,
  };

  // Otherwise in the order of the user's program, which tends to keep few arrays alive.
  struct Candidate {
    Urgency urgency;
    const Node* node;
    bool operator<(const Candidate& other) const {
      return std::pair(urgency, node->id) > std::pair(other.urgency, other.node->id);
    }
  };

  struct Group {
    std::size_t roots_left = 0;
    bool reads_polynomials = false;
    std::vector<const Node*> ready;
  };

  // Each waits for the one before it, since other choices depend on sizes, in which ranks differ.
  void queue_collective(const Node& node) {
    if (!collectives_.empty()) ++waiting_for_[node];
    collectives_.push(&node);
  }

  void release_next_collective() {
    collectives_.pop();
    if (collectives_.empty() || --waiting_for_[*collectives_.front()] > 0) return;
    ready_.push(collectives_.front());
  }

  // Handles all that needs no choice.
  void drain() {
    for (; !ready_.empty(); ready_.pop()) {
      const Node& node = *ready_.front();
      const Kind kind = fusion_.kind(node);
      if (kind == Kind::kCall) {
        candidates_.push({Urgency::kComplete, &node});
      } else if (kind >= Kind::kView) {
        notify_users(node, true);
        if (fusion_.is_root(node)) offer_root(node);
      } else {
        emit_small(node, kind);
        notify_users(node, false);
      }
    }
  }

  void notify_users(const Node& node, bool through_inline_edges) {
    for (const Fusion::Edge& user : fusion_.users(node)) {
      if (user.is_inline == through_inline_edges && --waiting_for_[*user.node] == 0) {
        ready_.push(user.node);
      }
    }
  }

  void offer_root(const Node& root) {
    Group& group = groups_[fusion_.group(root)];
    group.ready.push_back(&root);
    if (group.ready.size() == group.roots_left) {
      candidates_.push({Urgency::kComplete, &root});
    } else if (group.ready.size() == 1) {
      const bool large = is_large(domain_of(root));
      const Urgency by_size = large ? Urgency::kPartOfLargeGroup : Urgency::kPartOfSmallGroup;
      candidates_.push({group.reads_polynomials ? Urgency::kPartOfReaders : by_size, &root});
    }
  }

  void emit_small(const Node& node, Kind kind) {
    if (kind == Kind::kScalar) {
      if (plan_.steps.empty() || !std::holds_alternative<ScalarsPlan>(plan_.steps.back())) {
        plan_.steps.emplace_back(ScalarsPlan{});
      }
      std::get<ScalarsPlan>(plan_.steps.back()).nodes.push_back(&node);
    } else if (kind == Kind::kRead) {
      plan_.steps.emplace_back(
          ReadPlan{&node, node.is(kSize) ? View{node.inputs[0]} : resolve_view(node, 0)});
    } else if (kind == Kind::kPack) {
      plan_.steps.emplace_back(PackPlan{&node, packed_scalars(node)});
    }
  }

  void emit_call(const Node& node) {
    CallPlan call{.node = &node};
    if (node.type->is_tuple) {
      for (const Fusion::Edge& user : fusion_.users(node)) call.results.push_back(user.node);
    } else {
      call.results = {&node};
    }
    plan_.steps.emplace_back(std::move(call));
    notify_users(node, false);
    if (!collectives_.empty() && collectives_.front() == &node) release_next_collective();
  }

  // If the group needs another pass, that will compute the columns of a Gram anyway. So a Gram
  // waits for it, unless a root of the group waits for the Gram.
  void put_off_grams(Group& group, std::vector<const Node*>& roots) {
    const auto can_wait = [&](const Node* root) {
      if (!root->is(kGram)) return false;
      NodeMap<bool> is_seen;
      for (std::vector<const Node*> open = {root}; !open.empty();) {
        const Node& node = *open.back();
        open.pop_back();
        for (const Fusion::Edge& user : fusion_.users(node)) {
          if (fusion_.is_root(*user.node) && is_large(domain_of(*user.node))) return false;
          if (!std::exchange(is_seen[*user.node], true)) open.push_back(user.node);
        }
      }
      return true;
    };
    const auto waiting = std::ranges::stable_partition(roots, std::not_fn(can_wait));
    if (waiting.empty() || waiting.size() == roots.size()) return;
    group.ready.assign(waiting.begin(), waiting.end());
    roots.erase(waiting.begin(), waiting.end());
    candidates_.push({Urgency::kPutOff, group.ready[0]});
  }

  void emit_loop(Group& group) {
    if (group.ready.empty()) return;
    std::vector<const Node*> roots = std::exchange(group.ready, {});
    if (roots.size() < group.roots_left) put_off_grams(group, roots);
    group.roots_left -= roots.size();
    for (StepPlan& step : loops_.build(roots)) plan_.steps.push_back(std::move(step));
    for (const Node* root : roots) notify_users(*root, false);
  }

  const Lowered& lowered_;
  Fusion fusion_;
  LoopBuilder loops_;
  Plan plan_;
  NodeMap<std::size_t> waiting_for_;
  std::unordered_map<std::size_t, Group> groups_;
  std::queue<const Node*> ready_;
  std::queue<const Node*> collectives_;
  std::priority_queue<Candidate> candidates_;
};

}  // namespace

Plan make_plan(const Lowered& lowered, const TermLimits& limits) {
  return Scheduler(lowered, limits).run();
}

}  // namespace stitch::detail
