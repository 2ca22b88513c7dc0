// Saves a graph in one process, and calls it in another that has none of the model's code.
//
//   save_and_load save FILE
//   save_and_load call FILE

#include <stitch/stitch.h>

#include <iostream>

using namespace stitch;

void save(const char* file) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Variable mean = graph.variable("mean", 0.0);
  const Value nll = sum(0.5 * square(x - mean));

  // Given a session rather than the graph, the file keeps the variables' present values.
  Session session(graph);
  session.set(mean, 0.5);
  save_graph(file, session, {{"nll", nll}});
}

void call(const char* file) {
  const LoadedGraph loaded = load_graph(file);
  for (const NamedValue& input : loaded.inputs) {
    std::cout << "input " << input.name << ' ' << to_string(input.value.shape()) << '\n';
  }

  // A loaded graph is a graph like any other, so it can get derivatives that were never saved.
  const Value slope = gradient(loaded.graph.find("nll"), loaded.graph.find("mean"));

  // Names stand in for the handles that the first process had.
  Session session(loaded.graph);
  const std::vector<Array> out = session.run({"nll", slope}, {{"x", Array::copy({1.0, 2.0, 3.0})}});
  std::cout << "nll " << out[0].item() << "\nslope " << out[1].item() << '\n';
}

int main(int argc, char** argv) {
  const std::string_view mode = argc == 3 ? argv[1] : "";
  if (mode != "save" && mode != "call") {
    std::cerr << "usage: save_and_load save|call FILE\n";
    return 2;
  }
  try {
    (mode == "save" ? save : call)(argv[2]);
  } catch (const Error& error) {
    std::cerr << "save_and_load: " << error.what() << '\n';
    return 2;
  }
}
