"""The syntax of formulas, which effects and utilities share."""
