#include "executor/src/cuda/runtime/gpu.h"
#include "tests/cuda/on_gpu.h"

// A host that has memory and a stream of its own on the GPU.

namespace stitch::test {
namespace {

using namespace detail::cuda;

class HostOnGpu : public OnGpu {
 protected:
  static constexpr std::size_t kCount = 4;
  static constexpr std::size_t kBytes = kCount * sizeof(double);

  void SetUp() override {
    OnGpu::SetUp();
    if (IsSkipped() || HasFailure()) return;
    const Gpu& gpu = Gpu::numbered(0);
    stream_ = make_stream(gpu, CU_STREAM_NON_BLOCKING);
    const CurrentGpu current(gpu);
    CUdeviceptr address = 0;
    check(driver().cuMemAlloc(&address, kBytes), "testing");
    memory_ = owning(gpu, std::bit_cast<std::byte*>(address),
                     [](std::byte* memory) { driver().cuMemFree(device_address(memory)); });
  }

  // The copy is only queued, so a session on another stream could miss it.
  void write(const std::array<double, kCount>& values) {
    const CurrentGpu current(Gpu::numbered(0));
    check(driver().cuMemcpyHtoDAsync(device_address(memory_.get()), values.data(), kBytes,
                                     stream_.get()),
          "testing");
  }

  std::array<double, kCount> read() {
    const CurrentGpu current(Gpu::numbered(0));
    std::array<double, kCount> values{};
    check(driver().cuMemcpyDtoHAsync(values.data(), device_address(memory_.get()), kBytes,
                                     stream_.get()),
          "testing");
    check(driver().cuStreamSynchronize(stream_.get()), "testing");
    return values;
  }

  [[nodiscard]] Array view(const Shape& shape = {kCount}) const {
    return Array::device_view(memory_.get(), DType::kFloat64, shape);
  }
  [[nodiscard]] Session make_session() const {
    return Session(graph_, {.device = Device::kCuda, .cuda_stream = stream_.get()});
  }

  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<std::byte> memory_;
  Graph graph_;
  Value x_ = graph_.placeholder("x", {kDynamic});
};

TEST_F(HostOnGpu, FeedsAndResultsStayInItsMemoryAndFollowItsStream) {
  Session session = make_session();
  Callable call = session.compile({x_ * x_}, {x_});
  write({1, 2, 3, 4});
  const std::array feeds = {view()};
  call.run_into(feeds, std::array{std::span(memory_.get(), kBytes)});
  EXPECT_THAT(read(), testing::ElementsAre(1, 4, 9, 16));
  EXPECT_EQ(session.statistics().bytes_to_device + session.statistics().bytes_from_device, 0);

  std::array<double, kCount> on_host{};
  call.run_into(feeds,
                std::array{std::span<std::byte>(std::as_writable_bytes(std::span(on_host)))});
  EXPECT_THAT(on_host, testing::ElementsAre(1, 16, 81, 256));
  session.compile({sum(x_)}, {x_})
      .run_into(feeds, std::array{std::span(memory_.get(), sizeof(double))});
  EXPECT_THAT(read(), testing::ElementsAre(30, 4, 9, 16));
}

TEST_F(HostOnGpu, TheManualsCallWritesToItsMemory) {
  const Graph& graph = graph_;
  const Value& x = x_;
  const Value y = x * x;
  CUstream stream = stream_.get();
  const std::size_t count = kCount;
  const void* x_on_gpu = memory_.get();
  std::byte* y_on_gpu = memory_.get();
  write({1, 2, 3, 4});
#include "gpu/your-own-memory-and-stream.inc"
  EXPECT_THAT(read(), testing::ElementsAre(1, 4, 9, 16));
}

TEST_F(HostOnGpu, BindsBorrowItsMemoryAndVariablesCopyIt) {
  const Variable kept = graph_.variable("kept", Array::zeros({kCount}));
  const Value scalar = graph_.placeholder("scalar", {});
  Session session = make_session();
  write({1, 2, 3, 4});
  session.bind(x_, view());
  session.set(kept, view());
  EXPECT_EQ(session.evaluate(sum(x_)).item(), 10);
  write({5, 6, 7, 8});
  session.touch(x_);
  expect_close(session.evaluate(x_), {5, 6, 7, 8}, 0);
  expect_close(session.evaluate(cumsum(x_) * scalar, {{scalar, view({})}}), {25, 55, 90, 130}, 0);
  expect_close(session.get(kept), {1, 2, 3, 4}, 0);
}

TEST_F(HostOnGpu, WrongPointersAreRefused) {
  Session session = make_session();
  const std::array<double, kCount> on_host{};
  const auto feeding = [&](const Array& array) {
    return [&, array] { session.evaluate(x_, {{x_, array}}); };
  };
  EXPECT_THAT(feeding(Array::device_view(on_host.data(), DType::kFloat64, {kCount})),
              throws_with<DeviceError>("not a GPU's", "Array::view"));
  EXPECT_THAT(feeding(view({std::int64_t{1} << 36})), throws_with<DeviceError>("past the end"));
  EXPECT_THAT(feeding(Array::device_view(memory_.get() + 4, DType::kFloat64, {1})),
              throws_with<DeviceError>("not a multiple"));
  session = Session(graph_);
  EXPECT_THAT(feeding(view()), throws_with<DeviceError>("the session is on the CPU"));
  EXPECT_THAT([&] { session.bind(x_, view()); }, throws_with<DeviceError>("bind", "kCuda"));
}

}  // namespace
}  // namespace stitch::test
