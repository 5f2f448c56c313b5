"""A module for each command, or for a few that belong together. They parse and show.

Each imports what is heavy inside the command, so that `status` starts at once.
"""
