#include "tests/executor/random_program.h"

#include <cmath>
#include <cstdlib>
#include <map>
#include <set>
#include <unordered_set>

#include "executor/src/cpu/code_cache.h"
#include "graph/src/primitive.h"
#include "graph/src/traversal.h"
#include "tests/support/engines.h"

// A seed stands for a graph, a session's options and a series of runs between which inputs change.
// The series is played as machine code and by the reference evaluator, for most seeds on the
// graph's plain twin.

namespace stitch::test {
namespace {

using detail::Node;
using Results = std::vector<std::vector<double>>;

constexpr double kProgramTolerance = 1e-10;

/// The series of runs of one seed.
class Play {
 public:
  /// With a `noise` seed other than 0, each input moves by up to four units in its last place.
  Play(unsigned seed, Engine engine, unsigned noise = 0)
      : is_twinned_(seed % 4 != 0),
        is_twin_(is_twinned_ && engine == Engine::kReference),
        program(seed, is_twin_),
        session(program.graph, {.engine = engine, .cache_bytes = choose_cache_bytes()}),
        has_noise_(noise != 0),
        noise_(noise),
        is_bound_(program.pick(3) > 0) {
    for (int count = program.is_large ? 2 : program.pick(2); count > 0; --count) choose_feed();
  }

  /// The shape and then the elements of each fetch of each run.
  Results run() {
    const bool has_many_events = program.pick(500) == 0 && program.suits_many_events;
    replace_data(has_many_events ? 9001 : 2 + program.pick(70));
    for (const Variable& variable : program.variables) change(variable);
    Results results;
    for (int step = 0; step < (program.is_large ? 8 : 4); ++step) {
      if (step > 0) change_something();
      for (const Array& result : session.run(program.fetches, feeds())) {
        std::vector<double>& shape = results.emplace_back();
        for (int axis = 0; axis < result.shape().rank(); ++axis)
          shape.push_back(result.shape()[axis]);
        results.push_back(to_doubles(result));
      }
    }
    return results;
  }

 private:
  bool is_twinned_;
  bool is_twin_;

 public:
  RandomProgram program;
  Session session;
  std::vector<Value> overridden;
  std::vector<Value> reused;

 private:
  std::size_t choose_cache_bytes() {
    return std::array<std::size_t, 4>{0, 2000, 1 << 20, 1 << 20}[program.pick(4)];
  }

  void choose_feed() {
    const int computed = static_cast<int>(program.values.size() - program.first_computed);
    const Value node = program.values[program.first_computed - 2 + program.pick(computed + 1)];
    const auto is_same = [&](const Value& other) { return other.is(node); };
    const bool is_override = program.pick(2) == 0;
    if (std::ranges::any_of(overridden, is_same) || std::ranges::any_of(reused, is_same)) return;
    (is_override ? overridden : reused).push_back(node);
  }

  Array random_array(const Shape& shape) {
    Array array = program.random_array(shape, events_);
    if (!has_noise_) return array;
    for (double& x : array.mutable_values<double>())
      x *= 1 + std::uniform_real_distribution(-0x1p-51, 0x1p-51)(noise_);
    return array;
  }

  void change(const Variable& variable) { session.set(variable, random_array(variable.shape())); }

  void replace_placeholder(std::size_t i) {
    data_[i] = random_array(program.placeholders[i].shape());
    if (is_bound_) session.bind(program.placeholders[i], data_[i]);
  }

  void replace_data(std::int64_t events) {
    events_ = events;
    data_.resize(program.placeholders.size());
    for (std::size_t i = 0; i < data_.size(); ++i) replace_placeholder(i);
    overrides_.clear();
    for (const Value& node : overridden) overrides_.push_back(random_array(node.shape()));
  }

  void change_something() {
    const int kind = program.pick(12);
    if (kind < 3) return;
    if (kind < 9) change(program.variables[program.pick(3)]);
    // Pinned values are now stale, which only the same graph can match.
    if (kind == 8 && !is_twinned_) return;
    if (kind == 9) replace_placeholder(program.pick(5));
    if (kind == 10) replace_data(std::array{0, 1, 33, 300}[program.pick(4)]);
    if (kind == 11 && program.is_large) is_fed_ = !is_fed_;
    if (kind == 7) return session.invalidate();
    ++*program.key;
  }

