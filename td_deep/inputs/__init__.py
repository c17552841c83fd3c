"""Reading users' files: finite problems and logged datasets."""
