#pragma once

#include <stitch/graph/error.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "cli/src/arguments.h"
#include "support/json/json_trees.h"
#include "support/progress/progress_bar.h"

namespace stitch::cli {

using Json = nlohmann::ordered_json;
using support::append_member;

/// What a command prints with --json. A number that is not finite is null.
std::string text_of(const Json& json);
/// Adds the member "rows", if a table has been read.
void add_rows(Json& json, const std::optional<fit::RowCounts>& rows);

/// Writes a result to standard output, ending it with a line end. Throws FileError if it cannot.
void print(std::string_view text);

/// Writes "KIND: message" to standard error.
void tell(std::string_view kind, std::string_view message);
void warn(const std::vector<std::string>& warnings);

/// A callback for toys, which updates `bar` and ends them at an interrupt.
std::function<bool(std::uint64_t, std::uint64_t)> reporting_to(support::ProgressBar& bar);

/// From now on this process prints and saves nothing. Of several ranks, only the first speaks.
void fall_silent();
bool is_silent();

/// Saves a result or a plot, if a file is named.
template <class Item>
void save(const Item& item, const std::string& file) {
  if (!is_silent() && !file.empty()) item.save(file);
}

/// Saving comes first, so that a result outlives a closed pipe. If it fails, the result is still
/// printed.
template <class Item, class Print>
void save_and_print(const Item& item, const std::string& file, Print print_item) {
  try {
    save(item, file);
  } catch (const FileError&) {
    print_item();
    throw;
  }
  print_item();
}

/// Throws FileError, before any long work, if a file to be written cannot be, or is also an input.
void check_output_files(const Arguments& arguments);
/// Checks one such file against those `taken`, and adds it to them.
void claim_output_file(const std::filesystem::path& file,
                       std::vector<std::filesystem::path>& taken);

inline ExitStatus status_of(bool converged) {
  return converged ? ExitStatus::kDone : ExitStatus::kFailed;
}

}  // namespace stitch::cli
