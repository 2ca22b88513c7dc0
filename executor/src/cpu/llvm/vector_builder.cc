#include "executor/src/cpu/llvm/vector_builder.h"

#include <llvm/IR/Module.h>

namespace stitch::detail {

llvm::Function* new_function(llvm::Module& module, llvm::ArrayRef<llvm::Type*> parameters) {
  auto* type =
      llvm::FunctionType::get(llvm::Type::getInt8Ty(module.getContext()), parameters, false);
  auto* function =
      llvm::Function::Create(type, llvm::Function::ExternalLinkage, kKernelSymbol, module);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr("prefer-vector-width", std::to_string(host_target().register_bytes * 8));
  // Otherwise spilled vectors straddle cache lines, which can double a kernel's time.
  function->addFnAttr("frame-pointer", "all");
  function->addFnAttr(llvm::Attribute::getWithStackAlignment(module.getContext(), llvm::Align(64)));
  return function;
}

llvm::Type* VectorBuilder::scalar_type(DType dtype, bool in_memory) {
  if (dtype == DType::kFloat64) return getDoubleTy();
  if (dtype == DType::kFloat32) return getFloatTy();
  if (dtype == DType::kInt64) return getInt64Ty();
  return in_memory ? getInt8Ty() : getInt1Ty();
}

llvm::Type* VectorBuilder::vector_type(DType dtype, bool in_memory) {
  llvm::Type* scalar = scalar_type(dtype, in_memory);
  return width == 1 ? scalar : llvm::FixedVectorType::get(scalar, width);
}

llvm::Value* VectorBuilder::to_memory(V value) {
  if (!value->getType()->isIntOrIntVectorTy(1)) return value;
  return CreateZExt(value, vector_type(DType::kBool, true));
}

llvm::Value* VectorBuilder::from_memory(V value, DType dtype) {
  return dtype == DType::kBool ? CreateIsNotNull(value) : value;
}

llvm::Value* VectorBuilder::buffer(int lanes) {
  llvm::AllocaInst* memory = CreateAlloca(getDoubleTy(), getInt32(lanes));
  memory->setAlignment(llvm::Align(64));
  return memory;
}

llvm::Value* VectorBuilder::part_at(V base, int part, DType dtype) {
  return CreateGEP(scalar_type(dtype, true), base, getInt64(std::int64_t{part} * width));
}

void VectorBuilder::store_whole(const Vector& value, V base, DType dtype) {
  for (int i = 0; i < value.count; ++i) {
    CreateAlignedStore(to_memory(value.parts[i]), part_at(base, i, dtype),
                       llvm::Align(size_of(dtype)));
  }
}

Vector VectorBuilder::load_whole(V base, DType dtype) {
  return collect([&](int i) {
    return from_memory(CreateAlignedLoad(vector_type(dtype, true), part_at(base, i, dtype),
                                         llvm::Align(size_of(dtype))),
                       dtype);
  });
}

}  // namespace stitch::detail
