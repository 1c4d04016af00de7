"""Exponentials and logarithms of vectors, good to a few units in the last place."""

import math

from latentia.kernels.compiler import inline
from latentia.kernels.simd import Vector, from_exponent, into_exponent, select

_BIAS = 2.0**52 + 1023  # adding it rounds to an integer and leaves an exponent in the low bits
_LN2 = math.log(2)
_LN2_HIGH = 0.693145751953125  # short enough to multiply an exponent exactly
_LN2_LOW = 1.4286068203094173e-06
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
_EXP_HEAD = (1 / math.factorial(12), 1 / math.factorial(11))
_LOG_SERIES = tuple(2 / power for power in range(15, 0, -2))


@inline
def exp(x: Vector, cut: float) -> Vector:
    """e to the `x`, or 0 where `x` is below `cut`, which must be above -708."""
    biased = x * (1 / _LN2) + _BIAS
    twos = biased - _BIAS
    rest = x - twos * _LN2_HIGH - twos * _LN2_LOW
    series = rest * _EXP_HEAD[0] + _EXP_HEAD[1]
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return select(x < cut, 0.0, series * into_exponent(biased))


@inline
def split(x: Vector) -> tuple[Vector, Vector]:
    """Write a positive `x` as a number near 1 times a power of two; return both."""
    twos = from_exponent(x * math.sqrt(2)) - _BIAS
    return x * into_exponent(_BIAS - twos), twos


@inline
def log(x: Vector, twos: Vector) -> Vector:
    """The logarithm of ``x * 2**twos``; minus infinity unless `x` is positive."""
    near_one, more = split(x)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square = ratio * ratio
    series = square * (2 / 19) + 2 / 17
    for coefficient in _LOG_SERIES:
        series = series * square + coefficient
    return select(x > 0.0, series * ratio + (twos + more) * _LN2, -math.inf)
