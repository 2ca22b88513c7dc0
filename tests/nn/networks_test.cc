#include "tests/nn/networks.h"

#include <stitch/control/reversible.h>
#include <stitch/nn.h>

#include <cmath>

#include "tests/support/derivatives.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

using namespace nn;
using testing::ElementsAre;

Layer Times(double factor) {
  return Fn("Times", [=](const Value& x) { return factor * x; });
}

// The stack that `layer` leaves of 1, 2, 3.
Numbers stack_after(const Layer& layer) {
  const Trial trial(layer, {1.0, 2.0, 3.0});
  Numbers found;
  for (const Array& value : trial.session.run(trial.applied.outputs, trial.feeds)) {
    found.push_back(value.item());
  }
  return found;
}

std::vector<std::string> names_of(const std::vector<Variable>& variables) {
  std::vector<std::string> names;
  names.reserve(variables.size());
  for (const Variable& variable : variables) names.push_back(variable.name());
  return names;
}

TEST(Combinators, WorkOnTheTopOfTheStack) {
  EXPECT_THAT(stack_after(Serial({})), ElementsAre(1, 2, 3));
  EXPECT_THAT(stack_after(Serial({Times(10), Add(), Swap()})), ElementsAre(3, 12));
  EXPECT_THAT(stack_after(Serial({Drop(), Dup()})), ElementsAre(2, 2, 3));
  EXPECT_THAT(stack_after(Parallel({Add(), Times(10)})), ElementsAre(3, 30));
  EXPECT_THAT(stack_after(Branch({Times(10), Add(), Serial({})})), ElementsAre(10, 3, 1, 3));
  EXPECT_THAT(stack_after(Map(Times(10))), ElementsAre(10, 20, 3));
  EXPECT_THAT(stack_after(Select({1, 1})), ElementsAre(2, 2, 3));
  EXPECT_THAT(stack_after(Select({1}, 3)), ElementsAre(2));
  EXPECT_THAT(stack_after(Residual({Add(), Times(10)})), ElementsAre(31, 3));
  EXPECT_THAT(stack_after(Residual({Times(10)}, {.shortcut = Times(5)})), ElementsAre(15, 2, 3));
  EXPECT_THAT(stack_after(Reversible({Times(10), Add()})), ElementsAre(21, 26, 3));
  Trial(Concatenate(), {Array::copy({1.0, 2.0}, {2, 1}), Array::copy({3.0, 4.0}, {2, 1})})
      .expect({1, 3, 2, 4});
}

TEST(Network, SharesTheWeightsOfALayerThatAppearsTwice) {
  const Layer shared = Dense(1, {.bias = false});
  Trial trial(Serial({shared, Residual({shared}), Dense(1, {.bias = false})}), {noise({1, 1})});
  std::ignore = trial.network.apply(trial.inputs);
  EXPECT_THAT(names_of(trial.network.weights()),
              ElementsAre("Serial/Dense/weights", "Serial/Dense_1/weights"));
  const double w = trial.weight("Serial/Dense/weights")[0];
  trial.expect({noise({1, 1}).item() * w * (1 + w) * trial.weight("Serial/Dense_1/weights")[0]});
}

TEST(Network, FindsTheWeightsOfSublayersThatAreMadeAnew) {
  const Layer twice("Twice", 1, 1, [](Context& context, const Values& in) {
    return context.apply(Dense(2), context.apply(Dense(2), in));
  });
  Trial trial(Serial({twice, twice}), {noise({1, 2})});
  std::ignore = trial.network.apply(trial.inputs);
  EXPECT_EQ(trial.network.summary(),
            "Serial/Twice/Dense/weights    float64 [2, 2]\n"
            "Serial/Twice/Dense/bias       float64 [2]\n"
            "Serial/Twice/Dense_1/weights  float64 [2, 2]\n"
            "Serial/Twice/Dense_1/bias     float64 [2]\n"
            "12 weights\n");
}

