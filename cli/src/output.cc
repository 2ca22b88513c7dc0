#include "cli/src/output.h"

#include <filesystem>
#include <iostream>

#include "cli/src/interrupts.h"
#include "support/files/output_file.h"

namespace stitch::cli {
namespace {

namespace fs = std::filesystem;

bool are_same(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  const auto resolved = [&](const fs::path& path) {
    const fs::path full = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
    return full.empty() ? path : full;
  };
  return !b.empty() && (fs::equivalent(a, b, ignored) || resolved(a) == resolved(b));
}

}  // namespace

std::string text_of(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

void add_rows(Json& json, const std::optional<fit::RowCounts>& rows) {
  if (!rows) return;
  json["rows"] = {{"read", rows->read},
                  {"kept", rows->kept},
                  {"missing_value", rows->missing_value},
                  {"failed_selection", rows->failed_selection},
                  {"outside_range", rows->outside_range}};
}

void fall_silent() {
  std::cout.rdbuf(nullptr);
  std::cerr.rdbuf(nullptr);
}

bool is_silent() { return std::cout.rdbuf() == nullptr; }

void print(std::string_view text) {
  if (is_silent()) return;
  std::cout << text << (text.ends_with('\n') ? "" : "\n") << std::flush;
  if (std::cout) return;
  throw FileError("cannot write to standard output: " + std::generic_category().message(errno));
}

void tell(std::string_view kind, std::string_view message) {
  std::cerr << kind << ": " << message << '\n';
}

void warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) tell("warning", warning);
}

std::function<bool(std::uint64_t, std::uint64_t)> reporting_to(support::ProgressBar& bar) {
  return [&bar](std::uint64_t done, std::uint64_t total) {
    bar.update(done, total);
    return !is_interrupted();
  };
}

void check_output_files(const Arguments& arguments) {
  const fs::path plot_type = fs::path(arguments.plot_file).extension();
  if (!plot_type.empty() && plot_type != ".svg" && plot_type != ".SVG") {
    throw FileError(arguments.plot_file +
                    ": plots are SVG; give the file a name that ends in .svg");
  }
  std::vector<fs::path> taken = arguments.model.patches;
  taken.insert(taken.end(), {arguments.file, arguments.model.data});
  taken.insert(taken.end(), arguments.files.begin(), arguments.files.end());
  if (!arguments.save_file.empty()) claim_output_file(arguments.save_file, taken);
  // A fit may replace the result that it starts from.
  taken.emplace_back(arguments.changes.start_file);
  for (const std::string& file : {arguments.plot_file, arguments.hs3_file, arguments.dot_file}) {
    if (!file.empty()) claim_output_file(file, taken);
  }
}

void claim_output_file(const fs::path& file, std::vector<fs::path>& taken) {
  if (const support::Failure failure = support::obstacle_to_writing(file))
    throw FileError(*failure);
  for (const fs::path& other : taken) {
    if (!are_same(file, other)) continue;
    throw FileError(file.string() + ": this command also reads or writes it; choose another name");
  }
  taken.push_back(file);
}

}  // namespace stitch::cli
