"""Plots of fitted models. Each draws on the axes that it is given, and returns them."""

from latentia.plot.contrasts import profiles
from latentia.plot.curves import convergence, selection
from latentia.plot.histogram import density
from latentia.plot.movie import animation
from latentia.plot.scatter import ellipses, pairs
from latentia.plot.style import colour
from latentia.plot.timeline import regimes

__all__ = [
    "animation",
    "colour",
    "convergence",
    "density",
    "ellipses",
    "pairs",
    "profiles",
    "regimes",
    "selection",
]
