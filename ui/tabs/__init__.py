"""The tabs under the pictures."""
