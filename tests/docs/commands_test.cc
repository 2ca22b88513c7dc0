// The manual's shell commands, and the Python and Fortran that they run.

#include <stitch/fit.h>

#include "tests/docs/docs.h"

namespace stitch::test {
namespace {

using fit::FitResult;
using fit::ToyStudy;
using testing::HasSubstr;

void expect_plot(const char* file) { EXPECT_THAT(read_file(file), HasSubstr("<svg")) << file; }

TEST_F(Docs, TheReadmesCommandsNeedNoCode) {
  write_inputs();
  EXPECT_THAT(shell(block("readme/other-ways-in.sh")), HasSubstr("CLs"));
  expect_plot("fit.svg");
}

TEST_F(Docs, TheCommandFits) {
  write_inputs();
  shell(block("command/fit.sh"));
  const FitResult result = FitResult::load("fit.json");
  EXPECT_NEAR(result["mean"].value, 91, 1e-6);
  EXPECT_TRUE(result["mean"].interval.has_value());
  expect_plot("fit.svg");
  EXPECT_THAT(shell(block("data-files/top.sh")), testing::ContainsRegex("mean +92\\.0"));
}

TEST_F(Docs, TheCommandPatchesAndSetsALimit) {
  write("BkgOnly.json", R"({
    "channels": [{"name": "region", "samples": [{"name": "background", "data": [10000], "modifiers": []}]}],
    "observations": [{"name": "region", "data": [10000]}],
    "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
    "version": "1.0.0"})");
  write("patchset.json", R"({"version": "1.0.0", "metadata": {}, "patches": [
    {"metadata": {"name": "C1N2_750_100"}, "patch": [{"op": "add", "path": "/channels/0/samples/0", "value":
      {"name": "signal", "data": [100], "modifiers": [{"name": "mu", "type": "normfactor", "data": null}]}}]}]})");
  // 1.96 errors of a Gaussian, and a little more for a count.
  EXPECT_THAT(shell(block("command/cls-limit-and-significance.sh")), HasSubstr("1.97"));
  expect_plot("limit.svg");
}

TEST_F(Docs, TheCommandSplitsAndMergesToys) {
  write_inputs();
  EXPECT_THAT(shell(block("command/toys-and-merge.sh")), HasSubstr("1000 toys"));
  EXPECT_EQ(ToyStudy::load("b.json").toys.at(0).number, 500);
  expect_plot("pulls.svg");
}

TEST_F(Docs, TheCommandInspectsAndRunsAGraph) {
  Graph graph;
  const Value nll = sum(square(graph.placeholder("x", {kDynamic}) - graph.variable("mean", 0.0)));
  save_graph("graph.stitch", graph, {{"nll", nll}});
  fit::write_npy("events.npy", Array::copy({1.5, 2.5}));
  shell(block("command/run-and-inspect.sh"));
  EXPECT_THAT(read_file("graph.dot"), HasSubstr("digraph"));
  EXPECT_EQ(fit::read_npy("results/nll.npy").item(), 5);
}

TEST_F(Docs, TheCommandTrainsTheSampleOnOtherImages) {
  fit::write_npy("images.npy", Array::zeros({128, 4, 4}, DType::kFloat32));
  fit::write_npy("labels.npy", Array::zeros({128}, DType::kInt64));
  const std::string sample = "samples/fashion_mnist/mlp.toml";
  write(sample, read_file(source_folder() / sample));
  shell(R"sh(sed -Ei "s,/usr/.*-(images|labels)-.*gz,$PWD/\1.npy," )sh" + sample);
  EXPECT_THAT(shell(block("training/top.sh")), HasSubstr("output"));
  EXPECT_TRUE(std::filesystem::exists("runs/mlp/checkpoint-00000500.stitch"));

  std::filesystem::copy(sample, "network.toml");
  shell(block("command/train.sh"));
  EXPECT_TRUE(std::filesystem::exists("run/checkpoint-00000500.stitch"));
}

TEST_F(Docs, TheCommandFitsOnTheEmulatedGpu) {
  if (!std::filesystem::exists("build/lib/cuda-emulator")) GTEST_SKIP() << "this build has no CUDA";
  write_inputs();
  EXPECT_THAT(shell("export STITCH_CUDA_LIBRARIES=$PWD/build/lib/cuda-emulator "
                    "STITCH_CODE_CACHE=off\n" +
                    block("gpu/top.sh")),
              testing::ContainsRegex("mean +91\\.0"));
}

