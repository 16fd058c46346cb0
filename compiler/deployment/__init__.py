"""From a build's programs, and the CPU's work around them, to the board image."""
