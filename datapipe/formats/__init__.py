"""Data files: one module for each format, the table of them, and what reading and writing any of them takes."""