TEST(Network, DrawsInitialWeightsFromTheSeedAndPathAlone) {
  const auto initial = [](const Layer& model, std::uint64_t seed) {
    Graph graph;
    Network network(graph, model, seed);
    std::ignore = network.apply({graph.placeholder("x", {kDynamic, 3})});
    return to_doubles(network.values(Session(graph)).at("Serial/head/weights"));
  };
  const Numbers alone = initial(Serial({Dense(3).named("head")}), 1);
  EXPECT_EQ(initial(Serial({Dense(3), Dense(3).named("head")}), 1), alone);
  EXPECT_NE(initial(Serial({Dense(3).named("head")}), 2), alone);
}

TEST(Network, NamesTheLayerInOneShortMessage) {
  const auto applying = [](const Layer& model) { return [=] { Trial(model, {noise({2, 3})}); }; };
  const auto says = [](const char* message) {
    return testing::ThrowsMessage<ShapeError>(testing::StrEq(message));
  };
  EXPECT_THAT(applying(Serial({Dense(4), Residual({Relu()}), Residual({Dense(1)})})),
              says("Serial/Residual_1: its layers give [?, 1], which cannot be added to [?, 4]"));
  EXPECT_THAT(applying(Serial({Serial({Relu(), Lstm(2)}).named("body")})),
              says("Serial/body/Lstm: it takes [batch, length, features], but got float64 [?, 3]"));
  EXPECT_THAT(applying(Add()), says("Add: it takes 2 values, but the stack holds 1"));
  EXPECT_THAT(applying(Serial({Branch({Dense(2), Dense(4)}), Add()})),
              testing::ThrowsMessage<ShapeError>(testing::AllOf(
                  testing::StartsWith("Serial/Add: add: "), testing::HasSubstr("[?, 4]"),
                  testing::Not(testing::HasSubstr(".cc")))));
  const Layer shared = Dense(4);
  EXPECT_THAT(applying(Serial({shared, shared})),
              throws_with<ShapeError>("Serial/Dense_1: ", "[4, 4]", "[3, 4]"));
  EXPECT_THAT(applying(Serial({Dense(3), Dense(3), Dense(3).named("Dense_1")})),
              throws_with<GraphError>("Serial/Dense_1/weights", "another use"));
  EXPECT_THAT(applying(Embedding(3, 2)), throws_with<TypeError>("Embedding: ", "int64"));
  EXPECT_THAT(applying(Fn("Lost", 1, 2, [](const Values& in) { return in; })),
              says("Lost: it declares 2 outputs, but gave 1"));
  EXPECT_THAT([] { return Dropout(1); }, throws_with<Error>("Dropout: rate"));
  EXPECT_THAT([] { return Dense(0); }, throws_with<Error>("Dense: units"));
  EXPECT_THAT([] { return Select({2}, 2); }, throws_with<Error>("Select: input_count"));
}

TEST(Network, TakesItsWeightsFromOutsideWithExactDerivatives) {
  Graph graph;
  const Value w = graph.placeholder("w", {2, 2});
  const Value b = graph.placeholder("b", {});
  const Value x = graph.placeholder("x", {kDynamic, 2});
  const Layer dense = Dense(2);
  Network network(graph, Serial({dense, Gelu(), dense, LogSoftmax()}));
  ApplyOptions options{.weights = {{"Serial/Dense/weights", w}}};
  options.weights["Serial/Dense/bias"] = stack({b, -b});
  expect_right_derivatives(network.apply({x}, options).outputs[0],
                           {{w, noise({2, 2})}, {b, 0.3}, {x, noise({3, 2}, 1)}});
  EXPECT_TRUE(graph.variables().empty());
  options.weights["Serial/Dense/bais"] = b;
  EXPECT_THAT([&] { return network.apply({x}, options); },
              throws_with<GraphError>("did you mean 'Serial/Dense/bias'"));
}

