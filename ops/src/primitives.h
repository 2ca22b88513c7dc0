#pragma once

#include "graph/src/apply.h"

// The primitives that transforms and the planner know by name. All others are reached through their
// rules alone.

namespace stitch::detail {

extern const Primitive kAdd, kSubtract, kMultiply, kDivide, kNegate, kReciprocal;
extern const Primitive kMaximum, kMinimum;
extern const Primitive kCast;  ///< ints: the type.
extern const Primitive kEqual, kNotEqual, kLess, kAnd, kOr, kNot, kSelect;
extern const Primitive kExp, kPow, kAbs, kSign, kSqrt, kHypot, kCos, kCosh;

/// x log(y) and x / y, which vanish with x whatever number y is. A select would give the same
/// values, but would lose the derivative in x there.
extern const Primitive kXlogy, kXdivy;
inline Value xdivy(const Value& x, const Value& y) { return apply_op(kXdivy, {x, y}); }

extern const Primitive kIdentity, kStopGradient;
/// Operand 0, or zero in a run that overrides operand 1. It stops derivatives at fed nodes.
extern const Primitive kGate;
/// Operand 0, or zero if operand 1 is a symbolic zero. It drops the derivative of an op with bodies
/// when feeds have cut off its cotangents. Operand 1 is not computed for it.
extern const Primitive kSeedGate;
/// The scalar zero of a derivative, which cancels even NaN. Has `type`.
extern const Primitive kZero;

extern const Primitive kSize;       ///< ints: the axis.
extern const Primitive kArange;     ///< ints and operands: one size, see sizes.h.
extern const Primitive kBroadcast;  ///< ints and further operands: the sizes.
extern const Primitive kReshape;    ///< As kBroadcast.
/// Permutes axes, and adds and drops those of size 1. ints: per result axis, its source or
/// kNewAxis.
extern const Primitive kRearrange;
inline constexpr std::int64_t kNewAxis = -1;
extern const Primitive kSlice;        ///< ints: axis, start, stop, step.
extern const Primitive kUnslice;      ///< Its transpose. Operand 1 is the size of the axis.
extern const Primitive kConcatenate;  ///< ints: the axis, and one more if `is_stack`.
extern const Primitive kGather;       ///< Table and indices. ints: the axis.
extern const Primitive kScatter;      ///< Its transpose: updates, indices, the size of the axis.
/// Table, indices and updates: the table with the entries that kGather reads replaced. The last
/// write wins. ints: the axis, and one more if no two indices mean the same entry.
extern const Primitive kScatterSet;

extern const Primitive kSum, kMax, kMin;  ///< ints: the axes, ascending.
extern const Primitive kSearch;  ///< A sorted table, and values. ints: whether equal entries count.

/// Operand 0, a bool scalar, which must be true. `text` is the message. ints: a Refusal, if the
/// library made the check and the message is complete.
extern const Primitive kAssert;
/// Operand 0; a run that needs it also runs the other operands.
extern const Primitive kAfter;
/// Operand 0, which a successful run stores in the variable operand 1 if operand 2 is true.
extern const Primitive kAssign;

Value rearrange(const Value& x, std::vector<std::int64_t> sources);
Value move_axis(const Value& x, int from, int to);
/// Whether each part of a concatenation has size 1 on its axis, so that parts are found at once.
bool is_stack(const Node& concatenation);
/// Where a part starts, if the sizes on the axis are static.
std::int64_t part_offset(const Node& concatenation, std::size_t operand);
Value scatter(const Value& updates, const Value& indices, const Value& axis_size, int axis);
/// A zero derivative with the type of `like`.
Value zero_like(const Value& like);
/// `x`, broadcast if it lacks the shape of `like`.
Value conform(const Value& x, const Value& like);
/// The axes of `from` along which `to` is broadcast.
std::vector<int> broadcast_axes(const Shape& from, const Shape& to);
/// Undoes a broadcast from the shape `to` by reducing with kSum or kMax.
Value unbroadcast(const Value& x, const Shape& to, const Primitive& reduction = kSum);

/// The jvp of an op that is linear in operand 0 alone: the op itself.
Value linear_jvp(const JvpContext& op);
/// The batch rule of an op whose operands broadcast.
Value batch_broadcasting(const BatchContext& op);
/// Turns an axis in [-rank, rank) into one in [0, rank), or throws ShapeError.
int normalize_axis(std::string_view call, const Value& x, int axis, int rank);
inline int normalize_axis(std::string_view call, const Value& x, int axis) {
  return normalize_axis(call, x, axis, x.shape().rank());
}

}  // namespace stitch::detail
