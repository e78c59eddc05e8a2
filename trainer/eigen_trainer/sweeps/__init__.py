"""Hyperparameter search. One coordinator talks to Optuna; workers only train, and need only the store."""