TEST(Layers, HaveRightFirstAndSecondDerivatives) {
  const Array x = noise({1, 3, 2});
  const Layer model = Serial({Dense(4), Relu(), Conv(4, {2}, {.padding = Padding::kSame}),
                              BatchNorm(), LayerNorm(), ChunkedCausalAttention(2, 2), Lstm(2)});
  const Trial trial(model, {x}, Mode::kTrain);
  expect_right_derivatives(trial.output(), {{trial.inputs[0], x}});
}

TEST(Frozen, HoldsFloat32WeightsAsConstantsOfAFloat64Graph) {
  const Layer model = Serial({Dense(3), BatchNorm(), Dropout(0.5), Tanh()});
  const Trial trained(model, {Array::copy({0.5F, -1.0F}, {1, 2})});
  EXPECT_EQ(trained.network.weights()[0].dtype(), DType::kFloat32);
  std::map<std::string, Array> values = trained.network.values(trained.session);
  const Array x = Array::copy({0.5, -1.0}, {1, 2});
  const Trial frozen(Frozen(model, values), {x}, Mode::kTrain);
  expect_close(frozen.result(), to_doubles(trained.result()), 1e-6, 1);
  EXPECT_EQ(frozen.graph.variables().size(), 1U);  // The key.
  values.erase("Serial/BatchNorm/mean");
  EXPECT_THAT([&] { Trial(Frozen(model, values), {x}); },
              throws_with<GraphError>("no value for 'Serial/BatchNorm/mean'"));
}

TEST(SharedBatchNorm, EvaluatesEachPlaceAsItTrained) {
  const Layer model = Map(BatchNorm({.momentum = 0, .epsilon = 0}));
  const Trial trial(model, {Array::copy({-1.0, 1.0}, {2, 1}), Array::copy({1.0, 7.0}, {2, 1})},
                    Mode::kTrain);
  std::ignore = trial.session.run(trial.applied.state_updates, trial.feeds);
  EXPECT_THAT(trial.weight("Map/BatchNorm/mean"), ElementsAre(0));
  EXPECT_THAT(trial.weight("Map/BatchNorm/mean@2"), ElementsAre(4));
  EXPECT_THAT(trial.weight("Map/BatchNorm/variance@2"), ElementsAre(9));
  EXPECT_EQ(trial.network.weights().size(), 2U);

  std::map<std::string, Array> values = trial.network.values(trial.session);
  const auto second_place = [&] {
    return Trial(Frozen(model, values),
                 {Array::copy({0.0}, {1, 1}), Array::copy({1.0, 7.0}, {2, 1})})
        .result(1);
  };
  expect_close(second_place(), to_doubles(trial.result(1)), 1e-12);

  // Release 0.1 stored one set of moments, and evaluated every place with it.
  std::erase_if(values, [](const auto& entry) { return entry.first.ends_with("@2"); });
  const double scale = trial.weight("Map/BatchNorm/scale")[0];
  const double bias = trial.weight("Map/BatchNorm/bias")[0];
  expect_close(second_place(), {scale + bias, 7 * scale + bias}, 1e-12);
  const TemporaryFolder folder;
  Graph old;
  for (const auto& [path, array] : values) old.variable(path, array);
  save_graph(folder.path() / "old.stitch", old);
  Graph graph;
  const Value x = graph.placeholder("x", {2, 1});
  Network(graph, model).apply({x, x});
  Session session(graph);
  session.set("Map/BatchNorm/mean@2", Array::copy({5.0}));
  restore_variables(folder.path() / "old.stitch", session);
  EXPECT_EQ(session.get("Map/BatchNorm/mean@2").item(), 0);
}

TEST(SharedBatchNorm, RefusesTheUpdatesOfTwoApplicationsInOneRun) {
  Graph graph;
  Network network(graph, BatchNorm({.momentum = 0}));
  const Value x = graph.constant(Array::copy({1.0, 7.0}, {2, 1}));
  const Applied first = network.apply({x}, {.mode = Mode::kTrain});
  const Applied second = network.apply({-x}, {.mode = Mode::kTrain});
  Session session(graph);
  const Value both = after(after(x, first.state_updates), second.state_updates);
  EXPECT_THAT([&] { return session.evaluate(both); },
              throws_with<GraphError>("two applications", "Parallel"));
  // Steps of their own are successive batches.
  std::ignore = session.run(first.state_updates);
  EXPECT_EQ(session.get("BatchNorm/mean").item(), 4);
  std::ignore = session.run(second.state_updates);
  EXPECT_EQ(session.get("BatchNorm/mean").item(), -4);
}

