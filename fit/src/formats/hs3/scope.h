#pragma once

#include <stitch/fit/quantity.h>

#include <map>
#include <string>
#include <vector>

#include "fit/src/formats/hs3/document.h"

namespace stitch::fit::hs3 {

/// The names of the objects that are being resolved, outermost first.
using Trail = std::vector<std::string>;

/// Keeps an object on the trail while it is resolved. It finds circles and endless chains.
class TrailStep {
 public:
  TrailStep(Trail& trail, const Json& object);
  TrailStep(const TrailStep&) = delete;
  TrailStep& operator=(const TrailStep&) = delete;
  ~TrailStep() { names_.pop_back(); }

 private:
  Trail& names_;
};

/// Turns the file's names into quantities, for one data set.
class Scope {
 public:
  /// The variables in `bound` stand for those quantities: observables, or measured numbers. All
  /// others are parameters.
  explicit Scope(Document& file, std::map<std::string, Quantity> bound = {})
      : document(file), known_(std::move(bound)) {}

  /// A number, a number in quotes, or the name of a variable or a function.
  Quantity operator()(const Json& value);
  Quantity named(const std::string& name, const Json& place);
  std::vector<Quantity> list(const Json& values);
  /// A formula in a string.
  Quantity expression(const Json& text, const std::string& name = {});

  Document& document;

 private:
  Quantity function(const Json& json);

  std::map<std::string, Quantity> known_;
  Trail trail_;
};

/// Whether a fit leaves it alone.
bool is_constant(const Quantity& quantity);
/// `quantity` under the name by which a formula knows it.
Quantity alias(const Quantity& quantity, const std::string& name);
/// The coefficients start at the constant term.
Quantity polynomial_of(const Quantity& x, const std::vector<Quantity>& coefficients);
/// `terms` is not empty.
Quantity sum_of(const std::vector<Quantity>& terms);

}  // namespace stitch::fit::hs3
