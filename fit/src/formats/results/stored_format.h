#pragma once

#include <stitch/fit/result.h>
#include <stitch/fit/toys.h>

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>

// What the writer and the reader of results and toy studies share.
//
// JSON has no NaN or infinity. A NaN is null, and an infinity is "inf" or "-inf"; but a parameter's
// error, limits and interval are null whenever they are not finite, with flags to tell why.

namespace stitch::fit::stored {

inline constexpr int kVersion = 1;
inline constexpr std::string_view kResultFormat = "stitch fit result";
inline constexpr std::string_view kStudyFormat = "stitch toy study";

using ErrorName = std::pair<ErrorMethod, std::string_view>;
inline constexpr auto kErrorNames = std::to_array<ErrorName>({
    {ErrorMethod::kAuto, "auto"},
    {ErrorMethod::kNone, "none"},
    {ErrorMethod::kHesse, "hesse"},
    {ErrorMethod::kSandwich, "sandwich"},
    {ErrorMethod::kScatter, "scatter"},
    {ErrorMethod::kProfile, "profile"},
});
std::string_view name_of(ErrorMethod wanted);

// A study has a line for each toy. While it runs, its file is a first line, the toys in the order
// in which they were finished, and a last line. More toys take the place of the last line, so the
// file is whole JSON between writes, and a reader can mend one that a kill has cut short.

inline constexpr std::string_view kUnfinishedStart = R"({"unfinished":true,)";

/// The first line of an unfinished study. It does not depend on the toys.
std::string unfinished_head(const ToyStudy& study);
/// Appends the lines of `toys`, which follow `earlier` others.
void append_toy_lines(std::string& text, std::span<const ToyFit> toys, std::size_t earlier);
/// The last line of an unfinished study of `count` toys.
std::string unfinished_tail(std::size_t count);

}  // namespace stitch::fit::stored
