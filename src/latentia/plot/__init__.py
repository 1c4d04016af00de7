"""Plots of fitted models. Each draws on the axes that it is given, and returns them."""

from latentia.plot.contrasts import profiles
from latentia.plot.curves import convergence, selection
from latentia.plot.histogram import density
from latentia.plot.scatter import ellipses, pairs
from latentia.plot.style import colour

__all__ = ["colour", "convergence", "density", "ellipses", "pairs", "profiles", "selection"]
