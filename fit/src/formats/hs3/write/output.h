#pragma once

#include <stitch/fit/histogram.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "fit/src/likelihood/histfactory/model.h"
#include "fit/src/model/quantity_node.h"

// An HS3 file in the making. Its pieces are JSON texts.

namespace stitch::fit::hs3 {

using Texts = std::vector<std::string>;
using Members = std::vector<std::pair<std::string_view, std::string>>;

/// For the names that `Output` gives and for formulas of them, in which nothing needs an escape.
std::string json_string(std::string_view text);
std::string json_strings(const std::vector<std::string>& texts);
/// Keeps every bit, and never looks like a whole number.
std::string json_number(double number);
std::string json_numbers(std::span<const double> numbers);
std::string json_list(const Texts& items);
std::string json_object(const Members& members);

/// RooFit joins the data sets whose names are this and a channel's label.
inline constexpr std::string_view kDataPrefix = "data_";

class Output {
 public:
  /// The parameters get their names first, so that they keep them where they can.
  explicit Output(const std::vector<Parameter>& parameters);

  /// A name like `wanted` that nothing else has, of letters, digits and underscores.
  std::string new_name(std::string_view wanted);
  /// The name of a parameter, an observable or a function, which is written if it is new.
  std::string name_of(const Quantity& quantity);
  /// A number or a name.
  std::string value(const Quantity& quantity);
  std::string values(std::span<const Quantity> quantities);
  /// The expression of a formula in the names of the file.
  std::string expression(const Quantity& quantity);
  /// A new constant variable. A measured one is a global observable of RooFit.
  std::string constant(std::string_view wanted, double value);
  std::string measured(std::string_view wanted, double value, Range range = {});
  /// Runs `write`, with the variable `name` standing for `x`.
  std::string with_variable(const Observable& x, std::string name,
                            const std::function<std::string()>& write);

  /// These return the name of what they add.
  std::string add_distribution(std::string_view wanted, std::string_view type, Members members);
  std::string add_data(std::string_view channel, std::string_view type, Members members);
  /// There is an observable named like each axis.
  std::string axes(const Histogram& histogram, const std::vector<Observable>& observables);
  std::string add_histogram(std::string_view channel, const Histogram& histogram,
                            const std::vector<Observable>& observables);

  Texts distributions;
  Texts functions;
  Texts data;
  Texts domain;
  Texts global_observables;
  Texts start_values;

 private:
  std::string add_to(Texts& section, std::string_view wanted, std::string_view type,
                     Members members);
  std::string add_variable(std::string_view wanted, double value, Range range, bool is_const);
  std::string add_function(const Quantity& quantity);
  std::string operand(const Quantity& quantity);

  struct Named {
    Quantity quantity;  // Keeps the key's address from being reused.
    std::string name;
  };
  std::map<std::string, std::size_t> uses_;
  std::map<const detail::QuantityNode*, Named> names_;
  std::map<std::tuple<std::string, double, double>, std::string> observables_;
};

/// The name and the ends of an axis; infinite ones are left out.
Members range_members(const std::string& name, Range range);

/// These return the names of the distributions that they add.
std::string write_density(Output& output, const Density& density);
std::string write_gaussian_constraint(Output& output, const Quantity& quantity, double measured,
                                      double error);
std::string write_poisson_constraint(Output& output, const Quantity& mean, double count);

/// The names that a likelihood pairs, and those of the constraints that it still has to include.
struct LikelihoodNames {
  std::vector<std::string> distributions;
  std::vector<std::string> data;
  std::vector<std::string> constraints;
};

void write_histfactory(Output& output, const hist::Spec& spec, LikelihoodNames& names);

/// Throws ModelError.
[[noreturn]] void refuse_to_write(std::string_view what, std::string_view way_out);

}  // namespace stitch::fit::hs3
