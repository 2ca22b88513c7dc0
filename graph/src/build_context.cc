#include "graph/src/build_context.h"

#include <fmt/format.h>
#include <stitch/graph/embedding.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "graph/src/node_store.h"
#include "support/host/float_mode.h"

namespace stitch::detail {
namespace {

struct OpenScope {
  const NodeStore* store;
  const std::string* prefix;
};

thread_local std::source_location call_site;
// The mode lasts from the first open CallSite to its end, users' callbacks included.
thread_local int open_call_sites = 0;
thread_local std::optional<support::StandardFloatMode> float_mode;
thread_local int internal_depth = 0;
thread_local std::vector<OpenScope> open_scopes;

auto innermost_scope(const NodeStore& store) {
  return std::find_if(open_scopes.rbegin(), open_scopes.rend(),
                      [&](const OpenScope& scope) { return scope.store == &store; });
}

// The language gives no way to make a source_location at run time. GCC and Clang both define it as
// a pointer to this record.
struct LocationRecord {
  const char* file;
  const char* function;
  unsigned line;
  unsigned column;
};

std::source_location location_of(std::string_view file, unsigned line) {
  static std::mutex mutex;
  // Never freed, since a graph may outlive every other static.
  static auto& files = *new std::map<std::string, std::map<unsigned, LocationRecord>, std::less<>>;
  const std::scoped_lock lock(mutex);
  auto found = files.find(file);
  if (found == files.end()) found = files.try_emplace(std::string(file)).first;
  const LocationRecord record{found->first.c_str(), "", line, 0};
  return std::bit_cast<std::source_location>(
      &found->second.try_emplace(line, record).first->second);
}

}  // namespace

CallSite::CallSite(std::source_location where) : is_outermost_(call_site.line() == 0) {
  if (is_outermost_) call_site = where;
  if (open_call_sites++ == 0) float_mode.emplace();
}

CallSite::~CallSite() {
  if (is_outermost_) call_site = {};
  if (--open_call_sites == 0) float_mode.reset();
}

std::source_location CallSite::current() { return call_site; }

std::string CallSite::suffix() {
  return call_site.line() == 0 ? "" : fmt::format(" (at {})", describe(call_site));
}

UserCode::UserCode() : outer_(std::exchange(call_site, {})) {}
UserCode::~UserCode() { call_site = outer_; }

InternalNodes::InternalNodes() { ++internal_depth; }
InternalNodes::~InternalNodes() { --internal_depth; }
bool InternalNodes::is_active() { return internal_depth > 0; }

void push_scope(NodeStore& store, std::string_view name) {
  const std::string* outer = current_scope(store);
  const std::string prefix = fmt::format("{}{}/", outer != nullptr ? *outer : "", name);
  open_scopes.push_back({&store, store.intern(prefix)});
}

void pop_scope(const NodeStore& store) {
  const auto scope = innermost_scope(store);
  if (scope != open_scopes.rend()) open_scopes.erase(std::next(scope).base());
}

const std::string* current_scope(const NodeStore& store) {
  const auto scope = innermost_scope(store);
  return scope == open_scopes.rend() ? nullptr : scope->prefix;
}

std::string describe(std::source_location where) {
  return fmt::format("{}:{}", where.file_name(), where.line());
}

}  // namespace stitch::detail

stitch::SourceLine::SourceLine(std::string_view file, unsigned line)
    : outer_(std::exchange(detail::call_site, detail::location_of(file, line))) {}

stitch::SourceLine::~SourceLine() { detail::call_site = outer_; }
