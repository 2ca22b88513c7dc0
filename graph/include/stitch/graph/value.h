#pragma once

#include <stitch/graph/dtype.h>
#include <stitch/graph/handle.h>
#include <stitch/graph/shape.h>

#include <concepts>
#include <initializer_list>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace stitch {

class Graph;
class Operand;

namespace detail {
struct ValueAccess;
}  // namespace detail

/// A handle to one node of a graph. It keeps the graph alive and is cheap to copy.
///
/// A default-made Value is empty, and using it throws GraphError.
class STITCH_API Value {
 public:
  Value() = default;

  [[nodiscard]] bool empty() const { return node_.get() == nullptr; }
  /// Whether both are the same node. `==` makes a comparison node instead.
  [[nodiscard]] bool is(const Value& other) const { return node_.get() == other.node_.get(); }

  [[nodiscard]] Graph graph() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] const Shape& shape() const;
  /// The given name with its scopes, such as "signal/mean", or else the op and a number.
  [[nodiscard]] std::string name() const;

  /// Names this node, so that it can be fed, fetched and found by name. Returns it.
  Value named(std::string_view name) const;

 private:
  friend struct detail::ValueAccess;
  detail::Handle<const detail::Node> node_;
};

/// A node whose value lives in each session, and lasts from run to run.
class STITCH_API Variable : public Value {
 public:
  Variable() = default;
  /// Throws GraphError unless `value` is a variable.
  explicit Variable(const Value& value);
};

/// An argument of an op: a Value or a plain number, and the line of the call.
///
/// A plain number takes the element type of the values beside it. Never name this type; it only
/// appears as a parameter.
class STITCH_API Operand {
 public:
  Operand(Value value, std::source_location where = std::source_location::current())
      : value_(std::move(value)), where_(where) {}
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  Operand(T number, std::source_location where = std::source_location::current())
      : where_(where), real_(static_cast<double>(number)), is_number_(true) {
    if constexpr (std::integral<T>) {
      integer_ = static_cast<std::int64_t>(number);
      number_type_ = std::same_as<T, bool> ? DType::kBool : DType::kInt64;
    }
  }

 private:
  friend struct detail::ValueAccess;
  Value value_;
  std::source_location where_;
  double real_ = 0;
  std::int64_t integer_ = 0;
  DType number_type_ = DType::kFloat64;
  bool is_number_ = false;
};

/// A list argument: braces or a vector of Values or Variables, and the line of the call.
class ValueList {
 public:
  ValueList(std::initializer_list<Value> values,
            std::source_location where = std::source_location::current())
      : values_(values), where_(where) {}
  template <std::derived_from<Value> T>
  ValueList(const std::vector<T>& values,
            std::source_location where = std::source_location::current())
      : values_(values.begin(), values.end()), where_(where) {}

  [[nodiscard]] const std::vector<Value>& values() const { return values_; }
  [[nodiscard]] std::source_location where() const { return where_; }

 private:
  std::vector<Value> values_;
  std::source_location where_;
};

}  // namespace stitch
