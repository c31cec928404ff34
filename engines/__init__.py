"""The core types, the three engines and the filters. Importing this package loads nothing."""