TEST_F(Docs, RanksShareFitsToysAndSums) {
  if (std::string_view(STITCH_MPIRUN).empty()) GTEST_SKIP() << "this build has no MPI";
  // On this machine alone, through shared memory. Open MPI itself leaks.
  const std::string locally =
      "export OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader "
      "OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=1 LSAN_OPTIONS=detect_leaks=0\n"
      "mpirun() { '" STITCH_MPIRUN
      "' --oversubscribe --allow-run-as-root --timeout 120 \"$@\"; }\n";
  write_inputs();
  EXPECT_THAT(shell(locally + block("mpi/the-command.sh")), testing::ContainsRegex("mean +91\\.0"));
  EXPECT_EQ(ToyStudy::load("toys.json").toys.size(), 10000);

  const std::string line = "mean 0.5000, 20 toys, slope 22\n";
  EXPECT_EQ(shell(locally + "mpirun -n 2 mpi_blocks"), line + line);
}

TEST_F(Docs, AnInstallationServesTheFortranProgram) {
  if (!STITCH_CAN_INSTALL) GTEST_SKIP() << "this build installs nothing";
  shell("HOME=$PWD\n" + block("embedding/installing-2.sh") + "mv stitch PREFIX");
  EXPECT_THAT(shell("PREFIX/bin/stitch --help"), HasSubstr("fit"));

  if (!STITCH_CAN_LINK_FORTRAN) GTEST_SKIP() << "this build has no Fortran, or has a sanitizer";
  write("program.f90", block("c-and-fortran/fortran.fortran"));
  // 6 / 1.5 + 3 log 1.5, and -6 / 1.5^2 + 3 / 1.5.
  const std::string result = "5.216 -0.667\n";
  EXPECT_EQ(shell(block("c-and-fortran/fortran.sh") + "LD_LIBRARY_PATH=PREFIX/lib ./a.out"),
            result);
  EXPECT_THAT(block("c-and-fortran/fortran.fortran"), HasSubstr("! " + result));

  write("program.f90", block("c-and-fortran/branches-loops-and-solvers.fortran"));
  EXPECT_EQ(shell("gfortran program.f90 stitch.o -LPREFIX/lib -lstitch\nLD_LIBRARY_PATH=PREFIX/lib "
                  "./a.out"),
            " 8.000 4.000 1.000\n");
}

constexpr const char* kWithPython =
    "export PYTHONPATH=$PWD/build/python MPLBACKEND=Agg MPLCONFIGDIR=$PWD/build/matplotlib "
    "PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=$(realpath build)/python-cache\n"
    "python() { '" STITCH_PYTHON "' \"$@\"; }\n";

#define STITCH_SKIP_WITHOUT_PYTHON() \
  if (std::string_view(STITCH_PYTHON).empty()) GTEST_SKIP() << "this build has no Python"

TEST_F(Docs, ThePythonGuideRuns) {
  STITCH_SKIP_WITHOUT_PYTHON();
  write("guide.py", block("python/fit.python") + block("python/fit-2.python") +
                        block("python/fit-3.python") + block("python/graphs-and-sessions.python") +
                        block("python/sparse-matrices.python") +
                        block("python/functions-and-caches.python") +
                        block("python/neural-networks.python") + "assert result.converged\n");
  shell(kWithPython + std::string("python -W error guide.py"));
}

TEST_F(Docs, TheBenchmarkTakesItsArguments) {
  STITCH_SKIP_WITHOUT_PYTHON();
  // It reports the stored figures, since timing the peers takes too long.
  create_directory_symlink(source_folder() / "benchmarks", "benchmarks");
  EXPECT_THAT(shell(kWithPython +
                    std::string("cp benchmarks/results.json .\n"
                                "scripts/benchmark() { python benchmarks/compare/compare.py \"$@\" "
                                "--report-only --results results.json; }\n") +
                    block("performance/top.sh")),
              HasSubstr("`tails`"));
}

TEST_F(Docs, RooFitImportsAWrittenModel) {
  write("fit.py", block("model-files/writing-hs3.python"));
  if (!std::string_view(STITCH_PYTHON).empty()) shell("'" STITCH_PYTHON "' -m py_compile fit.py");
  const std::string python = "\"${STITCH_ROOT_PYTHON:-python3}\" ";
  if (shell(python + "-c 'import ROOT' || echo absent") == "absent\n") {
    GTEST_SKIP() << "ROOT is absent; set STITCH_ROOT_PYTHON to a Python that can import it";
  }
  write_inputs();
  std::filesystem::rename("model.json", "fitted.json");
  EXPECT_THAT(shell(python + "fit.py"), HasSubstr("Valid minimum"));
}

}  // namespace
}  // namespace stitch::test
