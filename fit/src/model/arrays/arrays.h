#pragma once

#include <stitch/fit/arrays.h>
#include <stitch/fit/dataset.h>

#include <string>
#include <string_view>
#include <vector>

#include "fit/src/model/quantity_node.h"

// The node of a quantity has the axes of the events first, if it depends on an observable, and then
// those of the quantity's own shape.

namespace stitch::fit {

inline bool is_array(const Quantity& quantity) { return !node_of(quantity).shape.is_scalar(); }

/// For messages: "'u'", or "a function of 'u'" if it has no name.
std::string label_of(const Quantity& quantity);
/// Throws ModelError if it is an array. The message starts with `subject` and ends with `way_out`.
void require_scalar(const Quantity& quantity, std::string_view subject, std::string_view way_out);

/// The quantities with each array replaced by its elements, row by row.
std::vector<Quantity> elements_of(const std::vector<Quantity>& quantities);
/// The same as one vector.
Quantity concatenated(std::vector<Quantity> quantities);
std::size_t element_count_of(const std::vector<Quantity>& quantities);

/// An element for each of `shape`, from a number or a float64 array of that shape. Throws
/// ModelError for any other, with a message that starts with `subject`.
std::vector<double> numbers_for(const Shape& shape, const Array& given, std::string_view subject);

/// Repeats a function of one event along the axes that `arguments` have beyond the `ranks` of their
/// own shapes. Those axes broadcast.
Value for_each_event(const NodeFunction& function, std::vector<Value> arguments,
                     const std::vector<int>& ranks);

/// An array that is indexed by observables.
struct Lookup {
  Quantity array;
  Quantity index;
};
std::vector<Lookup> lookups_in(const std::vector<Quantity>& roots);

/// Throws DataError unless the events that lie in the ranges of `observables` have valid indices
/// for each lookup in `roots` that depends on those observables alone, and a state of each
/// category among them. It is collective over `ranks` if there is such a lookup or category.
void check_indices(const std::vector<Quantity>& roots, const Dataset& events,
                   const std::vector<Observable>& observables, const Communicator& ranks = {});

}  // namespace stitch::fit
