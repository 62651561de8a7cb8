"""A module for each command, with the function of the same name that `pmae` exports."""
