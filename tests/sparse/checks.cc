#include "tests/sparse/checks.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "graph/src/primitive.h"
#include "graph/src/traversal.h"
#include "tests/sparse/dense_reference.h"

namespace stitch::test {
namespace {

using Values = std::vector<Value>;
using Results = std::span<const Array>;

/// Some fetches, and a function that throws if their arrays are wrong.
struct Claim {
  std::string name;
  Values fetches;
  std::function<void(Results, const DenseReference&)> verify;
  /// What the reference computes for it from the plain build.
  Values expected;
};

/// Fixed numbers with no pattern, in the shapes of `parameters`.
Values generic_direction(const Values& parameters) {
  Values direction;
  for (const Value& parameter : parameters) {
    const Value places = cast(arange(parameter.graph(), size(parameter)), DType::kFloat64);
    direction.push_back(reshape(cos(1.7 * places + direction.size()), extents(parameter)));
  }
  return direction;
}

enum class Form : std::uint8_t { kReference, kSparse, kDense };

Value hessian_product(const RandomModel::Built& built, Form form) {
  const auto& [parameters, outputs, weights, cost, fed] = built;
  const Values direction = generic_direction(parameters);
  if (form == Form::kReference) return joined(hessian_vector_product(cost, parameters, direction));
  return form == Form::kSparse ? matmul(sparse_hessian(cost, parameters), joined(direction))
                               : matmul(hessian(cost, parameters), joined(direction));
}

// Only in the leaves: a Hessian may read an inner node or compute it again, as it likes.
Values third_derivatives(const RandomModel::Built& built, const Values& leaves, Form form) {
  const Value product = hessian_product(built, form);
  return {gradient(sum(product * square(joined(generic_direction(built.parameters)))), leaves),
          jvp({product}, leaves, generic_direction(leaves))[0]};
}

Values batched_products(RandomModel& model, Form form) {
  Values leaves = model.parameters;
  return vmap({stack({leaves[0], -0.6 * leaves[0]})}, [&](const Values& one) {
    leaves[0] = one[0];
    return Values{hessian_product(model.build(leaves, true), form)};
  });
}

/// One model, with its plain twin as the reference.
class Trial {
 public:
  Trial(unsigned seed, const std::set<int>& skipped, const Check& check)
      : model(seed, skipped),
        built(model.build(model.parameters, false)),
        plain_(model.build(model.parameters, true)),
        seed_(seed),
        check_(check) {}

  /// What went wrong first, or nothing.
  std::string fault() {
    try {
      for (const Derivative derivative : check_.derivatives) add_claims(derivative);
      play();
      return "";
    } catch (const std::exception& error) {
      return stage_ + ": " + error.what();
    }
  }

  RandomModel model;
  RandomModel::Built built;

 private:
  void add_sparse(const char* name, const std::function<SparseValue()>& make,
                  Matrix DenseReference::* expected, Triangles triangles = Triangles::kBoth) {
    stage_ = fmt::format("building {}", name);
    const SparseValue matrix = make();
    const auto verify = [=, this](Results results, const DenseReference& reference) {
      // A fixed pattern serves any data, so it is too large for a few events.
      const bool is_bounded = check_.bounds_patterns && model.is_transparent && round_ < 2;
      require_entries(matrix, results, (reference.*expected).part(triangles), triangles,
                      is_bounded);
    };
    const auto& [rows, columns, shape] = matrix.computed;
    claims_.push_back({name,
                       matrix.has_fixed_pattern() ? Values{matrix.values}
                                                  : Values{matrix.values, rows, columns, shape},
                       verify});
  }