// Reversible, as plain nodes. It has the same paths, and so the same weights and dropout.
Layer Irreversible(const std::vector<Layer>& layers) {
  return {"Reversible", 2, 2, [=](Context& context, Values pair) {
            for (const Layer& f : layers)
              pair = {pair[1], pair[0] + context.apply(f, {pair[1]})[0]};
            return pair;
          }};
}

struct Step {
  std::vector<Array> results;
  std::size_t peak_bytes;
};

Step training_step(const Layer& blocks, const Shape& shape) {
  const Trial trial(Serial({Dup(), blocks, Concatenate()}), {noise(shape)}, Mode::kTrain);
  Values wanted = trial.inputs;
  for (const Variable& weight : trial.network.weights()) wanted.push_back(weight);
  Values fetches = gradients(mean(sin(trial.output())), wanted);
  for (const Value& update : trial.applied.state_updates) fetches.push_back(update);
  Session session(trial.graph, {.engine = Engine::kInterpreted, .cache_bytes = 0});
  std::vector<Array> results = session.run(fetches, trial.feeds);
  return {std::move(results), session.statistics().peak_bytes};
}

TEST(Reversible, HasThePlainGradientsAndStateUpdates) {
  const Layer shared = Serial({Dense(5), Tanh(), Dropout(0.3), Dense(4)});
  const std::vector<Layer> layers = {shared, Serial({BatchNorm(), Lstm(4), Dropout(0.3)}), shared,
                                     CausalAttention(2, {.dropout = 0.3}), LayerNorm()};
  const Step plain = training_step(Irreversible(layers), {2, 3, 4});
  const Step undone = training_step(Reversible(layers), {2, 3, 4});
  ASSERT_EQ(undone.results.size(), plain.results.size());
  for (std::size_t i = 0; i < plain.results.size(); ++i) {
    expect_close(undone.results[i], to_doubles(plain.results[i]), 1e-11, 1);
  }
}

TEST(Reversible, NeedsNoMoreMemoryWhenDeeper) {
  const auto peak = [](const auto& combine, int depth) {
    std::vector<Layer> layers;
    layers.reserve(depth);
    for (int i = 0; i < depth; ++i) {
      layers.push_back(Serial({LayerNorm(), Dense(4), Tanh(), Dropout(0.1), Dense(4)}));
    }
    return training_step(combine(layers), {4096, 4}).peak_bytes;
  };
  const std::size_t activation = sizeof(double) * 4096 * 4;
  EXPECT_LT(peak(Reversible, 24), peak(Reversible, 4) + activation);
  EXPECT_GT(peak(Irreversible, 24), peak(Irreversible, 4) + 20 * activation);
}

TEST(Reversible, HasAllDerivativesBatchesAndIsStored) {
  Graph graph;
  const Value a = graph.placeholder("a", {kDynamic});
  const Value w = graph.placeholder("w", {});
  const ReversibleStep step = [&](const Value& x) { return Values{sin(w * x) * a, cos(x)}; };
  const Values results = reversible(a, w * a, {step, step, step});
  const Value y = results[0] * results[1] + results[4];
  const std::vector<Input> inputs = {{a, noise({3})}, {w, 0.7}};
  expect_right_derivatives(y, inputs);
  expect_right_batches(y, inputs);

  const TemporaryFolder folder;
  save_graph(folder.path() / "y", graph, {{"y", y.named("y")}});
  const Graph loaded = load_graph(folder.path() / "y").graph;
  const Value slope = gradient(sum(loaded.find("y")), loaded.find("w"));
  expect_close(Session(loaded).evaluate(slope, {{"a", noise({3})}, {"w", 0.7}}),
               to_doubles(Session(graph).evaluate(gradient(sum(y), w), feeds_of(inputs))), 1e-12);

  const ReversibleStep shrink = [](const Value& x) { return Values{sum(x)}; };
  EXPECT_THAT([&] { return reversible(a, a, {shrink}); }, throws_with<ShapeError>("must keep"));
}

