#pragma once

// The fit library: models, data, losses and inference.

#include <stitch/fit/arrays.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/constraints.h>
#include <stitch/fit/dataset.h>
#include <stitch/fit/densities.h>
#include <stitch/fit/density.h>
#include <stitch/fit/error.h>
#include <stitch/fit/evaluate.h>
#include <stitch/fit/formula.h>
#include <stitch/fit/goodness_of_fit.h>
#include <stitch/fit/histfactory.h>
#include <stitch/fit/histogram.h>
#include <stitch/fit/limits.h>
#include <stitch/fit/loss.h>
#include <stitch/fit/minimize.h>
#include <stitch/fit/model_file.h>
#include <stitch/fit/npy.h>
#include <stitch/fit/plot.h>
#include <stitch/fit/profile.h>
#include <stitch/fit/propagate.h>
#include <stitch/fit/quantity.h>
#include <stitch/fit/result.h>
#include <stitch/fit/spectrum.h>
#include <stitch/fit/sweights.h>
#include <stitch/fit/table.h>
#include <stitch/fit/toys.h>
#include <stitch/stitch.h>
