#include <fmt/core.h>
#include <stitch/fit/npy.h>
#include <stitch/frontend/stored_graph.h>
#include <stitch/stitch.h>

#include <algorithm>

#include "cli/src/commands.h"
#include "cli/src/output.h"
#include "cli/src/words.h"

namespace stitch::cli {
namespace {

namespace fs = std::filesystem;
using NamedArrays = std::vector<std::pair<std::string, Array>>;

// Numbers of any type feed a floating-point node.
Array converted(const Array& array, DType wanted) {
  if (array.dtype() == wanted || !is_floating(wanted)) return array;
  Graph graph;
  return Session(graph).evaluate(cast(graph.constant(array), wanted));
}

std::vector<Feed> read_feeds(const Arguments& arguments, const Graph& graph,
                             std::vector<fs::path>& files_read) {
  std::vector<Feed> feeds;
  for (const std::string& word : arguments.feeds) {
    const auto [name, source] = split_assignment("--feed", word, "NAME=FILE.npy or NAME=NUMBER");
    const Value node = graph.find(name);
    if (is_number(source)) {
      feeds.emplace_back(node, finite_number("--feed", source));
    } else {
      feeds.emplace_back(node,
                         converted(fit::read_npy(files_read.emplace_back(source)), node.dtype()));
    }
  }
  return feeds;
}

std::vector<NamedValue> chosen_fetches(const Arguments& arguments, const LoadedGraph& loaded) {
  if (arguments.fetches.empty() && loaded.outputs.empty()) {
    throw FileError(arguments.file + ": the graph has no outputs; name nodes with --fetch");
  }
  if (arguments.fetches.empty()) return loaded.outputs;
  std::vector<NamedValue> fetches;
  fetches.reserve(arguments.fetches.size());
  for (const std::string& name : arguments.fetches)
    fetches.push_back({name, loaded.graph.find(name)});
  return fetches;
}

// The '/' of scopes in a node's name becomes '_', so that its file stays in the folder.
std::vector<fs::path> result_files(const fs::path& folder, const std::vector<NamedValue>& fetches,
                                   std::vector<fs::path> taken) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw FileError(fmt::format("{}: {}", folder.string(), error.message()));
  std::vector<fs::path> files;
  for (const NamedValue& fetch : fetches) {
    std::string name = fetch.name;
    std::ranges::replace_if(name, [](char c) { return c == '/' || c == '\0'; }, '_');
    claim_output_file(files.emplace_back(folder / (name + ".npy")), taken);
  }
  return files;
}

// Calls `use` with the elements of `array`, in their own type.
template <class Use>
auto with_values(const Array& array, Use use) {
  if (array.dtype() == DType::kFloat64) return use(array.values<double>());
  if (array.dtype() == DType::kFloat32) return use(array.values<float>());
  if (array.dtype() == DType::kInt64) return use(array.values<std::int64_t>());
  return use(array.values<bool>());
}

template <class T>
Json nested(std::span<const T> values, const Shape& shape, int axis = 0) {
  if (axis == shape.rank()) return values[0];
  Json list = Json::array();
  const auto count = static_cast<std::size_t>(shape[axis]);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t size = values.size() / count;
    list.push_back(nested(values.subspan(i * size, size), shape, axis + 1));
  }
  return list;
}

std::string results_json(const NamedArrays& results) {
  // JSON takes about a hundred bytes of memory for each number, and for each empty list.
  constexpr std::int64_t kMostPrinted = 10'000'000;
  std::int64_t total = 0;
  for (const auto& [name, array] : results) {
    std::int64_t count = 1;
    for (int axis = 0; axis < array.shape().rank() && array.shape()[axis] > 0; ++axis) {
      count *= array.shape()[axis];
    }
    total += count;
    if (total <= kMostPrinted) continue;
    throw Error(
        fmt::format("with '{}' of shape {}, the results are past the limit of {} numbers for "
                    "--json; use --output without it",
                    name, to_string(array.shape()), kMostPrinted));
  }
  Json json = Json::object();
  for (const auto& [name, array] : results) {
    json[name] = with_values(array, [&](auto values) { return nested(values, array.shape()); });
  }
  return text_of(json);
}

std::string results_table(const NamedArrays& results) {
  constexpr std::size_t kMostShown = 12;
  std::string text;
  for (const auto& [name, array] : results) {
    text += fmt::format("{} {} {}:", name, to_string(array.dtype()), to_string(array.shape()));
    for (std::size_t i = 0; i < std::min(array.size(), kMostShown); ++i) {
      text += with_values(array, [i](auto values) { return fmt::format(" {}", values[i]); });
    }
    text += array.size() > kMostShown ? " ... (--output or --json gives all)\n" : "\n";
  }
  return text;
}

std::vector<Array> compute(const Arguments& arguments, const Graph& graph,
                           const std::vector<NamedValue>& fetches, const std::vector<Feed>& feeds) {
  const support::ProgressBar bar("running");
  std::vector<Value> nodes(fetches.size());
  std::ranges::transform(fetches, nodes.begin(), &NamedValue::value);
  return Session(graph, arguments.fit.session).run(nodes, feeds);
}

}  // namespace

ExitStatus run_command(const Arguments& arguments) {
  const LoadedGraph loaded = load_graph(arguments.file);
  std::vector<fs::path> files_read = {arguments.file};
  const std::vector<Feed> feeds = read_feeds(arguments, loaded.graph, files_read);
  const std::vector<NamedValue> fetches = chosen_fetches(arguments, loaded);
  std::vector<fs::path> files;
  if (!arguments.output_folder.empty()) {
    files = result_files(arguments.output_folder, fetches, files_read);
  }

  const std::vector<Array> arrays = compute(arguments, loaded.graph, fetches, feeds);
  NamedArrays results;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    results.emplace_back(fetches[i].name, arrays[i]);
    if (!files.empty()) fit::write_npy(files[i], arrays[i]);
  }
  print(arguments.json ? results_json(results) : results_table(results));
  return ExitStatus::kDone;
}

}  // namespace stitch::cli
