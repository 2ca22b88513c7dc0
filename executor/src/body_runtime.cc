#include "executor/src/body_runtime.h"

#include "executor/src/request.h"

namespace stitch::detail {

BodyRuntime::BodyRuntime(RunContext& context) : context_(context) {}
BodyRuntime::~BodyRuntime() = default;

BodyRuntime::Planned& BodyRuntime::planned(const Subgraph& body) {
  Planned& found = bodies_[&body];
  if (found.request == nullptr)
    found.request = std::make_unique<Request>(signature_of(body), context_);
  return found;
}

std::span<const Array> BodyRuntime::call(const Subgraph& body, std::span<const Array> arguments) {
  auto& [request, results] = planned(body);
  request->run(arguments, results);
  return std::span(results).first(body.results.size());
}

std::span<const Array> BodyRuntime::advance(const Subgraph& body, std::span<Array> arguments,
                                            std::size_t state_count) {
  auto& [request, results] = planned(body);
  request->run(arguments, results, arguments.first(state_count));
  return std::span(results).first(body.results.size());
}

Array BodyRuntime::make_stack(const Shape& shape, const Array& entry) {
  return entry.is_on_device() ? context_.accelerator->allocate(shape, entry.dtype())
                              : Runtime::make_stack(shape, entry);
}

void BodyRuntime::store_entry(Array& stack, std::int64_t position, const Array& entry) {
  if (!stack.is_on_device()) return Runtime::store_entry(stack, position, context_.on_host(entry));
  auto* start = static_cast<std::byte*>(const_cast<void*>(stack.data()));
  context_.accelerator->copy(entry, start + position * entry.byte_count(), MemorySide::kDevice);
}

std::string BodyRuntime::describe(const Subgraph& body) {
  return planned(body).request->describe();
}

void require_type(const Evaluation& op, const Array& result, const Type& type) {
  if (result.dtype() == type.dtype && compatible(result.shape(), type.shape)) return;
  op.fail_shape("it gave " + describe(Type{result.dtype(), result.shape()}) + " in place of " +
                describe(type));
}

}  // namespace stitch::detail