TEST(WideResNet, HasTheWeightsOfItsPaper) {
  // Sizes of the convolutions and BatchNorms of WRN-10-2, group by group.
  const int first = 2 * 16 + 9 * 16 * 32 + 2 * 32 + 9 * 32 * 32 + 16 * 32;
  const int second = 2 * 32 + 9 * 32 * 64 + 2 * 64 + 9 * 64 * 64 + 32 * 64;
  const int third = 2 * 64 + 9 * 64 * 128 + 2 * 128 + 9 * 128 * 128 + 64 * 128;
  const int total = 9 * 3 * 16 + first + second + third + 2 * 128 + 129 * 10;
  const Trial trial(WideResNet(10, {.blocks = 1, .widen_factor = 2}), {noise({2, 8, 8, 3})},
                    Mode::kTrain);
  EXPECT_THAT(trial.network.summary(), testing::EndsWith(std::to_string(total) + " weights\n"));
  EXPECT_EQ(trial.result().shape(), Shape({2, 10}));
  EXPECT_EQ(trial.applied.state_updates.size(), 14U);
}

TransformerOptions tiny() {
  return {.width = 4, .feed_forward_width = 6, .layers = 2, .heads = 2, .dtype = DType::kFloat64};
}

TEST(TransformerEncoder, IgnoresPaddingButNotOrder) {
  const auto logits = [](const std::vector<std::int64_t>& text) {
    return Trial(TransformerEncoder(5, 3, tiny()), {tokens(text, {1, text.size()})}, Mode::kEval, 2)
        .result();
  };
  const Numbers plain = to_doubles(logits({3, 1, 4}));
  expect_close(logits({3, 1, 4, 0, 0}), plain, 1e-12, 1);
  EXPECT_GT(std::abs(to_doubles(logits({1, 3, 4}))[0] - plain[0]), 1e-6);
  EXPECT_TRUE(std::isfinite(to_doubles(logits({0, 0}))[0]));
}

TEST(TransformerLM, PredictsEachTokenFromThoseBeforeIt) {
  TransformerOptions options = tiny();
  for (const int chunk : {0, 2}) {
    options.chunk_length = chunk;
    const Array texts = tokens({1, 2, 3, 4, 1, 1, 2, 4, 4, 1}, {2, 5});
    const Numbers y =
        to_doubles(Trial(TransformerLM(5, options), {texts}, Mode::kEval, 2).result());
    for (int i = 0; i < 25; ++i) EXPECT_EQ(std::abs(y[i] - y[25 + i]) < 1e-12, i < 15) << i;
  }
}

// All continuations of the prefix {2} by three of three tokens, cut after `end`, the likeliest
// first.
std::vector<Decoded> brute_force(Trial& trial, std::optional<std::int64_t> end) {
  std::map<std::vector<std::int64_t>, double> found;
  for (std::int64_t code = 0; code < 27; ++code) {
    const std::vector<std::int64_t> text = {2, code / 9, code / 3 % 3, code % 3};
    trial.feeds = {{trial.inputs[0], tokens(text, {1, 4})}};
    const Numbers z = to_doubles(trial.result());
    std::vector<std::int64_t> added;
    double total = 0;
    for (std::size_t t = 1; t < 4 && (added.empty() || added.back() != end); ++t) {
      added.push_back(text[t]);
      total += z[3 * t + text[t]] -
               std::log(std::exp(z[3 * t]) + std::exp(z[3 * t + 1]) + std::exp(z[3 * t + 2]));
    }
    found[added] = total;
  }
  std::vector<Decoded> all;
  all.reserve(found.size());
  for (const auto& [added, total] : found) all.push_back({added, total});
  std::ranges::sort(all, std::greater(), &Decoded::log_probability);
  return all;
}

