"""The rules for checking, cropping and timing, as functions that need no clock or process."""
