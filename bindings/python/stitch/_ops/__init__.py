"""Ops that are built on those of the package: sequences, linear algebra and Fourier transforms."""
