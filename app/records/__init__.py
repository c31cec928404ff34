"""Results as they are kept and shared: the JSON format, plots of it, and exports."""