TEST(Decoder, AgreesWithBruteForce) {
  Trial trial(TransformerLM(3, tiny()), {tokens({0, 0, 0, 0}, {1, 4})});
  Decoder decoder(trial.network, trial.session);
  for (const std::optional<std::int64_t> end : {std::optional<std::int64_t>(), {1}}) {
    const std::vector<Decoded> all = brute_force(trial, end);
    const std::vector<Decoded> beams = decoder.beam({2}, 27, {.max_tokens = 3, .end_token = end});
    ASSERT_EQ(beams.size(), all.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      EXPECT_EQ(beams[i].tokens, all[i].tokens);
      EXPECT_NEAR(beams[i].log_probability, all[i].log_probability, 1e-12);
    }
  }
}

TEST(Decoder, FindsWithABeamWhatGreedMisses) {
  // The probabilities of the next token, by the last one.
  const Array chain = Array::copy({0.0, 0.6, 0.4, 0.3, 0.4, 0.3, 0.05, 0.05, 0.9}, {3, 3});
  const Layer lookup = Fn(
      "Chain", [&](const Value& last) { return log(gather(last.graph().constant(chain), last)); });
  Graph graph;
  Network network(graph, Serial({ShiftRight(), lookup}));
  Session session(graph);
  Decoder decoder(network, session);
  EXPECT_THAT(decoder.greedy({}, {.max_tokens = 2}).tokens, ElementsAre(1, 1));
  const std::vector<Decoded> beams = decoder.beam({}, 2, {.max_tokens = 2});
  ASSERT_EQ(beams.size(), 2U);
  EXPECT_THAT(beams[0].tokens, ElementsAre(2, 2));
  EXPECT_NEAR(beams[0].log_probability, std::log(0.36), 1e-12);
  EXPECT_THAT([&] { return decoder.beam({}, 0); }, throws_with<Error>("width"));
}

// Each row is 0, three tokens from 1 to 4, 0, and the same three again.
Array copying_batch(std::int64_t rows, std::uint64_t seed) {
  const Numbers draws = to_doubles(noise({rows, 3}, seed));
  std::vector<std::int64_t> all(rows * 8);
  for (std::size_t i = 0; i < draws.size(); ++i) {
    const std::size_t place = i / 3 * 8 + 1 + i % 3;
    all[place] = all[place + 4] = static_cast<std::int64_t>(3 + 2 * draws[i]);
  }
  return tokens(all, {rows, 8});
}

TEST(TransformerLM, LearnsToCopy) {
  Graph graph;
  Network network(
      graph, TransformerLM(5, {.width = 32, .feed_forward_width = 32, .layers = 2, .heads = 2}));
  const Optimizer optimizer(graph,
                            {.learning_rate = 0.01, .schedule = cosine_schedule(300, 0, 30)});
  const Value text = graph.placeholder("text", {32, 8}, DType::kInt64);
  const Value logits = network.apply({text}, {.mode = Mode::kTrain}).outputs[0];
  const Value chosen = sum(select(expand_dims(text, -1) == arange(graph, 5), logits, 0), -1);
  const Value cost = mean(slice(logsumexp(logits, -1) - chosen, 5, 8, 1));
  Session session(graph);
  Callable step = session.compile({optimizer.minimize(cost, network.weights())}, {text});
  for (std::uint64_t i = 0; i < 300; ++i) step({copying_batch(32, i)});

  Decoder decoder(network, session);
  for (std::int64_t code = 0; code < 64; ++code) {
    const std::vector<std::int64_t> word = {1 + code / 16, 1 + code / 4 % 4, 1 + code % 4};
    const std::vector<std::int64_t> prefix = {0, word[0], word[1], word[2], 0};
    EXPECT_EQ(decoder.greedy(prefix, {.max_tokens = 3}).tokens, word);
    EXPECT_EQ(decoder.beam(prefix, 3, {.max_tokens = 3})[0].tokens, word);
  }
}

}  // namespace
}  // namespace stitch::test
