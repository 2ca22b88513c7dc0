#include "graph/src/stored/envelope.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

#include "graph/src/lists.h"
#include "graph/src/stored/stored_file.h"
#include "support/files/output_file.h"

namespace stitch::detail {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "files are little-endian");

// As in PNG, the first and last bytes show a transfer in text mode.
constexpr std::array<char, 8> kMagic = {'\x89', 's', 't', 'i', 't', 'c', 'h', '\n'};

// Several times what the most nodes take. Protobuf itself ends at 2 GiB.
constexpr std::uint64_t kMaxMessageBytes = std::uint64_t{1} << 30U;

struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kFormatVersion;
  std::uint32_t message_bytes = 0;
  std::uint64_t array_bytes = 0;
};
static_assert(sizeof(Header) == 24);

void check_message_size(const FileContent& content, std::uint64_t bytes) {
  if (bytes <= kMaxMessageBytes) return;
  throw_too_large(content, fmt::format("{} GiB of nodes and names", kMaxMessageBytes >> 30U));
}

bool has_odd_bools(const Array& array) {
  const std::span bytes(static_cast<const unsigned char*>(array.data()), array.byte_count());
  return array.dtype() == DType::kBool && std::ranges::any_of(bytes, [](int x) { return x > 1; });
}

// Memory from another language may hold any byte but 0 for true.
Array with_plain_bools(Array array) {
  if (!has_odd_bools(array)) return array;
  const std::span bytes(static_cast<unsigned char*>(array.mutable_data()), array.byte_count());
  for (unsigned char& byte : bytes) byte = byte != 0 ? 1 : 0;
  return array;
}

class Checksum {
 public:
  Checksum() {
    if (state_ == nullptr) throw std::bad_alloc();
    XXH3_64bits_reset(state_.get());
  }
  void add(const void* bytes, std::size_t count) { XXH3_64bits_update(state_.get(), bytes, count); }
  [[nodiscard]] std::uint64_t value() const { return XXH3_64bits_digest(state_.get()); }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

std::string last_error() { return std::generic_category().message(errno); }

// Opening a pipe could wait for ever.
bool is_special(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  return fs::exists(status) && !fs::is_regular_file(status);
}

/// A regular file. All members throw FileError with the path and the system's reason.
class InputFile {
 public:
  explicit InputFile(fs::path path) : path_(std::move(path)) {
    if (is_special(path_)) fail("it is not a regular file");
    stream_.reset(std::fopen(path_.c_str(), "rbe"));
    struct stat status{};
    if (stream_ == nullptr || ::fstat(::fileno(stream_.get()), &status) != 0) fail(last_error());
    size_ = status.st_size;
  }

  [[nodiscard]] std::uint64_t size() const { return size_; }

  void read(void* bytes, std::size_t count) {
    if (std::fread(bytes, 1, count, stream_.get()) == count) return;
    fail(std::ferror(stream_.get()) != 0 ? last_error() : "it is cut off");
  }

 private:
  struct Closer {
    void operator()(std::FILE* stream) const { std::fclose(stream); }
  };

  [[noreturn]] void fail(std::string_view reason) const {
    throw FileError(fmt::format("cannot read '{}': {}", path_.string(), reason));
  }

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, Closer> stream_;
  std::uint64_t size_ = 0;
};

class EnvelopeReader {
 public:
  explicit EnvelopeReader(FileContent& content) : content_(content), file_(content.path) {}

  void run() {
    const Header header = read_header();
    content_.version = static_cast<int>(header.version);
    read_message(header.message_bytes);
    check_message(content_);
    read_arrays(header.array_bytes);

    std::uint64_t expected = 0;
    file_.read(&expected, sizeof expected);
    if (checksum_.value() != expected) damaged("its checksum does not match");
  }