  void add_claims(Derivative derivative) {
    const Values& parameters = built.parameters;
    const Triangles triangles = static_cast<Triangles>(seed_ / 3 % 3);
    const Form form = seed_ % 4 == 3 ? Form::kDense : Form::kSparse;
    const auto add_hessian = [&](const char* name, Triangles kept) {
      add_sparse(
          name, [&] { return sparse_hessian(built.cost, parameters, kept); },
          &DenseReference::hessian, kept);
    };
    switch (derivative) {
      case Derivative::kSparseHessian:
        return add_hessian("sparse_hessian", Triangles::kBoth);
      case Derivative::kTriangles:
        add_hessian("the lower sparse_hessian", Triangles::kLower);
        return add_hessian("the upper sparse_hessian", Triangles::kUpper);
      case Derivative::kSparseJacobian:
        return add_sparse(
            "sparse_jacobian", [&] { return sparse_jacobian(built.outputs[0], parameters); },
            &DenseReference::jacobian);
      case Derivative::kGaussNewton:
        return add_sparse(
            "sparse_gauss_newton",
            [&] {
              return sparse_gauss_newton(built.outputs, parameters, built.weights, triangles);
            },
            &DenseReference::gauss_newton, triangles);
      case Derivative::kHessian:
        stage_ = "building hessian";
        return claims_.push_back({"hessian",
                                  {hessian(built.cost, parameters)},
                                  [](Results results, const DenseReference& reference) {
                                    require_close(results[0], reference.hessian.array());
                                  }});
      case Derivative::kDiagonal:
        stage_ = "building hessian_diagonal";
        return claims_.push_back({"hessian_diagonal",
                                  {hessian_diagonal(built.cost, parameters)},
                                  [](Results results, const DenseReference& reference) {
                                    require_close(results[0], reference.hessian.diagonal());
                                  }});
      case Derivative::kThird:
        stage_ = "building third derivatives";
        return claims_.push_back(
            {.name = "third derivatives",
             .fetches = third_derivatives(built, model.parameters, form),
             .expected = third_derivatives(plain_, model.parameters, Form::kReference)});
      case Derivative::kBatched:
        stage_ = "building a Hessian under vmap";
        return claims_.push_back({.name = "a Hessian under vmap",
                                  .fetches = batched_products(model, form),
                                  .expected = batched_products(model, Form::kReference)});
    }
  }

  // The second round changes only the variables, so what a session keeps of a pattern must hold.
  // The third changes the data, so it must be renewed.
  void play() {
    stage_ = "building the reference";
    DenseReference reference(plain_);
    Session session(model.graph, check_.session);
    Dice dice({seed_, 3U});
    std::int64_t events = 0;
    std::vector<Feed> data;
    for (round_ = 0; round_ < 3; ++round_) {
      if (round_ != 1) {
        events = round_ == 0 ? 20 + dice.pick(20) : dice.one_of<std::int64_t>({0, 1, 5, 70});
        data = model.random_data(dice, events);
        for (const Feed& feed : data) reference.session.bind(feed.node, feed.value);
        // Most models have their data bound, and the others fed.
        if (seed_ % 5 > 0) {
          for (const Feed& feed : std::exchange(data, {})) session.bind(feed.node, feed.value);
        }
      }
      for (const Variable& variable : model.graph.variables()) {
        session.set(variable, dice.reals(variable.shape()));
        reference.session.set(variable, session.get(variable));
      }
      ++*model.key;
      std::vector<Feed> feeds = data;
      std::vector<Feed> plain_feeds;
      std::string where = fmt::format("round {} with {} events", round_, events);
      if (!built.fed.empty() && round_ == 1) {
        feeds.emplace_back(built.fed, dice.reals(built.fed.shape(), events));
        plain_feeds.emplace_back(plain_.fed, feeds.back().value);
        where += " and a node overridden";
      } else if (!built.fed.empty() && round_ == 2) {
        feeds.push_back(reuse(built.fed, reference.session.evaluate(plain_.fed)));
        where += " and a node reused";
      }
      compare(session, feeds, reference, plain_feeds, where);
    }
  }

