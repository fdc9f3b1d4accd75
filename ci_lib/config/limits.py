"""The limits on a configuration. The manual's reference for `ci.yaml` states each of them."""

FILE_BYTES = 1_000_000
# How deep YAML collections may nest, and the parentheses of a label expression.
DEPTH = 30

# A file counts each time that it is included.
INCLUDES = 200
INCLUDE_DEPTH = 10
FRAGMENTS = 200

# These two apply after aliases are expanded, and again after includes, fragments and matrices are.
VALUES = 200_000
TEXT_BYTES = 10_000_000
# The same two, as a message states them.
CONTENT = f"{VALUES:,} values or {TEXT_BYTES // 10**6} MB of text"

# The stages, and the cases of all benchmarks together, are counted after matrices are expanded.
STAGES = 1_000
CASES = 100_000

PARAMETERS = 100
CHOICES = 200
SCHEDULES = 50
SPARSE_FOLDERS = 100
SECRETS = 50
SHARDS = 100

NAME_LENGTH = 64
CELL_LENGTH = 120
# The length of a description, a parameter's default, a label or a condition.
SHORT_TEXT = 2_000
# Linux refuses to start a program with a variable over 128 KiB.
VARIABLE_BYTES = 100_000
CONDITION_TERMS = 200
# The wildcards in one glob.
WILDCARDS = 6
# The size of one piece of text that a Jenkinsfile has to hold.
EMBEDDED_BYTES = 16_000

# How many problems are reported at once.
PROBLEMS = 100
