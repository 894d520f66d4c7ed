"""Choosing labels: the vote and its regression, the estimator, evaluation and the audit."""
