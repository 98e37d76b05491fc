"""Regression trees with constant or linear leaves, as pure functions of fixed-size arrays."""

from mimic_jax.lazy import lazy_names

_HOMES = {
    "Sparsity": "sparse:",
    "Tree": "structure:",
    "binned_variance": "binned:",
    "collapse": "edit:",
    "empty": "edit:",
    "find_leaves": "routing:",
    "fit": "grow:",
    "linear_fit": "splits:",
    "links": "links",
    "merge_alike": "merge:",
    "predict": "bulk:",
    "prune": "pruning:",
    "record_rows": "leaves:",
    "refit": "grow:",
    "ridge_leaves": "leaves:",
    "score_splits": "variance:",
    "sgd_leaves": "sgd:",
    "split": "edit:",
    "split_leaves": "expand:",
    "weighted_variance": "variance:",
}

__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
