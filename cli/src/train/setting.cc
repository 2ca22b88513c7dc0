#include "cli/src/train/setting.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "cli/src/words.h"
#include "support/files/file_bytes.h"
#include "support/text/suggestion.h"

namespace stitch::cli {
namespace {

namespace fs = std::filesystem;
using Kind = Setting::Kind;

constexpr std::size_t kMostBytes = 64 << 10;
constexpr int kDeepest = 32;

[[noreturn]] void refuse(const Setting& setting, std::string_view wanted) {
  std::string got = setting.kind == Kind::kTable ? "a table" : "a list";
  if (setting.kind == Kind::kValue) got = setting.spelling;
  if (std::holds_alternative<std::string>(setting.value)) got = "the text '" + got + "'";
  setting.fail(fmt::format("it needs {}, not {}", wanted, got));
}

// The library recurses once for each part of a dotted key, without a limit.
toml::table parse_toml(std::string_view text, const Setting& whole) {
  constexpr int kMostDots = 4000;
  if (std::ranges::count(text, '.') > kMostDots) {
    whole.fail(
        fmt::format("it has over {} dots, which is too many for a configuration", kMostDots));
  }
  return toml::parse(text);
}

Setting child_of(const Setting& parent, const std::string& key) {
  return {.key = key,
          .full_key = parent.full_key.empty() ? key : parent.full_key + "." + key,
          .place = parent.place,
          .folder = parent.folder};
}

// `file` is empty for a value from the command line.
void fill(Setting& setting, const toml::node& node, const std::string& file, int depth) {
  if (depth > kDeepest)
    setting.fail(fmt::format("it is nested more than {} levels deep", kDeepest));
  const auto add = [&](const std::string& key, const toml::node& inner) {
    Setting& child = setting.children.emplace_back(child_of(setting, key));
    if (!file.empty()) child.place = fmt::format("{}, line {}", file, inner.source().begin.line);
    fill(child, inner, file, depth + 1);
  };
  const auto take = [&](const auto* held) {
    if (held == nullptr) return;
    setting.value = held->get();
    setting.spelling = fmt::format("{}", held->get());
  };
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, inner] : *table) add(std::string(key.str()), inner);
  } else if (const toml::array* list = node.as_array()) {
    setting.kind = Kind::kList;
    for (const toml::node& inner : *list) add(std::to_string(setting.children.size()), inner);
  } else {
    setting.kind = Kind::kValue;
    setting.spelling = "a date or a time";
    take(node.as_boolean());
    take(node.as_integer());
    take(node.as_floating_point());
    take(node.as_string());
  }
}

// A shell removes quotes, so a word that is no TOML value is text.
void set_value(Setting& setting, const std::string& word) {
  try {
    const toml::table parsed = parse_toml("value = " + word, setting);
    if (parsed.size() > 1) setting.fail("it needs one value");
    fill(setting, *parsed.get("value"), "", 0);
    if (setting.kind != Kind::kValue || word.find_first_of("\"'") == 0) return;
  } catch (const toml::parse_error& error) {
    if (word.find_first_of("[{\"'") == 0) {
      setting.fail(
          fmt::format("{}; text in a list needs quotes, and quotes for the shell around all",
                      error.description()));
    }
    setting.kind = Kind::kValue;
    setting.value = word;
    if (is_number(word)) setting.value = finite_number("--set " + setting.full_key, word);
  }
  setting.spelling = word;
  setting.may_be_text = true;
}

void apply_change(Setting& root, const std::string& change) {
  const auto [full_key, word] = split_assignment("--set", change, "KEY=VALUE");
  const std::vector<std::string> keys = split(full_key, '.');
  if (std::ssize(keys) > kDeepest || word.size() > kMostBytes) throw Error("--set: it is too long");
  Setting* setting = &root;
  for (const std::string& key : keys) {
    Setting fresh = child_of(*setting, key);
    fresh.place = "--set";
    fresh.folder.clear();
    auto found = std::ranges::find(setting->children, key, &Setting::key);
    if (found == setting->children.end()) {
      if (setting->kind == Kind::kValue) fresh.fail(setting->full_key + " is no table");
      if (setting->kind == Kind::kList) {
        fresh.fail(
            fmt::format("the list has {} entries, counted from 0", setting->children.size()));
      }
      found = setting->children.insert(found, fresh);
    }
    if (&key == &keys.back()) *found = fresh;
    setting = &*found;
  }
  set_value(*setting, word);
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

Setting read_settings(const fs::path& file, const std::vector<std::string>& changes) {
  Setting root{.place = file, .folder = file.parent_path()};
  const std::string text = support::read_file(
      file, [](auto& bytes) { return std::string(bytes.whole_text(kMostBytes)); });
  try {
    fill(root, parse_toml(text, root), file, 0);
  } catch (const toml::parse_error& error) {
    const toml::source_position& at = error.source().begin;
    throw FileError(fmt::format("{}, line {}, column {}: {}", file.string(), at.line, at.column,
                                error.description()));
  }
  for (const std::string& change : changes) apply_change(root, change);
  return root;
}

}  // namespace stitch::cli
