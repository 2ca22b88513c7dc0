from ._splines import Spline, interpolated_template, morphed_template, spline_density

__all__ = ["Spline", "interpolated_template", "morphed_template", "spline_density"]
