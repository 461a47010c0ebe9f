"""Models by test sets: scores, significance, tables and plots."""
