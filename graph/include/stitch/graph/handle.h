#pragma once

#include <stitch/graph/export.h>

#include <memory>
#include <utility>

namespace stitch::detail {

struct Node;
class NodeStore;

/// A pointer to the same thing. It keeps its graph alive, unless it is made for that graph to hold.
STITCH_API std::shared_ptr<const Node> share(const std::shared_ptr<const Node>& node) noexcept;
STITCH_API std::shared_ptr<NodeStore> share(const std::shared_ptr<NodeStore>& store) noexcept;

/// What a Value or a Graph holds. One that its own graph holds, in a callback, does not keep that
/// graph alive, but any handle that is made from it does.
template <class T>
class Handle {
 public:
  Handle() = default;
  explicit Handle(std::shared_ptr<T> pointer) noexcept : pointer_(std::move(pointer)) {
    if (pointer_ != nullptr && pointer_.use_count() == 0) pointer_ = share(pointer_);
  }
  Handle(const Handle& other) noexcept : pointer_(share(other.pointer_)) {}
  Handle(Handle&& other) noexcept : Handle(std::move(other.pointer_)) {}
  Handle& operator=(Handle other) noexcept {
    pointer_.swap(other.pointer_);
    return *this;
  }
  ~Handle() = default;

  [[nodiscard]] const std::shared_ptr<T>& pointer() const { return pointer_; }
  [[nodiscard]] T* get() const { return pointer_.get(); }
  T* operator->() const { return get(); }

 private:
  std::shared_ptr<T> pointer_;
};

}  // namespace stitch::detail
