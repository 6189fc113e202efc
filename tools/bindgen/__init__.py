"""Writes l0py/raw/_generated from the Level Zero headers: `python -m tools.bindgen INCLUDE_FOLDER`."""
