#include "cli/src/train/setting.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "support/text/suggestion.h"

namespace stitch::cli {
namespace {

[[noreturn]] void refuse(const Setting& setting, std::string_view wanted) {
  std::string got = setting.kind == Setting::Kind::kTable ? "a table" : "a list";
  if (setting.kind == Setting::Kind::kValue) got = setting.spelling;
  if (std::holds_alternative<std::string>(setting.value)) got = "the text '" + got + "'";
  setting.fail(fmt::format("it needs {}, not {}", wanted, got));
}

}  // namespace

void Setting::fail(std::string_view problem) const {
  throw SettingError(
      fmt::format("{}: {}{}{}", place, full_key, full_key.empty() ? "" : ": ", problem));
}

const Setting& Setting::only(const Names& keys) const {
  if (kind != Kind::kTable) refuse(*this, "a table");
  for (const Setting& child : children) {
    if (std::ranges::count(keys, child.key) > 0) continue;
    child.fail("there is no such key; " + support::suggestion(child.key, keys));
  }
  return *this;
}

const Setting* Setting::find(std::string_view child) const {
  if (kind != Kind::kTable) refuse(*this, "a table");
  const auto found = std::ranges::find(children, child, &Setting::key);
  return found == children.end() ? nullptr : &*found;
}

const Setting& Setting::at(std::string_view child) const {
  const Setting* found = find(child);
  if (found == nullptr) fail(fmt::format("the key '{}' is missing", child));
  return *found;
}

std::vector<Setting> Setting::items() const {
  return kind == Kind::kList ? children : std::vector{*this};
}

bool Setting::flag() const {
  if (const bool* truth = std::get_if<bool>(&value)) return *truth;
  refuse(*this, "true or false");
}

double Setting::number() const {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return static_cast<double>(*integer);
  if (const auto* real = std::get_if<double>(&value); real && std::isfinite(*real)) return *real;
  refuse(*this, "a finite number");
}

std::int64_t Setting::whole(std::int64_t least, std::int64_t most) const {
  std::optional<std::int64_t> count;
  if (const auto* integer = std::get_if<std::int64_t>(&value)) count = *integer;
  const auto* real = std::get_if<double>(&value);
  if (real && std::abs(*real) < 0x1p53 && *real == std::trunc(*real)) count = *real;
  if (count && *count >= least && *count <= most) return *count;
  refuse(*this, fmt::format("a whole number from {} to {}", least, most));
}

std::string Setting::text() const {
  if (!may_be_text && !std::holds_alternative<std::string>(value)) refuse(*this, "text in quotes");
  if (spelling.empty() || spelling.find('\0') != std::string::npos) {
    fail("the text is empty, or holds a zero byte");
  }
  return spelling;
}

std::vector<std::string> Setting::texts() const {
  std::vector<std::string> all;
  for (const Setting& item : items()) all.push_back(item.text());
  return all;
}

std::filesystem::path Setting::path() const { return folder / text(); }

std::size_t Setting::choice(const Names& names) const {
  const auto found = std::ranges::find(names, text());
  if (found != names.end()) return found - names.begin();
  fail(fmt::format("there is no '{}'; {}", text(), support::suggestion(text(), names)));
}

void Setting::read(std::string_view child, bool& target) const {
  if (const Setting* given = find(child)) target = given->flag();
}

void Setting::read(std::string_view child, double& target) const {
  if (const Setting* given = find(child)) target = given->number();
}

void Setting::read(std::string_view child, std::int64_t& target, std::int64_t least,
                   std::int64_t most) const {
  if (const Setting* given = find(child)) target = given->whole(least, most);
}

}  // namespace stitch::cli
