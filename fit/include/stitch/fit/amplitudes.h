#pragma once

// Amplitude analyses: complex quantities, line shapes, angular factors, the kinematics of
// three-body decays, and coherent sums with their fit fractions.

#include <stitch/fit/coherent_sum.h>
#include <stitch/fit/complex_quantity.h>
#include <stitch/fit/dalitz.h>
#include <stitch/fit/line_shapes.h>