  // The twin computes what the other reuses, so the promise of `reuse` is checked too.
  std::vector<Feed> feeds() {
    std::vector<Feed> feeds;
    feeds.reserve(data_.size());
    for (std::size_t i = 0; i < data_.size(); ++i)
      feeds.emplace_back(program.placeholders[i], data_[i]);
    for (std::size_t i = 0; is_fed_ && i < overridden.size(); ++i)
      feeds.emplace_back(overridden[i], overrides_[i]);
    if (is_fed_ && !is_twin_ && !reused.empty()) {
      Session helper(program.graph, {.engine = Engine::kReference});
      for (const Variable& variable : program.variables)
        helper.set(variable, session.get(variable));
      const std::vector<Array> current = helper.run(reused, feeds);
      for (std::size_t i = 0; i < reused.size(); ++i) feeds.push_back(reuse(reused[i], current[i]));
    }
    if (is_bound_) feeds.erase(feeds.begin(), feeds.begin() + std::ssize(data_));
    return feeds;
  }

  bool has_noise_;
  std::mt19937 noise_;
  bool is_bound_;
  bool is_fed_ = true;
  std::int64_t events_ = 0;
  std::vector<Array> data_;
  std::vector<Array> overrides_;
};

/// What the fetches of a Play need. Graphs that differ only in numbers have the same `text`.
struct Form {
  explicit Form(const Play& play) {
    const std::vector<const Node*> nodes = add(play.program.fetches);
    const auto mark = [&](const std::vector<Value>& fed, const char* feature) {
      for (const Node* node : detail::nodes_of(fed)) {
        const auto place = std::ranges::find(nodes, node);
        if (place == nodes.end()) continue;
        features.insert(feature);
        text += feature + std::to_string(place - nodes.begin());
      }
    };
    mark(play.overridden, "an override");
    mark(play.reused, "a reuse");
    if (ops.contains("cond")) features.insert("a cond");
    if (ops.contains("loop")) features.insert("a loop");
    if (ops.contains("pin")) features.insert("a pinned value");
    if (play.program.has_second_derivatives) features.insert("second derivatives");
    if (play.program.is_large) features.insert("15 or more steps of building");
  }

  std::vector<const Node*> add(const std::vector<Value>& results) {
    std::vector<const Node*> nodes = detail::ancestors(detail::nodes_of(results));
    detail::NodeMap<int> places;
    int next_place = 0;
    for (const Node* node : nodes) {
      places[*node] = next_place++;
      ops.insert(node->op->name);
      text.append(node->op->name);
      for (const Node* input : node->inputs) text += ' ' + std::to_string(places[*input]);
      if (node->inputs.empty()) text += to_string(node->shape());
      if (node->attributes == nullptr) continue;
      for (const std::int64_t setting : node->ints()) text += ',' + std::to_string(setting);
      for (const auto& body : node->attributes->bodies) add(body->results);
    }
    return nodes;
  }

