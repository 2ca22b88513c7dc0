#include <gmock/gmock.h>
#include <stitch/c.h>
#include <stitch/nn.h>
#include <stitch/stitch.h>

#include <cfenv>
#include <cmath>
#include <numeric>
#include <random>

#include "tests/support/folder_contents.h"
#include "tests/support/paths.h"
#include "tests/support/thread_ranks.h"

namespace stitch::nn {
namespace {

using test::files_in;

namespace fs = std::filesystem;
using test::read_file;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pointwise;
using testing::ThrowsMessage;
using Numbers = std::vector<double>;
using Tokens = std::vector<std::int64_t>;

Numbers numbers(const Array& array) {
  return {array.values<double>().begin(), array.values<double>().end()};
}

// Points in a square, whose class is the side of a diagonal.
Examples points(int count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Numbers xy(2 * static_cast<std::size_t>(count));
  for (double& value : xy) value = static_cast<double>(random() % 2001) / 1000 - 1;
  Tokens classes;
  for (std::size_t i = 0; i < xy.size(); i += 2) classes.push_back(xy[i] > xy[i + 1] ? 1 : 0);
  return {{Array::copy(xy, {count, 2})}, {Array::copy(classes)}};
}

// One weight, which starts at 0, times the input.
Layer line() { return Dense(1, {.bias = false, .initializer = constant_initializer(0)}); }

Layer with_state(const Layer& activation = Relu(), std::int64_t width = 4) {
  return Serial({Dense(width), BatchNorm(), activation, Dropout(0.25), Dense(2)});
}

class Train : public testing::Test {
 protected:
  [[nodiscard]] fs::path path(std::string_view name) const { return folder_.path() / name; }
  TrainResult run(std::string_view name = "run") {
    return train(path(name), model_, inputs_, options_);
  }

  // Expects an error that changes no file.
  std::string refusal() {
    const auto before = files_in(path("run"));
    std::string message;
    try {
      run();
    } catch (const FileError& error) {
      message = error.what();
    }
    EXPECT_TRUE(files_in(path("run")) == before) << message;
    return message;
  }

