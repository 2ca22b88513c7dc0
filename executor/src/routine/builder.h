#pragma once

#include <boost/container/static_vector.hpp>
#include <functional>
#include <unordered_map>

#include "executor/src/kernel/routine.h"

namespace stitch::detail::routine {

/// A value, by the number of its statement.
using Id = std::uint32_t;

inline constexpr int kMostLanes = 8;
template <class T>
using PerLane = boost::container::static_vector<T, kMostLanes>;

/// Where one element is.
struct Lane {
  Id value = 0;
  int index = 0;
  bool operator==(const Lane&) const = default;
};
/// Elements that go through an op together. They are brought into one register only for that.
using Lanes = PerLane<Lane>;

/// An array's elements in row-major order.
struct Memory {
  static constexpr int kForeign = -1;

  Id address;
  /// Stands for the writes so far, which no load may pass.
  Id version;
  int buffer = kForeign;  ///< Its number, if it is scratch memory.
};

struct Register {
  std::int64_t number;
  DType dtype;
  int lanes;
};

/// Thrown if a loop is better run step by step.
struct Unsuited {};

/// Writes a Routine. It merges equal values, puts each into the outermost loop that has its
/// operands, drops those that nothing uses, and lets buffers share memory.
class Builder {
 public:
  /// A register holds `width` doubles.
  explicit Builder(int width);

  [[nodiscard]] int width() const { return width_; }

  Id constant(DType dtype, std::int64_t bits);
  Id integer(std::int64_t number) { return constant(DType::kInt64, number); }
  /// The bits of a lane, if it is constant.
  [[nodiscard]] std::optional<std::int64_t> bits_of(const Lane& lane) const;
  [[nodiscard]] DType dtype_of(const Lane& lane) const { return entries_[lane.value].made.dtype; }
  [[nodiscard]] Lanes lanes_of(Id value) const;
  /// Whether the code that comes next can use it.
  [[nodiscard]] bool is_visible(Id value) const;

  Id pack(const Lanes& lanes);
  Lanes apply(const Primitive& op, DType dtype, std::span<const Lanes> operands);
  /// For operands of one type, which is that of the result unless it is given.
  Lanes apply(const Primitive& op, std::initializer_list<Lanes> operands,
              std::optional<DType> dtype = {});
  /// These take scalars. The first two are for integers, and fold constants.
  Id plus(Id a, Id b);
  Id times(Id a, std::int64_t factor);
  Id scalar(const Primitive& op, std::initializer_list<Id> operands,
            std::optional<DType> dtype = {});
  /// The same value, for uses that must come after the code so far.
  Id pinned(Id value);

  Memory allocate(std::int64_t bytes);
  Memory foreign(Id address) { return written({address, address}); }
  /// The int64 words through which the routine and its host talk. They lie before the buffers.
  Memory words(std::int64_t count);
  /// `memory` as the code so far has left it.
  Memory written(Memory memory);
  /// Keeps a buffer from being used for another up to here.
  void keep(const Memory& memory);
  /// For an address that may be either's.
  void tie(const Memory& a, const Memory& b);
  Id load(const Memory& memory, Id index, std::int64_t offset, DType dtype, int lanes);
  void store(const Memory& memory, Id index, std::int64_t offset, Id value);

  /// A variable of that type, or one that starts with that value.
  Register variable(DType dtype, int lanes) { return {variable_count_++, dtype, lanes}; }
  Register variable(Id initial);
  Id get(const Register& variable);
  void set(const Register& variable, Id value);

  /// `body` runs at least once, and gives whether to go on. If it throws, it leaves no code behind.
  void loop(const std::function<Id()>& body);
  void branch(
      Id condition, const std::function<void()>& if_true,
      const std::function<void()>& if_false = [] {});
  void seldom(Id condition, const std::function<void()>& if_true);
  void call_host(std::int64_t request);

  /// How many loops and branches are open.
  [[nodiscard]] int depth() const { return static_cast<int>(open_.size()) - 1; }
  /// The least depth whose code runs only if this does.
  [[nodiscard]] int least_depth() const;
  /// Makes code before the open loops that are deeper than `depth`.
  void at_depth(int depth, const std::function<void()>& make);

  Routine finish() &&;

 private:
  struct Entry {
    Statement made;
    int depth;
    int block;
    int buffer = Memory::kForeign;
  };
  struct Block {
    int serial;
    bool is_branch;
    std::vector<Id> statements;
  };
  struct Buffer {
    std::int64_t bytes;
    Id address;
    int tied_to;
  };
  struct StatementHash {
    std::size_t operator()(const Statement& statement) const;
  };

  Id append(Statement statement, int depth, int buffer = Memory::kForeign);
  Id append(Statement statement) { return append(std::move(statement), depth()); }
  Id pure(Statement statement, int least = 0, int buffer = Memory::kForeign);
  std::vector<Id> block(bool is_branch, const std::function<void()>& make);
  void splice(Statement start, std::span<const Id> statements);
  void branch(Statement start, const std::function<void()>& if_true,
              const std::function<void()>& if_false);

  // In finishing.cc.
  [[nodiscard]] std::vector<Id> live_statements() const;
  [[nodiscard]] int tied_root(int buffer) const;
  std::size_t place_buffers(std::span<const Id> order);

  int width_;
  std::vector<Entry> entries_;
  std::vector<Block> open_;
  int block_count_ = 0;
  std::unordered_map<Statement, Id, StatementHash> known_;
  std::vector<Buffer> buffers_;
  std::int64_t variable_count_ = 0;
};

}  // namespace stitch::detail::routine