  std::string text;
  std::set<std::string_view> ops;
  std::set<std::string> features;
};

/// How far each of the reference's own results moves if its inputs are rounded otherwise.
Results sensitivity_of(unsigned seed, const Results& expected) {
  constexpr unsigned kTrials = 8;
  Results spread;
  for (const std::vector<double>& values : expected) spread.emplace_back(values.size());
  for (unsigned noise = 1; noise <= kTrials; ++noise) {
    const Results moved = Play(seed, Engine::kReference, noise).run();
    for (std::size_t i = 0; i < spread.size(); ++i) {
      for (std::size_t j = 0; j < spread[i].size(); ++j)
        spread[i][j] = std::max(spread[i][j], std::abs(moved.at(i).at(j) - expected[i][j]));
    }
  }
  return spread;
}

/// Fails the test at the first difference that rounding does not explain. Returns whether there was
/// one that it does.
bool compare(unsigned seed, const Results& actual, const Results& expected) {
  Results spread;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    for (std::size_t j = 0; j < std::max(expected[i].size(), actual[i].size()); ++j) {
      const double difference = std::abs(actual[i].at(j) - expected[i].at(j));
      if (difference <= kProgramTolerance * std::max(1.0, std::abs(expected[i][j]))) continue;
      if (std::isinf(expected[i][j]) && actual[i][j] == expected[i][j]) continue;
      if (spread.empty()) spread = sensitivity_of(seed, expected);
      if (difference <= spread[i][j]) continue;
      ADD_FAILURE() << "seed " << seed << ", result " << i / 2 << ", element " << j << ": got "
                    << actual[i][j] << " for " << expected[i][j] << ", which is " << difference
                    << " off where rounding explains " << spread[i][j];
      return false;
    }
  }
  return !spread.empty();
}

/// Checks seeds, and counts what they covered.
class Campaign {
 public:
  /// Passes over a graph of a form that it has checked before.
  void check(unsigned seed) {
    try {
      Play compiled(seed, Engine::kCompiled);
      Form form(compiled);
      if (!forms_.insert(std::hash<std::string>()(form.text)).second) return;
      const Results actual = compiled.run();
      if (compare(seed, actual, Play(seed, Engine::kReference).run()))
        form.features.insert("a difference that rounding explains");
      count(std::move(form), compiled.session.statistics());
    } catch (const std::exception& error) {
      ADD_FAILURE() << "seed " << seed << " throws: " << error.what();
    }
  }

  void print(unsigned next_seed) const {
    std::cout << "Before seed " << next_seed << ": " << graphs << " distinct graphs of "
              << ops_.size() << " primitives ran as machine code, with "
              << code_cache_statistics().compiled << " kernels compiled\n";
    for (const auto& [feature, count] : graphs_with)
      std::cout << "  " << count << " with " << feature << '\n';
    std::cout.flush();
  }

  unsigned graphs = 0;
  std::map<std::string, unsigned> graphs_with;

 private:
  void count(Form form, const SessionStatistics& statistics) {
    if (statistics.loops_compiled == 0) return;
    ++graphs;
    if (statistics.loops_skipped > 0) form.features.insert("a skipped loop");
    if (statistics.loops_parallel > 0) form.features.insert("a loop in several tasks");
    if (statistics.loops_interpreted > 0) form.features.insert("an empty or huge loop");
    if (statistics.pinned_hits > 0) form.features.insert("a hit of a pinned value");
    for (const std::string& feature : form.features) ++graphs_with[feature];
    ops_.merge(form.ops);
  }

  std::unordered_set<std::size_t> forms_;
  std::set<std::string_view> ops_;
};

unsigned from_environment(const char* name, unsigned otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoul(text) : otherwise;
}

struct CompiledPrograms : testing::Test {
  void SetUp() override {
    if (!detail::can_compile()) GTEST_SKIP() << "this build has no LLVM";
  }
  Campaign campaign;
};

// For a long run, set $STITCH_RANDOM_GRAPHS, and perhaps $STITCH_FIRST_SEED.
TEST_F(CompiledPrograms, AgreeWithTheReferenceEvaluator) {
  constexpr unsigned kQuickShare = 200;
  const unsigned wanted = from_environment("STITCH_RANDOM_GRAPHS", kQuickShare);
  const unsigned first = from_environment("STITCH_FIRST_SEED", 0);
  unsigned seed = first;
  while (campaign.graphs < wanted && seed - first < 4 * wanted) {
    campaign.check(seed++);
    if (seed % 5000 == 0) campaign.print(seed);
  }
  campaign.print(seed);
  EXPECT_EQ(campaign.graphs, wanted);
  if (wanted < kQuickShare) return;
  for (const char* feature : {"an override", "a reuse", "a cond", "a loop", "a skipped loop",
                              "a hit of a pinned value", "second derivatives"}) {
    EXPECT_GT(campaign.graphs_with[feature], 0) << feature;
  }
}

}  // namespace
}  // namespace stitch::test
