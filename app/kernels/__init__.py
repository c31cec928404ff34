"""Loading, making and stressing the user's kernels, from a process that never runs them."""
