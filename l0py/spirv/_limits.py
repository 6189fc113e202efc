"""Upper limits on what a module may contain. docs/spirv.md lists them.

They are far above what compilers emit. They bound the number of Python objects that reading a module creates,
and the depth to which a driver's compiler recurses.
"""

IDS = 1 << 26
INSTRUCTIONS = 1 << 24
KERNELS = 1 << 16
LOCAL_VARIABLES = 1 << 16
NAMED_CONSTANTS = 1 << 12
DECLARATIONS = 500_000
REFERENCES = 4_000_000

TYPE_NESTING = 255
CONSTANT_NESTING = 1024
CALL_DEPTH = 1024

PARAMETER_SIZE = 1 << 20
ALL_PARAMETERS_SIZE = 64 << 20
VARIABLE_SIZE = 4 << 30
