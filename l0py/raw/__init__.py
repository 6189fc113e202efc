"""The Level Zero C API, one to one: `from l0py.raw import ze, zes, zet, zer`.

This layer is as unsafe as C. A wrong handle, address or size can crash the process or corrupt its memory.
"""
