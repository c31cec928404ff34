"""Takes cases from first picture to final timing, in processes that can be stopped."""
