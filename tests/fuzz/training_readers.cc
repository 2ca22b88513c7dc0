#include <stitch/fit/npy.h>
#include <stitch/frontend/stored_graph.h>
#include <stitch/nn.h>

#include <algorithm>
#include <cmath>

#include "cli/src/commands.h"
#include "cli/src/train/configured.h"
#include "cli/src/train/idx_file.h"
#include "nn/src/train/checkpoint.h"
#include "tests/fuzz/readers.h"

namespace stitch::test::fuzz {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr double kLargestTrainedSize = 8;

template <class Test>
bool has_any(const cli::Setting& setting, const Test& test) {
  return test(setting) || std::ranges::any_of(setting.children, [&](const cli::Setting& child) {
           return has_any(child, test);
         });
}

bool leaves_the_folder(const cli::Setting& setting) {
  return setting.spelling.starts_with('/') || setting.spelling.find("..") != std::string::npos;
}

bool makes_a_large_model(const cli::Setting& setting) {
  return setting.spelling == "wide_resnet" || setting.spelling.starts_with("transformer") ||
         std::abs(std::strtod(setting.spelling.c_str(), nullptr)) > kLargestTrainedSize;
}

Array features() { return Array::copy({0.1, 0.7, -0.3, 0.2, 0.9, -0.5, 0.4, 0.6}, {2, 4}); }
Array labels() { return Array::copy<std::int64_t>({0, 1}); }

// What a configuration can name.
void write_data_files() {
  fit::write_npy(scratch_path("x.npy"), features());
  fit::write_npy(scratch_path("y.npy"), labels());
  fit::write_npy(scratch_path("tokens.npy"), Array::copy<std::int64_t>({0, 1, 2, 1}, {2, 2}));
  scratch_file("images.idx", "\0\0\x08\x03\0\0\0\2\0\0\0\2\0\0\0\2\1\2\3\4\5\6\7\1"sv);
  scratch_file("table.csv", "a,b,y,w\n0.5,1,0,1\n-1,2,1,2\n");
  Graph graph;
  graph.variable("old/bias", Array::zeros({2}, DType::kFloat32));
  save_graph(scratch_path("start.stitch"), graph);
}

fs::path empty_run_folder() {
  fs::path folder = scratch_path("run");
  fs::remove_all(folder);
  fs::create_directory(folder);
  return folder;
}

}  // namespace

void try_checkpoint(std::string_view bytes) {
  const fs::path folder = empty_run_folder();
  const fs::path file =
      scratch_file("run/checkpoint-00000003.stitch", Envelope::open(bytes).sealed());
  // These refuse most inputs before a model is built.
  allowing_errors([&] { nn::detail::read_start({file}, {{"Dense/bias", Array::zeros({2})}}); });
  nn::detail::read_checkpoint(file);
  nn::train(folder, nn::Dense(2), {.train = nn::Examples{{features()}, {labels()}}},
            {.steps = 4, .batch_size = 2, .eval_every = 2, .session = kInterpreter});
}

void try_config(std::string_view bytes) {
  if (!fs::exists(scratch_path("start.stitch"))) write_data_files();
  cli::Arguments arguments{.file = scratch_file("config.toml", bytes),
                           .changes = {.set = {"train.steps=1"}},
                           .fit = {.session = kInterpreter}};
  const cli::Setting settings = cli::read_settings(arguments.file, {});
  if (has_any(settings, leaves_the_folder)) return;
  if (has_any(settings.at("model"), makes_a_large_model)) {
    cli::configured_model(settings.at("model"));
    arguments.changes.set.emplace_back("model={name='dense', units=2}");
  }
  arguments.output_folder = empty_run_folder();
  cli::train_command(arguments);
}

void try_idx(std::string_view bytes) {
  cli::read_idx(support::FileBytes(scratch_file("array.idx", bytes)));
}

}  // namespace stitch::test::fuzz
