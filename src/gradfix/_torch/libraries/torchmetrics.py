"""torchmetrics. Metrics that store their inputs, such as AUROC, keep a graph and are left out."""

from __future__ import annotations

from gradfix._torch.libraries.vocabulary import COMPUTES, READER, READS, Does, Library, Model, each

_COUNTING = "Accuracy|Precision|Recall|F1Score|Specificity|ConfusionMatrix|JaccardIndex|CohenKappa"
_SUMMING = Model(Does.READS, call=COMPUTES, methods=each("update compute reset", READS))

LIBRARY: Library = {
    rf"(classification\.)?(Binary|Multiclass|Multilabel)?({_COUNTING})": READER,
    r"(regression\.)?Mean(Squared|Absolute)Error": _SUMMING,
    r"(aggregation\.)?(Mean|Sum)Metric": _SUMMING,
    r"functional\.(classification\.)?(binary_|multiclass_|multilabel_)?"
    r"(accuracy|precision|recall|f1_score|confusion_matrix|jaccard_index)": READS,
    r"functional\.(regression\.)?mean_(squared|absolute)_error": COMPUTES,
}
