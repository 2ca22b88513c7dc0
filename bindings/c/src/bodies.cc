#include <stitch/control/branches.h>
#include <stitch/control/loops.h>
#include <stitch/control/solvers.h>
#include <stitch/control/vmap.h>

#include "bindings/c/src/boundary.h"
#include "bindings/c/src/handles.h"

// The calls that take a stitch_body.

using namespace stitch;
using namespace stitch::c;

namespace {

using Nodes = std::vector<Value>;

/// A stitch_body as the function that the library's loops, branches and solvers take.
class CallersBody {
 public:
  CallersBody(stitch_graph* graph, const stitch_body* body, const char* name,
              std::size_t result_count)
      : graph_(graph), body_(required(body, name)), name_(name), result_count_(result_count) {
    if (body_.function == nullptr) throw_null(fmt::format("the function of {}", name).c_str());
  }

  Nodes operator()(const Nodes& nodes) const {
    std::vector<stitch_value> arguments;
    arguments.reserve(nodes.size());
    for (const Value& node : nodes) arguments.push_back(graph_->table->add(node));
    std::vector<stitch_value> results(result_count_);
    const std::uint64_t earlier_failures = failures_so_far().count;
    const int status = body_.function(body_.context, graph_, arguments.data(), arguments.size(),
                                      results.data(), results.size());
    if (status == 0 && std::ranges::count(results, 0) == 0) {
      return graph_->table->at(results.data(), results.size(), "the list of results");
    }
    if (const Failures now = failures_so_far(); now.count > earlier_failures) {
      throw PassedOnError(now.last, fmt::format("in {}: {}", name_, stitch_message()));
    }
    if (status != 0) throw Error(fmt::format("{} returned {}", name_, status));
    throw ArgumentError(fmt::format("{} must set each of its {} results", name_, results.size()));
  }

  Value operator()(const Value& x) const { return (*this)(Nodes{x})[0]; }

 private:
  stitch_graph* graph_;
  stitch_body body_;
  const char* name_;
  std::size_t result_count_;
};

// Zero stands for the default.
template <class T, class Field>
void set_unless_zero(Field& field, T given) {
  if (given != 0) field = given;
}

}  // namespace

stitch_status stitch_cond(stitch_graph* graph, stitch_value condition, const stitch_body* if_true,
                          const stitch_body* if_false, stitch_value* results, size_t count) {
  return making_values(__func__, graph, results, count, [&](const ValueTable& table) {
    const CallersBody first(graph, if_true, "the first branch", count);
    const CallersBody second(graph, if_false, "the second branch", count);
    return cond(
        {table.at(condition), kNowhere}, [&] { return first(Nodes()); },
        [&] { return second(Nodes()); });
  });
}

stitch_status stitch_while_loop(stitch_graph* graph, const stitch_body* condition,
                                const stitch_body* step, const stitch_value* initial, size_t count,
                                stitch_value* results) {
  return making_values(__func__, graph, results, count, [&](const ValueTable& table) {
    const CallersBody goes_on(graph, condition, "the condition", 1);
    return while_loop(
        {table.at(initial, count, "the initial state"), kNowhere},
        [&](const Nodes& state) { return goes_on(state)[0]; },
        CallersBody(graph, step, "the step", count));
  });
}

stitch_status stitch_scan(stitch_graph* graph, const stitch_body* step, const stitch_value* initial,
                          size_t state_count, const stitch_value* sequences, size_t sequence_count,
                          const stitch_scan_options* options, stitch_value* results,
                          size_t result_count) {
  return making_values(__func__, graph, results, result_count, [&](const ValueTable& table) {
    const Nodes state = table.at(initial, state_count, "the initial state");
    if (result_count < state_count) {
      throw ArgumentError(fmt::format("there is room for {} results, but the state alone has {}",
                                      result_count, state_count));
    }
    const stitch_scan_options given = read_struct(options, "the scan's options");
    ScanOptions chosen_options{.reverse = given.reverse != 0};
    if (given.length != 0) chosen_options.length = table.at(given.length);

    const CallersBody body(graph, step, "the step", result_count);
    const auto split_step = [&](Nodes arguments, const Nodes& entries) {
      arguments.insert(arguments.end(), entries.begin(), entries.end());
      const Nodes both = body(arguments);
      const auto middle = both.begin() + std::ssize(state);
      return Scanned{{both.begin(), middle}, {middle, both.end()}};
    };
    Scanned last =
        scan({state, kNowhere}, table.at(sequences, sequence_count, "the list of sequences"),
             split_step, chosen_options);
    last.state.insert(last.state.end(), last.outputs.begin(), last.outputs.end());
    return last.state;
  });
}

stitch_status stitch_vmap(stitch_graph* graph, const stitch_body* body, const stitch_value* batches,
                          size_t batch_count, stitch_value* results, size_t result_count) {
  return making_values(__func__, graph, results, result_count, [&](const ValueTable& table) {
    return vmap({table.at(batches, batch_count, "the list of batches"), kNowhere},
                CallersBody(graph, body, "the body", result_count));
  });
}

stitch_status stitch_find_root(stitch_graph* graph, const stitch_body* f, stitch_value initial,
                               const stitch_root_options* options, stitch_value* value) {
  return making_values(__func__, graph, value, 1, [&](const ValueTable& table) {
    const stitch_root_options given = read_struct(options, "the root's options");
    RootOptions settings{.atol = given.atol, .matrix_free = given.matrix_free != 0};
    set_unless_zero(settings.rtol, given.rtol);
    set_unless_zero(settings.max_steps, given.max_steps);
    if ((given.low == 0) != (given.high == 0)) {
      throw ArgumentError("a bracket has two ends; give both low and high, or neither");
    }
    const CallersBody body(graph, f, "the function", 1);
    const Operand start(table.at(initial), kNowhere);
    if (given.low == 0) return Nodes{find_root(body, start, settings)};
    return Nodes{find_root(body, start, table.at(given.low), table.at(given.high), settings)};
  });
}

stitch_status stitch_linear_solve(stitch_graph* graph, const stitch_body* matvec, stitch_value b,
                                  const stitch_linear_options* options, stitch_value* value) {
  return making_values(__func__, graph, value, 1, [&](const ValueTable& table) {
    const stitch_linear_options given = read_struct(options, "the solver's options");
    LinearSolveOptions settings{
        .method = chosen(given.method, "the method",
                         {LinearMethod::kGmres, LinearMethod::kConjugateGradients})};
    if (given.initial != 0) settings.initial = table.at(given.initial);
    set_unless_zero(settings.rtol, given.rtol);
    set_unless_zero(settings.max_steps, given.max_steps);
    set_unless_zero(settings.restart, given.restart);
    return Nodes{linear_solve(CallersBody(graph, matvec, "the operator", 1),
                              {table.at(b), kNowhere}, settings)};
  });
}

stitch_status stitch_odeint(stitch_graph* graph, const stitch_body* f, stitch_value initial,
                            stitch_value times, const stitch_ode_options* options,
                            stitch_value* value) {
  return making_values(__func__, graph, value, 1, [&](const ValueTable& table) {
    const stitch_ode_options given = read_struct(options, "the integrator's options");
    OdeOptions settings;
    set_unless_zero(settings.rtol, given.rtol);
    set_unless_zero(settings.atol, given.atol);
    set_unless_zero(settings.max_steps, given.max_steps);
    const CallersBody body(graph, f, "the function", 1);
    const auto slope = [&](const Value& y, const Value& t) { return body(Nodes{y, t})[0]; };
    return Nodes{odeint(slope, {table.at(initial), kNowhere}, table.at(times), settings)};
  });
}
