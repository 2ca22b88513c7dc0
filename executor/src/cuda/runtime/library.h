#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stitch::detail::cuda {

/// One of NVIDIA's shared libraries, opened at run time and never closed.
class Library {
 public:
  /// Opens the first of `files` that it finds: in $STITCH_CUDA_LIBRARIES alone if that is set, and
  /// else where the system, a toolkit or pip has it. Throws DeviceError, which ends with `remedy`.
  Library(std::string_view title, const std::vector<std::string>& files, std::string_view remedy);

  /// Throws DeviceError if the library is too old to have it.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

  /// The file that was opened, with all links resolved. Empty if it has gone since.
  [[nodiscard]] std::string location() const;

  /// Opens a file of this library's own folder, if it is there. The library then finds it by name,
  /// though the system does not search that folder.
  void open_neighbour(std::string_view file) const;

 private:
  [[nodiscard]] void* address_of(const char* name) const;

  std::string file_;
  void* handle_ = nullptr;
};

/// The files of a toolkit library that the installed driver can serve, the most fitting first.
std::vector<std::string> toolkit_files(std::string_view stem);

}  // namespace stitch::detail::cuda

// A member of a table of functions, after a member `library`. NVIDIA's headers turn some names into
// versioned ones, which this follows.
#define STITCH_CUDA_FUNCTION(name) STITCH_CUDA_EXPANDED_FUNCTION(name)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define STITCH_CUDA_EXPANDED_FUNCTION(name) \
  decltype(&::name) name = library.find<decltype(::name)>(#name)
// NOLINTEND(bugprone-macro-parentheses)
