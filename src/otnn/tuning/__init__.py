"""Optuna studies. No other package imports Optuna."""
