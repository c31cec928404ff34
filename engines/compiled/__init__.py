"""What the compiled languages share: a file's header comment, its calls and its C source."""
