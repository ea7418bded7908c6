"""What each term and column of a report means."""

from ldareg_core.workflow.outcome import Outcome

_COMMON = {
    "row": "The row's number in the spreadsheet, where the header counts as a row.",
    "low, high": "The ends of a 95% interval: the range in which the true value very likely lies.",
    "points": "Hundredths of a score. From 0.80 to 0.83 is 3 points.",
    "corpus": "The texts that the topics were learned from. They need no labels.",
    "sentence encoder": "A pretrained network that knows which texts mean similar things.",
    "cross-validated, folds": (
        "The labelled texts are split into parts, the folds. Each is predicted from the others."
    ),
    "TF-IDF": "The usual first choice: a tuned linear model on weighted word counts.",
    "pick": "In to_label.csv. A “random” row measures the model. A “chosen” one only teaches it.",
    "order, key": "In to_label.csv. They identify a row and its round, so leave them as they are.",
}
_CLASSES = {
    "accuracy": "The share of texts that get the right label, from 0 to 1.",
    "precision": "Of the texts that the model gives a label, the share that do have it.",
    "recall": "Of the texts that have a label, the share that the model finds.",
    "F1, macro F1": "One number from 0 to 1 for both precision and recall, and its mean over the labels.",
    "AUC": (
        "The chance that a text with a label is ranked above one without, as a mean over the labels. 0.5 "
        "is a coin toss, and 1 is perfect."
    ),
    "texts": "How many of the scored texts have the label.",
    "share": (
        "The estimated part of all texts that have the label. Quote this, and not a count of the "
        "predictions, which is biased."
    ),
    "guess, doubt": "In to_label.csv: the model's answer, and how torn it is, from 0 (sure) to 1 (a tie).",
    "suggested, surprise": (
        "In mislabels.csv: the label that is probably right, and the chance that the given one is a "
        "slip, from 0 to 1."
    ),
    "p_…": "In predictions.csv: the probability of each label, from 0 to 1.",
}
_NUMBERS = {
    "correlation": "How closely predicted values follow true ones: 0 is not at all, and 1 is perfectly.",
    "R²": "The share of the values' variance that the model explains.",
    "mean error": "The mean distance between predicted and true values, in the labels' own units.",
    "share": "For measurements, the estimated mean of all texts, in the labels' own units.",
    "low, high in predictions.csv": "The range that holds a text's true value 9 times in 10.",
    "suggested, surprise": (
        "In mislabels.csv: the predicted value, and how many typical errors it lies from the given one."
    ),
}
_THRESHOLDS = {
    "threshold": "A label is given where its probability is above this.",
    "more labels": (
        "How many more random rows to label, before the target can be promised. Blank if no number would do."
    ),
}


def glossary(outcome: Outcome) -> dict[str, str]:
    terms = (
        _COMMON
        | (_NUMBERS if outcome.is_numeric else _CLASSES)
        | (_THRESHOLDS if len(outcome.thresholds) else {})
    )
    if len(outcome.shares_by):
        terms["labelled"] = (
            "How many random labels a group's share rests on. With fewer than two it is blank."
        )
    if "chance" in outcome.to_label:
        terms["chance"] = "In to_label.csv: the probability of the label that is searched for."
    return dict(sorted(terms.items(), key=lambda term: term[0].lower()))
