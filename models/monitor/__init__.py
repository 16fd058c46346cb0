"""Follows the defects of a running conveyor belt, from camera frames to logged events."""
