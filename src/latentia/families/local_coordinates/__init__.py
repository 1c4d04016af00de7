"""Local coordinates for each family's parameters, with the gradient of Q in them.

Standard errors move the parameters a little along each coordinate. Here those moves obey every
constraint, leave alone what is fixed or on the boundary, and have no units.
"""
