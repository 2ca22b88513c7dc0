"""Prints faddeeva.txt: x, y, and both parts of w(x + iy) and of its first two derivatives."""

import mpmath as mp

mp.mp.dps = 300

# On and between the nodes of both grids, and on both sides of each change of method.
ACROSS = [0, 1e-9, 0.125, 0.25, -0.5, 0.874, 1.7, -3.375, 5.2, 6.75, 7.99, 8.01, -13, 30.1, 1e7]
UP = [-2, -1e-9, 0, 1e-9, 2e-6, 0.01, 0.7, 3, 6.2, 6.3, 9, 1e4]

for x in ACROSS:
    for y in UP:
        z = mp.mpc(x, y)
        w = [mp.exp(-z * z) * mp.erfc(-1j * z)]
        w.append(2j / mp.sqrt(mp.pi) - 2 * z * w[0])
        w.append(-2 * (w[0] + z * w[1]))
        print(x, y, *(repr(float(part)) for d in w for part in (d.real, d.imag)))
