"""The whole round, which bounds the rate of disagreement among all its unlabelled tasks."""
