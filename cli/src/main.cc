#include <dlfcn.h>
#include <fmt/core.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <sched.h>
#include <stitch/executor/session.h>
#include <stitch/graph/error.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "cli/src/commands.h"
#include "cli/src/output.h"

namespace stitch::cli {
namespace {

constexpr const char* kModule = "libstitch_mpi.so";
constexpr const char* kOptOut = "set STITCH_MPI=off to run independent copies";
constexpr long kUnknownSize = -1;

// The number of ranks that the launcher says it has started. PMIx alone does not say.
long launched_size() {
  for (const char* name :
       {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* size = std::getenv(name)) return std::max(std::strtol(size, nullptr, 10), 1L);
  }
  return std::getenv("PMIX_RANK") != nullptr ? kUnknownSize : 1;
}

bool uses_ranks(const Arguments& arguments) {
  constexpr std::array kCommands = {fit_command,          scan_command,  cls_command,
                                    limit_command,        toys_command,  bench_command,
                                    significance_command, train_command, interval_command};
  return std::ranges::count(kCommands, arguments.command) > 0;
}

// Ranks that a launcher has bound to the same CPUs of one machine divide them. 0 means all.
int own_threads(const Communicator& ranks) {
  cpu_set_t cpus{};
  const bool is_known = sched_getaffinity(0, sizeof cpus, &cpus) == 0;
  std::string place(256, '\0');
  gethostname(place.data(), place.size());
  place.append(reinterpret_cast<const char*>(&cpus), sizeof cpus);
  const std::vector own = {static_cast<double>(std::hash<std::string>()(place))};
  const auto sharing = static_cast<int>(std::ranges::count(ranks.gather(own), own));
  return is_known && sharing > 1 ? std::max(CPU_COUNT(&cpus) / sharing, 1) : 0;
}

// With different arguments, the ranks would add up parts of different files or models.
void require_same_words(std::span<const char* const> words, const Communicator& ranks) {
  std::string line;
  for (const char* word : words.subspan(1)) line.append(word).push_back('\0');
  try {
    ranks.sum({}, {.purpose = "starting", .agreed = std::as_bytes(std::span(line))});
  } catch (const RankError&) {
    throw Error(
        fmt::format("the ranks have different arguments; give all the same, or {}", kOptOut));
  }
}

// Starts MPI if a launcher such as mpirun has started several ranks, and silences all but the
// first. Sets `leave` to the function that ends it.
Communicator join_ranks(void (*&leave)()) {
  const char* setting = std::getenv("STITCH_MPI");
  const std::string module = setting == nullptr || *setting == '\0' ? kModule : setting;
  const long size = launched_size();
  if (size == 1 || module == "off") return {};

  // MPI's own plug-ins need its symbols.
  void* library = dlopen(module.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* join = library == nullptr ? nullptr : dlsym(library, "stitch_mpi_join");
  void* end = join == nullptr ? nullptr : dlsym(library, "stitch_mpi_leave");
  if (end == nullptr) {
    throw Error(fmt::format(
        "started on several ranks, but there is no MPI support ({}); build stitch where MPI is "
        "installed, start it without the launcher, or {}",
        dlerror(), kOptOut));
  }
  Communicator ranks;
  reinterpret_cast<void (*)(Communicator*)>(join)(&ranks);
  leave = reinterpret_cast<void (*)()>(end);
  if (ranks.rank() > 0) fall_silent();
  if (size == kUnknownSize || size == ranks.size()) return ranks;
  throw Error(fmt::format(
      "the launcher has started {} ranks, but MPI sees {}; use the launcher of the MPI that stitch "
      "was built with, or {}",
      size, ranks.size(), kOptOut));
}

// Collective. Hands the ranks and this one's part of the CPUs to the command.
void distribute(Arguments& arguments, const Communicator& ranks) {
  arguments.model.communicator = ranks;
  std::error_code ignored;
  if (std::filesystem::is_fifo(arguments.changes.start_file, ignored)) {
    throw FileError(arguments.changes.start_file + ": several ranks cannot read one pipe");
  }
  if (arguments.threads == 0)
    arguments.fit.session.threads = arguments.threads = own_threads(ranks);
}

ExitStatus run_command_line(std::span<const char* const> words, const Communicator& ranks) {
  auto parsed = parse_arguments(static_cast<int>(words.size()), words.data());
  if (const auto* status = std::get_if<ExitStatus>(&parsed)) return *status;
  auto& arguments = std::get<Arguments>(parsed);
  // A command that cannot use several ranks is left to the first.
  if (ranks.rank() > 0 && !uses_ranks(arguments)) return ExitStatus::kDone;
  if (ranks.size() > 1 && uses_ranks(arguments)) distribute(arguments, ranks);
  if (!is_silent()) check_output_files(arguments);
  // Says at once if the device cannot be used, before any data are read.
  const Session probe(Graph(), arguments.fit.session);
  if (arguments.threads == 0) return arguments.command(arguments);
  // An arena also limits the work that takes no options, such as reading data and plotting.
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, arguments.threads);
  return tbb::task_arena(arguments.threads).execute([&] { return arguments.command(arguments); });
}

// All ranks give the first one's status, or all throw Error.
ExitStatus run_on_ranks(std::span<const char* const> words, const Communicator& ranks) {
  if (ranks.size() == 1) return run_command_line(words, ranks);
  require_same_words(words, ranks);
  double status = 0;
  const auto work = [&] {
    const ExitStatus own = run_command_line(words, ranks);
    if (ranks.rank() == 0) status = static_cast<double>(own);
  };
  try {
    ranks.sum({&status, 1}, {.purpose = "ending the command", .fill = work});
  } catch (const std::bad_alloc&) {
    throw Error("out of memory");
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
  return static_cast<ExitStatus>(static_cast<int>(status));
}

ExitStatus run(std::span<const char* const> words) {
  void (*leave)() = nullptr;
  ExitStatus status = ExitStatus::kFailed;
  try {
    status = run_on_ranks(words, join_ranks(leave));
  } catch (const Error& error) {
    tell("error", error.what());
    status = ExitStatus::kBadInput;
  } catch (const std::bad_alloc&) {
    tell("error",
         "out of memory; use fewer events, toys or free parameters, or allow the job more");
  } catch (const std::exception& error) {
    tell("error", error.what());
  }
  // Once MPI has ended, the launcher may kill this process, so all is printed before.
  if (leave != nullptr) leave();
  return status;
}

}  // namespace
}  // namespace stitch::cli

int main(int count, char** words) {
  return static_cast<int>(stitch::cli::run({words, words + count}));
}
