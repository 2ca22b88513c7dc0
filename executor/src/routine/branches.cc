#include "control/src/branches/branch.h"
#include "executor/src/routine/body.h"
#include "ops/src/primitives.h"

namespace stitch::detail::routine {
namespace {

/// One result of a branch, on its way out of either side.
class Joined {
 public:
  Joined(Tensors& tensors, const Type& type) : tensors_(tensors), b_(tensors.b), type_(type) {
    if (tensors.is_small(type.shape)) {
      small_.emplace(tensors, type, tensors.layout_of(type.shape));
    } else {
      address_ = b_.variable(DType::kInt64, 1);
    }
  }

  /// A large one leaves in memory of its own. `taken` has that of the earlier results.
  void set(Tensor value, std::set<Id>& taken) {
    if (small_) return small_->set(value);
    const bool is_own = value.is_owned && value.depth == b_.depth() &&
                        taken.insert(tensors_.memory_of(value).address).second;
    const Memory& memory =
        sides_.emplace_back(is_own ? tensors_.memory_of(value) : tensors_.allocate(type_));
    if (!is_own) tensors_.copy(value, memory);
    b_.set(address_, memory.address);
    b_.tie(sides_[0], memory);
  }

  Tensor get() {
    if (small_) return small_->get();
    Memory memory = sides_[0];
    if (memory.address != sides_.back().address || !b_.is_visible(memory.address))
      memory.address = b_.get(address_);
    return {.type = type_, .memory = b_.written(memory), .is_owned = true};
  }

 private:
  Tensors& tensors_;
  Builder& b_;
  Type type_;
  std::optional<SmallVariable> small_;
  Register address_{};
  std::vector<Memory> sides_;
};

}  // namespace

std::optional<std::vector<Tensor>> write_branch(Compilation& compilation, const Node& branch,
                                                Operands operands) {
  const std::span<Tensor> arguments = std::span(operands).subspan(first_argument(branch));
  const std::vector<Type>& types = branch.type->elements;
  const std::vector<KnownFeed> known =
      transformed(arguments, [](const Tensor& one) { return KnownFeed{one.type.shape}; });
  std::vector<const Lowered*> sides;
  for (const Body& body : branch.attributes->bodies) {
    const Lowered* side = sides.emplace_back(lower_body(compilation, *body, known));
    if (side == nullptr) return {};
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (types[i].shape.element_count() <= 0 || side->outputs[i]->shape() != types[i].shape)
        return {};
    }
  }

  Builder& b = compilation.b;
  std::vector<Joined> results =
      transformed(types, [&](const Type& type) { return Joined(compilation.tensors, type); });
  const auto write_side = [&](const Lowered& side, std::string_view title) {
    const Outline::Section section(compilation.outline, title);
    for (Tensor& argument : arguments) {
      if (argument.is_owned) argument.depth = b.depth();
    }
    const std::vector<Tensor> outputs = BodyWriter(compilation, side, arguments).write();
    std::set<Id> taken;
    for (std::size_t i = 0; i < results.size(); ++i) results[i].set(outputs[i], taken);
  };
  if (branch.is(kCond)) {
    b.branch(
        compilation.tensors.value_of(operands[0]), [&] { write_side(*sides[0], "if true"); },
        [&] { write_side(*sides[1], "if false"); });
  } else {
    write_side(*sides[0], branch.op->name);
  }
  std::vector<Tensor> tensors;
  tensors.reserve(results.size());
  for (Joined& result : results) tensors.push_back(result.get());
  return tensors;
}

}  // namespace stitch::detail::routine