  test::TemporaryFolder folder_;
  Layer model_ = with_state();
  TrainInputs inputs_{points(50, 1), points(21, 2)};
  TrainOptions options_{.steps = 22,
                        .batch_size = 8,
                        .metrics = {{"accuracy", accuracy}},
                        .optimizer = {.learning_rate = 0.05},
                        .eval_every = 5,
                        .checkpoint_every = 3};
};

Numbers measured(const Measure& measure, const Array& output, const Array& target) {
  Graph graph;
  return numbers(
      Session(graph).evaluate(measure({graph.constant(output)}, {graph.constant(target)})));
}

TEST(Measures, FollowTheirDefinitions) {
  const Array logits = Array::copy({0.0, std::log(3), 1000.0, 0.0}, {2, 2});
  const auto near = [](const Numbers& expected) { return Pointwise(DoubleNear(1e-13), expected); };
  EXPECT_THAT(measured(cross_entropy, logits, Array::copy(Tokens{1, 1})),
              near({-std::log(0.75), 1000}));
  EXPECT_THAT(measured(cross_entropy, logits, Array::copy({0.5, 0.5, 1.0, 0.0}, {2, 2})),
              near({-0.5 * std::log(0.25 * 0.75), 0}));
  EXPECT_THAT(measured(accuracy, logits, Array::copy({1.0, 1.0}, {2, 1})), ElementsAre(1, 0));

  const Array column = Array::copy({std::log(3), -2.0}, {2, 1});
  const Array labels = Array::copy(Tokens{0, 0});
  EXPECT_THAT(measured(cross_entropy, column, labels),
              near({std::log(4), std::log1p(std::exp(-2))}));
  EXPECT_THAT(measured(accuracy, column, labels), ElementsAre(0, 1));
  EXPECT_THAT(measured(squared_error, column, labels), near({std::log(3) * std::log(3), 4}));

  EXPECT_THROW(measured(cross_entropy, logits, Array::copy(Tokens{1, 2})), RunError);
  EXPECT_THROW(measured(accuracy, logits, Array::copy({0.5, 1.0})), RunError);
  EXPECT_THROW(measured(cross_entropy, column, Array::copy(Tokens{0, 2})), RunError);
  EXPECT_THROW(measured(squared_error, logits, labels), ShapeError);
}

TEST_F(Train, LeavesAnExampleOfWeightZeroOutOfBatchNorm) {
  model_ = BatchNorm({.momentum = 0});
  inputs_ = {Examples{{Array::copy({1.0, std::nan(""), 3.0, 100.0}, {4, 1})},
                      {Array::zeros({4})},
                      Array::copy({1.0, 0.0, 1.0, 0.0})}};
  options_ = {.steps = 1, .batch_size = 4, .loss = squared_error};
  EXPECT_EQ(run().values.at("BatchNorm/mean").item(), 2);
}

TEST_F(Train, ResumesACheckpointWithOneStateForASharedBatchNorm) {
  const Layer shared = BatchNorm();
  model_ = Serial({shared, Dense(2), shared});
  options_.steps = 3;
  run();
  const fs::path file = path("run/checkpoint-00000003.stitch");
  const Graph stored = load_graph(file).graph;
  const Session session(stored);
  Graph old;
  for (const Variable& variable : stored.variables()) {
    if (!variable.name().ends_with("@2")) old.variable(variable.name(), session.get(variable));
  }
  save_graph(file, old);

  const TrainResult resumed = run();
  EXPECT_EQ(resumed.first_step, 3);
  EXPECT_EQ(numbers(resumed.values.at("Serial/BatchNorm/mean@2")),
            numbers(resumed.values.at("Serial/BatchNorm/mean")));
}

// The loss is sum w (a x - y)^2 / 4. Its slope at a = 0 is -2 (1*1*2 + 3*2*1) / 4 = -4.
TEST_F(Train, StepsDownTheWeightedMeanAndEvaluatesEveryExample) {
  model_ = line();
  inputs_ = {
      Examples{{Array::copy({1.0, 2.0, 3.0}, {3, 1})},
               {Array::copy({2.0, 1.0, std::nan("")})},
               Array::copy(Tokens{1, 3, 0})},
      Examples{{Array::copy({2.0, 2.0, 2.0, 2.0}, {4, 1})}, {Array::copy({1.0, 1.0, 1.0, 4.0})}}};
  options_ = {.steps = 1,
              .batch_size = 3,
              .loss = squared_error,
              .optimizer = {.name = "sgd", .learning_rate = 0.125}};
  const TrainResult result = run();
  EXPECT_EQ(result.values.at("Dense/weights").item(), 0.5);
  EXPECT_EQ(read_file(path("run/history.csv")),
            "step,learning_rate,train_loss,eval_loss\n1,0.125,1.75,2.25\n");
}

TEST_F(Train, SeesEachExampleOnceInAnEpochInANewOrder) {
  Numbers ids(7);
  std::iota(ids.begin(), ids.end(), 0);
  model_ = line();
  inputs_ = {Examples{{Array::zeros({7, 1})}, {Array::copy(ids)}}};
  options_ = {.steps = 14,
              .batch_size = 1,
              .loss = squared_error,
              .metrics = {{"id", [](const Values&, const Values& targets) { return targets[0]; }}},
              .eval_every = 1,
              .checkpoint_every = 14};
  const Numbers seen = run().history.column("train_id");
  const Numbers first(seen.begin(), seen.begin() + 7), second(seen.begin() + 7, seen.end());
  EXPECT_THAT(first, testing::UnorderedElementsAreArray(ids));
  EXPECT_THAT(second, testing::UnorderedElementsAreArray(ids));
  EXPECT_NE(first, second);
  options_.seed = 1;
  EXPECT_NE(run("other").history.column("train_id"), seen);
}

TEST_F(Train, StoppedAndExtendedRunsEndWithTheFilesOfAnUnbrokenOne) {
  const TrainResult whole = run("whole");
  EXPECT_THAT(whole.history.column("step"), ElementsAre(5, 10, 15, 20, 22));

  options_.progress = [](const TrainProgress& now) { return now.step != 7; };
  EXPECT_EQ(run().steps, 7);
  options_.steps = 13;
  EXPECT_EQ(run().first_step, 7);
  options_.steps = 22;
  options_.session.threads = 1;
  EXPECT_EQ(run().history.rows, whole.history.rows);
  EXPECT_TRUE(files_in(path("run")) == files_in(path("whole")));

  fs::remove(path("run/model.stitch"));
  EXPECT_EQ(run().first_step, 22);
  EXPECT_TRUE(files_in(path("run")) == files_in(path("whole")));
}

TEST_F(Train, RefusesToResumeAnotherRun) {
  options_.steps = 4;
  run();
  const auto changed = [&](auto& setting, const auto& value) {
    const auto old = std::exchange(setting, value);
    std::string message = refusal();
    setting = old;
    return message;
  };
  EXPECT_THAT(changed(options_.seed, 5), HasSubstr("seed changed from 0 to 5"));
  EXPECT_THAT(changed(options_.batch_size, 9), HasSubstr("batch_size changed"));
  EXPECT_THAT(changed(options_.steps, 3), HasSubstr("steps has fallen to 3"));
  EXPECT_THAT(changed(options_.optimizer.name, "sm3"), HasSubstr("from adam to sm3"));
  EXPECT_THAT(changed(inputs_.train, points(50, 3)), HasSubstr("training examples changed"));
  EXPECT_THAT(changed(model_, with_state(Relu(), 5)), HasSubstr("is float64 [4], not float64 [5]"));
  EXPECT_THAT(changed(model_, with_state(Tanh())), HasSubstr("the model or the loss has changed"));

  options_.optimizer.learning_rate = 0.01;
  EXPECT_THAT(run().notes, testing::Contains("learning_rate changed from 0.05 to 0.01"));
}

TEST_F(Train, RefusesDamagedCheckpointsAndFoldersInUse) {
  options_.steps = 4;
  std::string intruder;
  TrainOptions first = options_;
  first.progress = [&](const TrainProgress& now) {
    if (now.step == 2) intruder = refusal();
    return true;
  };
  train(path("run"), model_, inputs_, first);
  EXPECT_THAT(intruder, HasSubstr("another trainer is using it"));

  const auto whole = files_in(path("run"));
  const std::string name = "run/checkpoint-00000004.stitch";
  fs::resize_file(path(name), 500);
  EXPECT_THAT(refusal(), HasSubstr("move that file away"));
  fs::copy_file(path("run/model.stitch"), path(name), fs::copy_options::overwrite_existing);
  EXPECT_THAT(refusal(), HasSubstr("is no checkpoint"));
  fs::remove(path(name));
  EXPECT_EQ(run().first_step, 3);
  EXPECT_TRUE(files_in(path("run")) == whole);

  fs::remove(path(name));
  fs::remove(path("run/checkpoint-00000003.stitch"));
  EXPECT_THAT(refusal(), HasSubstr("holds model.stitch but no checkpoint"));
}

TEST_F(Train, StopsAtALossThatIsNotFiniteAndKeepsTheLastGoodCheckpoint) {
  bool is_spoilt = true;
  inputs_.train = [&](std::int64_t step, std::uint64_t seed) {
    Examples batch = points(4 + static_cast<int>(step % 3), seed);
    if (is_spoilt && step == 7) batch.inputs[0].mutable_values<double>()[0] = HUGE_VAL;
    return batch;
  };
  EXPECT_THAT([&] { run(); }, ThrowsMessage<Diverged>(testing::ContainsRegex(
                                  "not finite at step 8; the examples hold .* step 6 is kept")));
  is_spoilt = false;
  EXPECT_EQ(run().first_step, 6);
  run("whole");
  EXPECT_TRUE(files_in(path("run")) == files_in(path("whole")));

  // At 0 the loss is finite, but its slope is not.
  model_ = line();
  options_ = {.steps = 1, .loss = [](const Values& y, const Values&) { return sqrt(y[0]); }};
  EXPECT_THROW(run("slope"), Diverged);
  EXPECT_FALSE(fs::exists(path("slope/checkpoint-00000001.stitch")));
}

TEST_F(Train, BlamesAnInputThatIsNotFinite) {
  model_ = Dense(2);
  inputs_ = {.train = [](std::int64_t step, std::uint64_t seed) {
    Examples batch = points(2, seed);
    if (step == 3) batch.inputs[0].mutable_values<double>()[0] = NAN;
    return batch;
  }};
  for (const int period : {100, 1}) {
    options_ = {.steps = 9, .checkpoint_every = period};
    EXPECT_THAT([&] { run(std::to_string(period)); },
                ThrowsMessage<Diverged>(HasSubstr("the examples hold")));
  }
}

TEST_F(Train, RefusesToEvaluateExamplesWithoutWeight) {
  inputs_.eval = points(3, 1);
  inputs_.eval->weights = Array::zeros({3});
  EXPECT_THAT([&] { run(); }, ThrowsMessage<Error>(HasSubstr("evaluate: all weights are 0")));
}

TEST_F(Train, WritesTheSameFilesWhateverTheHostsFloatMode) {
  run("plain");
  const std::filesystem::path folder = path("run");  // Joining paths rounds, which would trap.
  std::feclearexcept(FE_ALL_EXCEPT);
  std::fesetround(FE_UPWARD);
  feenableexcept(FE_ALL_EXCEPT);
  train(folder, model_, inputs_, options_);
  std::fesetenv(FE_DFL_ENV);
  EXPECT_TRUE(files_in(path("run")) == files_in(path("plain")));
}

TEST_F(Train, StartsFromPartOfAnotherRun) {
  const TrainResult old = run("old");
  model_ = Serial({Dense(4).named("body"), Dense(3)});
  options_ = {.steps = 1, .optimizer = {.learning_rate = 0}};
  options_.start_from = {path("old"), {{"Serial/body", "Serial/Dense"}}};
  const TrainResult result = run();
  EXPECT_THAT(result.taken, ElementsAre("Serial/body/bias", "Serial/body/weights"));
  EXPECT_EQ(numbers(result.values.at("Serial/body/weights")),
            numbers(old.values.at("Serial/Dense/weights")));

  options_.start_from = {path("old/checkpoint-00000022.stitch"), {{"Serial/bdy"}}};
  EXPECT_THAT([&] { run("a"); }, ThrowsMessage<FileError>(HasSubstr("mean 'Serial/body'?")));
  options_.start_from->parts = {{"Serial/Dense", "Serial/Dense_1"}};
  EXPECT_THAT([&] { run("a"); }, ThrowsMessage<FileError>(HasSubstr("model needs float64 [3]")));
}

TEST_F(Train, StoresAModelThatCppAndCCallWithAnyBatch) {
  options_.input_names = {"points"};
  options_.output_names = {"logits"};
  const TrainResult result = run();
  const auto expected = [&](const Array& x) {
    Graph graph;
    Network network(graph, Frozen(model_, result.values));
    const Value y = network.apply({graph.constant(x)}).outputs[0];
    return Pointwise(DoubleNear(1e-12), numbers(Session(graph).evaluate(y)));
  };
  const LoadedGraph loaded = load_graph(result.model_file);
  EXPECT_EQ(loaded.graph.variables().size(), result.values.size());
  Callable from_cpp = Session(loaded.graph).compile({"logits"}, {"points"});

  stitch_graph* graph = nullptr;
  stitch_session* session = nullptr;
  stitch_callable* from_c = nullptr;
  stitch_value input{}, output{};
  ASSERT_EQ(stitch_graph_load(result.model_file.c_str(), nullptr, &graph), STITCH_OK);
  ASSERT_EQ(stitch_graph_find(graph, "points", &input), STITCH_OK);
  ASSERT_EQ(stitch_graph_find(graph, "logits", &output), STITCH_OK);
  ASSERT_EQ(stitch_session_create(graph, nullptr, &session), STITCH_OK);
  ASSERT_EQ(stitch_session_compile(session, &output, 1, &input, 1, &from_c), STITCH_OK);
  for (const int count : {1, 37}) {
    const Array x = points(count, 9).inputs[0];
    EXPECT_THAT(numbers(from_cpp({x})[0]), expected(x));
    Numbers logits(x.size());
    const stitch_array fed = {.data = x.data(), .rank = 2, .shape = {count, 2}};
    stitch_buffer buffer = {.data = logits.data(), .capacity = logits.size()};
    EXPECT_EQ(stitch_callable_run(from_c, &fed, 1, &buffer, 1), STITCH_OK);
    EXPECT_THAT(logits, expected(x));
  }
  stitch_callable_free(from_c);
  stitch_session_free(session);
  stitch_graph_free(graph);
}

TEST_F(Train, NamesBadOptionsAndExamplesBeforeItMakesTheFolder) {
  const auto says = [&](const char* part) {
    EXPECT_THAT([&] { run(); }, ThrowsMessage<Error>(HasSubstr(part)));
    EXPECT_FALSE(fs::exists(path("run")));
  };
  inputs_.eval->inputs = {Array::zeros({21, 3})};
  says("float64 [21, 3] in a later one or for evaluation");
  inputs_.eval->weights = Array::zeros({20});
  says("21 examples, but the weights have shape [20]");
  options_.output_names = {"input"};
  says("a name of its own, not 'input'");
  options_.loss = [](const Values& y, const Values&) { return mean(y[0]); };
  says("a number for each example");
  options_.eval_every = 0;
  says("eval_every is 0");
}

TEST(History, KeepsNamesAsText) {
  const History history{{"step", "train_<b>&\"x\",\xFF", "=1+1"}, {{1, 0.5, 2}, {2, NAN, 3}}};
  EXPECT_EQ(history.to_csv(), "step,\"train_<b>&\"\"x\"\",\xFF\",'=1+1\n1,0.5,2\n2,nan,3\n");
  EXPECT_THAT(history.to_svg(), HasSubstr(">&#60;b&#62;&#38;\"x\",\\xff</text>"));
  EXPECT_THAT(history.to_svg(), Not(HasSubstr("nan")));
}

// Sequences of changing length, whose masked tokens have targets that depend on `noise`.
BatchFunction sequences(std::int64_t noise) {
  return [noise](std::int64_t step, std::uint64_t seed) {
    std::mt19937_64 random(seed);
    const Shape shape = {7, 2 + step % 2};
    Tokens tokens, targets;
    Numbers mask;
    for (int i = 0; i < shape.element_count(); ++i) {
      const std::int64_t token = tokens.emplace_back(random() % 40);
      mask.push_back(static_cast<double>(random() % 3));
      targets.push_back(mask.back() == 0 ? noise : token % 3);
    }
    return Examples{
        {Array::copy(tokens, shape)}, {Array::copy(targets, shape)}, Array::copy(mask, shape)};
  };
}

TEST_F(Train, RanksGiveTheResultOfOneWithAnEmbeddingAndMaskedTokens) {
  // One rank updates so large a table by rows, and several by a mask.
  model_ = Serial({Embedding(40'000, 4, {.dtype = DType::kFloat64}), Dense(3)});
  inputs_ = {sequences(0), sequences(0)(0, 5)};
  options_.dynamic_length = true;
  options_.batch_size = 4;
  options_.steps = 6;
  options_.optimizer.clip_norm = 0.3;
  const TrainResult alone = run("alone");
  inputs_.train = sequences(2);
  const auto head = [](const Array& array) {
    Numbers values = numbers(array);
    values.resize(200);
    return values;
  };
  test::on_ranks(3, [&](const Communicator& ranks) {
    TrainOptions own = options_;
    own.communicator = ranks;
    const TrainResult result = train(path("run"), model_, inputs_, own);
    for (const auto& [name, array] : alone.values) {
      EXPECT_THAT(head(result.values.at(name)), Pointwise(DoubleNear(1e-12), head(array)));
      test::expect_same_on_all_ranks(ranks, head(result.values.at(name)));
    }
    EXPECT_THAT(result.history.rows[1], Pointwise(DoubleNear(1e-12), alone.history.rows[1]));
  });
}

TEST_F(Train, RanksStopFailAndResumeTogether) {
  test::on_ranks(3, [&](const Communicator& ranks) {
    TrainOptions own = options_;
    own.communicator = ranks;
    const TrainResult whole = train(path("whole"), model_, inputs_, own);
    test::expect_same_on_all_ranks(ranks, numbers(whole.values.at("Serial/BatchNorm/variance")));

    own.progress = [&](const TrainProgress& now) {
      if (ranks.rank() == 1 && now.step == 11) throw Error("no more");
      return ranks.rank() != 2 || now.step != 4;
    };
    const auto again = [&] { return train(path("run"), model_, inputs_, own); };
    EXPECT_EQ(again().steps, 4);
    EXPECT_THROW(again(), Error);
    own.progress = nullptr;
    EXPECT_EQ(again().first_step, 9);
    own.seed = ranks.rank();
    EXPECT_THROW(again(), RankError);
  });
  EXPECT_TRUE(files_in(path("run")) == files_in(path("whole")));
}

}  // namespace
}  // namespace stitch::nn
