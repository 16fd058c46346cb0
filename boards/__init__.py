"""Boards, and the default architecture of each."""
