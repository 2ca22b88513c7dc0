#pragma once

#include <stitch/fit/histogram.h>

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "fit/src/likelihood/histfactory/model.h"
#include "fit/src/model/quantity_node.h"

// An HS3 file in the making.

namespace stitch::fit::hs3 {

using Tree = nlohmann::ordered_json;

/// On one line, with every bit of each number. Refuses a number that is not finite.
std::string text_of(const Tree& tree);

/// RooFit joins the data sets whose names are this and a channel's label.
inline constexpr std::string_view kDataPrefix = "data_";

class Output {
 public:
  /// The parameters get their names first, so that they keep them where they can.
  explicit Output(const std::vector<Parameter>& parameters);
  ~Output();

  /// A name like `wanted` that nothing else has, of letters, digits and underscores.
  std::string new_name(std::string_view wanted);
  /// The name of a parameter, an observable or a function, which is written if it is new.
  std::string name_of(const Quantity& quantity);
  /// A number or a name.
  Tree value(const Quantity& quantity);
  Tree values(std::span<const Quantity> quantities);
  /// The expression of a formula in the names of the file.
  std::string expression(const Quantity& quantity);
  /// The same for a `formula` whose `names` stand for `arguments`.
  std::string expression(std::string_view formula, const std::vector<std::string>& names,
                         const std::vector<Quantity>& arguments);
  /// A new constant variable that is a global observable of RooFit.
  std::string measured(std::string_view wanted, double value, Range range = {});
  /// Runs `write`, with the variable `name` standing for `x`.
  std::string with_variable(const Observable& x, std::string name,
                            const std::function<std::string()>& write);

  /// These return the name of what they add.
  std::string add_distribution(std::string_view wanted, std::string_view type, const Tree& members);
  std::string add_data(std::string_view channel, std::string_view type, const Tree& members);
  std::string add_gaussian_constraint(const Quantity& quantity, double centre, double error);
  std::string add_poisson_constraint(const Quantity& mean, double count);
  /// There is an observable named like each axis.
  Tree axes(const Histogram& histogram, const std::vector<Observable>& observables);
  std::string add_histogram(std::string_view channel, const Histogram& histogram,
                            const std::vector<Observable>& observables);

  Tree distributions = Tree::array();
  Tree functions = Tree::array();
  Tree data = Tree::array();
  Tree domain = Tree::array();
  Tree global_observables = Tree::array();
  Tree start_values = Tree::array();

  /// The names that the likelihood pairs, and those of the constraints that it still has to
  /// include.
  std::vector<std::string> models;
  std::vector<std::string> observed;
  std::vector<std::string> constraints;
  /// Whether variations stop at a yield of 0, as they do in a model that came from RooFit.
  std::optional<bool> stops_at_zero;

 private:
  std::string add_to(Tree& section, std::string_view wanted, std::string_view type,
                     const Tree& members);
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
Tree axis_over(const std::string& name, Range range);

void write_histfactory(Output& output, const hist::Spec& spec);

/// Throws ModelError.
[[noreturn]] void refuse_to_write(std::string_view what, std::string_view way_out);

}  // namespace stitch::fit::hs3
