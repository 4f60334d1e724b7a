"""The program's exit statuses."""

FAILED, BAD_INPUT, UNDECIDED, UNFINISHED, CLOSED_PIPE = 1, 2, 3, 4, 141
