#pragma once

#include <source_location>
#include <string>

#include "graph/src/node.h"

// What the calling thread is building just now. New nodes and errors take it up.

namespace stitch::detail {

/// Every public op starts with one. The outermost wins, so that the nodes of a composed function
/// point to the user's line.
class CallSite {
 public:
  explicit CallSite(std::source_location where);
  explicit CallSite(const Operand& operand) : CallSite(ValueAccess::where(operand)) {}
  explicit CallSite(const ValueList& list) : CallSite(list.where()) {}
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;
  ~CallSite();

  static std::source_location current();
  /// For messages: " (at fit.cc:12)", or nothing outside a call.
  static std::string suffix();

 private:
  bool is_outermost_;
};

/// Surrounds a call into the user's code, whose ops have lines of their own.
class UserCode {
 public:
  UserCode();
  UserCode(const UserCode&) = delete;
  UserCode& operator=(const UserCode&) = delete;
  ~UserCode();

 private:
  std::source_location outer_;
};

/// While it lives, new nodes are marked as internal.
class InternalNodes {
 public:
  InternalNodes();
  InternalNodes(const InternalNodes&) = delete;
  InternalNodes& operator=(const InternalNodes&) = delete;
  ~InternalNodes();

  static bool is_active();
};

void push_scope(NodeStore& store, std::string_view name);
void pop_scope(const NodeStore& store);
/// Such as "outer/inner/", or null.
const std::string* current_scope(const NodeStore& store);

/// "fit.cc:12", with the folders that the compiler was given.
std::string describe(std::source_location where);

}  // namespace stitch::detail
