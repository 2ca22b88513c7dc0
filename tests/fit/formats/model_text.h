#pragma once

#include <gmock/gmock.h>
#include <stitch/fit.h>

#include <string>
#include <string_view>

#include "tests/support/paths.h"

namespace stitch::fit {

inline Model read_text(std::string_view text, const ModelOptions& options = {}) {
  const test::TemporaryFolder folder;
  return read_model(folder.write("model.json", text), options);
}

/// `text` with the first `from` replaced.
inline std::string edited(std::string_view text, std::string_view from, std::string_view to) {
  std::string result(text);
  const std::size_t place = result.find(from);
  EXPECT_NE(place, std::string::npos) << from;
  return place == std::string::npos ? result : result.replace(place, from.size(), to);
}

inline void expect_refused(std::string_view text, const std::string& message,
                           const ModelOptions& options = {}) {
  EXPECT_THAT([&] { return read_text(text, options); },
              testing::ThrowsMessage<FileError>(
                  testing::AllOf(testing::HasSubstr(".json"), testing::HasSubstr(message))));
}

inline Parameter parameter_named(const Loss& loss, std::string_view name) {
  for (const Parameter& parameter : loss.parameters()) {
    if (parameter.name() == name) return parameter;
  }
  throw ModelError("no parameter " + std::string(name));
}

}  // namespace stitch::fit
