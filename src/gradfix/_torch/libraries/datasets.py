"""Hugging Face's datasets and evaluate, which store what they are given as Arrow tables."""

from __future__ import annotations

from gradfix._torch.libraries.vocabulary import READER, READS, Library

DATASETS: Library = {
    r"load_dataset|load_from_disk|concatenate_datasets|interleave_datasets": READS,
    r"Dataset\.from_\w+|DatasetDict": READS,
    r"(utils\.)?logging\.\w+": READER,
}
EVALUATE: Library = {"load": READER}
