"""Prints tails.txt: a function in tails_test.cc, a point, and there its value, slope and curvature.

The numbers come from mpmath, with enough digits that no tail is lost.
"""

import mpmath as mp

mp.mp.dps = 420


def erfcx(x: mp.mpf) -> mp.mpf:
    return mp.exp(x * x) * mp.erfc(x)


def faddeeva(x: mp.mpf, y: mp.mpf) -> mp.mpc:
    return erfcx(-1j * mp.mpc(x, y))


def ndtri(p: mp.mpf) -> mp.mpf:
    return mp.sqrt(2) * mp.erfinv(2 * p - 1)


NEAR_ONE = [1e-9, 1 - 2**-40, -1 + 2**-20]
WIDE = [-1e8, -30, 1e-9, 1e8]
BESSEL = [-3, 1e-3, 7, 30, 99, 101, 699, 701, 1e4, 1e9]
K_POINTS = [1e-8, 0.01, 1, 6, 30, 600]
LINE = [0.5, 3, 7.9, 8.1, 30, 1e3, -1e6]
FUNCTIONS = {
    "tanh": (mp.tanh, [-300, -20, 1e-9, 0.99, 1, 40]),
    "sigmoid": (lambda x: 1 / (1 + mp.exp(-x)), [-700, -40, 0, 0.01, 40, 700]),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), [-700, -40, 0, 40, 700]),
    "logaddexp_zero": (lambda x: mp.log1p(mp.exp(x)), [-700, 0, 40, 700]),
    "expm1": (mp.expm1, [-700, 1e-20, 700]),
    "log1p": (mp.log1p, [-1 + 2**-40, 1e-20, 1e100]),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [-1e100, 1e-100]),
    "tan": (mp.tan, [1e-9, 1.5707963, 1e6]),
    "asin": (mp.asin, NEAR_ONE),
    "acos": (mp.acos, NEAR_ONE),
    "atanh": (mp.atanh, NEAR_ONE),
    "atan": (mp.atan, WIDE),
    "asinh": (mp.asinh, WIDE + [1e100]),
    "acosh": (mp.acosh, [1 + 2**-40, 1e8, 1e100]),
    "hypot_one": (lambda x: mp.hypot(x, 1), WIDE),
    "atan2_one": (lambda x: mp.atan2(1, x), WIDE),
    "erf": (mp.erf, [-25, 1e-9, 6]),
    "erfc": (mp.erfc, [-25, 6, 25]),
    "erfcx": (erfcx, [-20, -8.1, -3, 0, 5, 7.9, 8.1, 30, 1e4, 1e12]),
    "ndtr": (mp.ncdf, [-37, -10, 9]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-1e8, -1e3, -40, -8.1, -7.9, -1, 0, 1, 9, 30]),
    "erfinv": (mp.erfinv, NEAR_ONE),
    "ndtri": (ndtri, [1e-100, 1e-9, 0.4, 1 - 2**-40]),
    "lgamma": (lambda x: mp.log(abs(mp.gamma(x))), [-20.3, 1e-9, 1 + 2**-30, 1e4, 1e15]),
    "tgamma": (mp.gamma, [-20.3, 1e-9, 150]),
    "digamma": (mp.digamma, [-20.3, 1e-9, 1e12]),
    "polygamma_3": (lambda x: mp.polygamma(3, x), [-2.3, 1e-6, 1e6]),
    "bessel_i0": (lambda x: mp.besseli(0, x), [-600, 1e-9, 30]),
    "bessel_i1": (lambda x: mp.besseli(1, x), [-600, 1e-9, 30]),
    "bessel_i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), BESSEL),
    "bessel_i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), BESSEL),
    "bessel_k_0": (lambda x: mp.besselk(0, x), K_POINTS),
    "bessel_k_2.5": (lambda x: mp.besselk(2.5, x), K_POINTS),
    "bessel_ke_1": (lambda x: mp.besselk(1, x) * mp.exp(x), [1e-30, 1e3, 1e9]),
    "bessel_ke_40.5": (lambda x: mp.besselk(40.5, x) * mp.exp(x), [0.1, 40, 1e3]),
    "bessel_k_at_2": (lambda order: mp.besselk(order, 2), [-7.3, 0.001, 30.2]),
    "voigt_narrow": (lambda x: faddeeva(x, 2**-10).real, LINE),
    "voigt_wide": (lambda x: faddeeva(x, 5).real, LINE),
    "voigt_gaussian": (lambda x: mp.exp(-x * x), [3, 9, 20]),
    "voigt_in_width": (lambda y: faddeeva(9, y).real, [1e-3, 1, 1e5]),
    "faddeeva_imag": (lambda x: faddeeva(x, 0.25).imag, LINE),
    "faddeeva_below": (lambda y: faddeeva(2, y).real, [-1, -9]),
}

for name, (function, points) in FUNCTIONS.items():
    mp.mp.dps = 420 if name.startswith(("tanh", "s", "log", "e", "ndtr")) else 90
    for point in points:
        x = mp.mpf(point)
        h = mp.mpf(10) ** -20 * (abs(x) or 1)
        below, value, above = (function(x + k * h) for k in (-1, 0, 1))
        curvature = mp.chop((above - 2 * value + below) / h**2, mp.mpf(10) ** -350)
        numbers = (value, (above - below) / (2 * h), curvature)
        print(name, repr(float(point)), *(repr(float(number)) for number in numbers))