  void compare(Session& session, const std::vector<Feed>& feeds, DenseReference& reference,
               const std::vector<Feed>& plain_feeds, const std::string& where) {
    stage_ = "the reference in " + where;
    if (std::ranges::any_of(claims_, [](const Claim& claim) { return claim.expected.empty(); })) {
      reference.update(plain_feeds);
    }
    Values fetches;
    for (const Claim& claim : claims_) {
      fetches.insert(fetches.end(), claim.fetches.begin(), claim.fetches.end());
    }
    stage_ = "the run of " + where;
    const std::vector<Array> results = session.run(fetches, feeds);
    Results rest = results;
    for (const Claim& claim : claims_) {
      stage_ = claim.name + " in " + where;
      if (claim.verify) claim.verify(rest, reference);
      for (std::size_t i = 0; i < claim.expected.size(); ++i) {
        require_close(rest[i], reference.session.evaluate(claim.expected[i], plain_feeds));
      }
      rest = rest.subspan(claim.fetches.size());
    }
  }

  RandomModel::Built plain_;
  unsigned seed_;
  Check check_;
  std::vector<Claim> claims_;
  std::string stage_;
  int round_ = 0;
};

std::string line_of(const detail::Node& node) {
  std::vector<std::string> parts;
  for (const detail::Node* input : node.inputs) parts.push_back(fmt::format("%{}", input->id));
  if (node.attributes && !node.ints().empty()) parts.push_back(fmt::format("{}", node.ints()));
  if (node.op->name == "constant" && node.attributes->array.size() <= 12) {
    parts.push_back(fmt::format("{:.4}", fmt::join(to_doubles(node.attributes->array), " ")));
  }
  const std::string file = std::filesystem::path(node.where.file_name()).filename();
  return fmt::format("  %{} = {}({}) {}{}  {}:{}\n", node.id, node.op->name, fmt::join(parts, ", "),
                     to_string(node.dtype()), to_string(node.shape()), file, node.where.line());
}

std::string listing(const RandomModel::Built& built) {
  const auto ids = [](const Values& values) {
    std::string text;
    for (const Value& value : values) {
      text += fmt::format(" %{}{}", detail::node_of(value).id, to_string(value.shape()));
    }
    return text;
  };
  Values roots = built.outputs;
  roots.push_back(built.cost);
  std::string text;
  for (const detail::Node* node : detail::ancestors(detail::nodes_of(roots))) {
    if (node->op->name != "variable") text += line_of(*node);
  }
  return text + fmt::format("cost{}; outputs{}; weights{}; fed{}; parameters{}\n",
                            ids({built.cost}), ids(built.outputs), ids(built.weights),
                            built.fed.empty() ? "" : ids({built.fed}), ids(built.parameters));
}

void check_seed(unsigned seed, const Check& check) {
  if (check.derivatives.empty()) return;
  std::set<int> skipped;
  std::string fault = Trial(seed, skipped, check).fault();
  if (fault.empty()) return;
  for (int step = RandomModel(seed).step_count - 1; step >= 0; --step) {
    skipped.insert(step);
    const std::string smaller = Trial(seed, skipped, check).fault();
    if (smaller.empty()) {
      skipped.erase(step);
    } else {
      fault = smaller;
    }
  }
  ADD_FAILURE() << fmt::format("seed {} fails in {}\nWithout the steps {}, its graph is\n{}", seed,
                               fault, skipped, listing(Trial(seed, skipped, check).built));
}

}  // namespace

void check_random_models(unsigned count, const std::function<Check(unsigned seed)>& check_for) {
  constexpr int kMostFailures = 10;
  const char* first_text = std::getenv("STITCH_FIRST_SEED");
  const char* count_text = std::getenv("STITCH_RANDOM_GRAPHS");
  const unsigned first = first_text != nullptr ? std::stoul(first_text) : 0;
  const unsigned end = first + (count_text != nullptr ? std::stoul(count_text) : count);
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (unsigned seed = first; seed < end && result.total_part_count() < kMostFailures; ++seed) {
    // A crash leaves no other trace of its seed.
    std::cout << seed << (seed + 1 == end ? '\n' : ' ') << std::flush;
    check_seed(seed, check_for(seed));
  }
}

}  // namespace stitch::test
