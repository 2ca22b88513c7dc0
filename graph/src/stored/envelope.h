#pragma once

#include <graph.pb.h>

#include <filesystem>

#include "graph/src/node.h"

// The file around the message: a header, the message, the elements of its arrays and a checksum.
// Arrays stand outside the message since Protobuf limits one to 2 GB.

namespace stitch::detail {

/// Each level of bodies takes a few frames of the stack in loading, planning and running.
inline constexpr int kMaxBodyDepth = 200;

struct FileContent {
  std::filesystem::path path;
  int version = 0;
  google::protobuf::Arena arena;
  stored::File* message = google::protobuf::Arena::CreateMessage<stored::File>(&arena);
  std::vector<Array> arrays;
};

void write_envelope(const FileContent& content);
/// Fills `content` from its path. Afterwards each index in the message is in range.
void read_envelope(FileContent& content);

/// Throws FileError unless all indices are in range, and point backwards where they must.
void check_indices(const FileContent& content);
[[noreturn]] void throw_damaged(const FileContent& content, std::string_view problem);

/// With the file's own numbers for symbols, and without the parts of a tuple.
inline Type plain_type(const stored::Type& type) {
  return {static_cast<DType>(type.element()),
          shape_of({type.sizes().data(), static_cast<std::size_t>(type.sizes_size())}),
          type.is_tuple()};
}

}  // namespace stitch::detail
