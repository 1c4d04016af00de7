"""Models for the engine, their starts, and the search among starts."""
