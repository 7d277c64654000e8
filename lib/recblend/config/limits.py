"""Sizes above which a run is rejected. docs/limits.md gives the reasons."""

MODELS = 50
TABLES = 62
SEGMENTS = 100
K = 10_000
NEGATIVES = 10_000
LIST_LENGTH = 10_000_000
GLOBAL_LIST_LENGTH = 10_000
COPELAND_CANDIDATES = 5_000
CATALOG = 20_000_000
GRID_POINTS = 200_000
TUNE_DEPTH = 1_000
#: Trees reject a run with this many times fewer or more users than they were tuned with, and one
#: whose user count has fallen below MIN_TREE_USERS.
USER_DECREASE_FACTOR = 10
USER_INCREASE_FACTOR = 100
MIN_TREE_USERS = 100
#: One row of delimited text, including any line breaks inside its quotes.
LINE_BYTES = 16_000_000
TEXT_COLUMNS = 20_000
JSON_NESTING = 32
RECIPE_BYTES = 4_000_000
RECIPE_NESTING = 12