 private:
  Header read_header() {
    if (file_.size() == 0) refuse("is empty, not a stored graph");
    Header header;
    read(&header, std::min<std::uint64_t>(sizeof header, file_.size()));
    if (header.magic != kMagic) refuse("is not a stored graph; make one with save_graph()");
    if (header.version > kFormatVersion) {
      refuse(fmt::format("has format version {}, but this stitch reads up to {}; use a newer one",
                         header.version, kFormatVersion));
    }
    const std::uint64_t other_bytes = sizeof header + header.message_bytes + sizeof(std::uint64_t);
    if (file_.size() < other_bytes || file_.size() - other_bytes < header.array_bytes) {
      refuse(fmt::format("is cut off after {} bytes; copy or save it again", file_.size()));
    }
    if (file_.size() - other_bytes > header.array_bytes) damaged("it goes on after its end");
    if (header.version == 0) damaged("its header is wrong");
    check_message_size(content_, header.message_bytes);
    return header;
  }

  void read_message(std::size_t size) {
    std::string bytes(size, '\0');
    read(bytes.data(), size);
    if (!content_.message->ParseFromString(bytes)) damaged("its message does not parse");
  }

  void read_arrays(std::uint64_t bytes_left) {
    for (const std::uint32_t index : content_.message->arrays()) {
      const Type type = plain_type(content_.message->types(index));
      const std::uint64_t bytes = type.shape.element_count() * size_of(type.dtype);
      if (!type.shape.is_static() || bytes > bytes_left) damaged("an array has a wrong size");
      bytes_left -= bytes;
      Array& array = content_.arrays.emplace_back(Array::uninitialized(type.shape, type.dtype));
      read(array.mutable_data(), bytes);
      if (has_odd_bools(array)) damaged("a bool is neither true nor false");
    }
    if (bytes_left != 0) damaged("an array has a wrong size");
  }

  void read(void* bytes, std::size_t count) {
    file_.read(bytes, count);
    checksum_.add(bytes, count);
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw FileError(fmt::format("'{}' {}", content_.path.string(), problem));
  }
  [[noreturn]] void damaged(std::string_view problem) const { throw_damaged(content_, problem); }

  FileContent& content_;
  InputFile file_;
  Checksum checksum_;
};

}  // namespace

void write_envelope(const FileContent& content) {
  check_message_size(content, content.message->ByteSizeLong());
  check_message(content);
  const std::string message = content.message->SerializeAsString();
  Header header{.message_bytes = static_cast<std::uint32_t>(message.size())};
  const std::vector<Array> arrays = transformed(content.arrays, with_plain_bools);
  for (const Array& array : arrays) header.array_bytes += array.byte_count();

  std::vector<std::string_view> pieces;
  Checksum checksum;
  const auto add = [&](const void* bytes, std::size_t count) {
    pieces.emplace_back(static_cast<const char*>(bytes), count);
    checksum.add(bytes, count);
  };
  add(&header, sizeof header);
  add(message.data(), message.size());
  for (const Array& array : arrays) add(array.data(), array.byte_count());
  const std::uint64_t sum = checksum.value();
  add(&sum, sizeof sum);
  support::write_file<FileError>(content.path, pieces);
}

void read_envelope(FileContent& content) { EnvelopeReader(content).run(); }

void throw_too_large(const FileContent& content, std::string_view limit) {
  throw FileError(
      fmt::format("the graph of '{}' is past the limit of {}; prune() it, or use arrays and loops "
                  "for what repeats",
                  content.path.string(), limit));
}

void throw_damaged(const FileContent& content, std::string_view problem) {
  throw FileError(
      fmt::format("'{}' is damaged: {}; copy or save it again", content.path.string(), problem));
}

bool StoredFile::has_magic(const std::filesystem::path& path) {
  std::array<char, kMagic.size()> start{};
  try {
    InputFile(path).read(start.data(), start.size());
  } catch (const FileError&) {
    return false;
  }
  return start == kMagic;
}

}  // namespace stitch::detail
