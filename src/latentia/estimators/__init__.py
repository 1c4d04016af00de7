"""The scikit-learn classes. They translate arguments and attributes; the models do the work."""
