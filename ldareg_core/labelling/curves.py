"""What a learning curve says about labelling more."""

import numpy as np
import pandas as pd

_WORTHWHILE = 1.0  # points, from twice the labels
_ENOUGH = 50  # labels; before that, a flat curve may be one that has not yet started


def advice(curve: pd.Series, measure: str) -> str:
    """`curve` has a score for each number of labels. Its slope is taken over the last two doublings."""
    if len(curve) < 2 or (n_labels := curve.index[-1]) < _ENOUGH:
        return "There are too few labels to tell what more of them would bring."
    last = curve[curve.index >= min(n_labels / 4.5, curve.index[-2])]
    gain = 100 * np.polyfit(np.log2(last.index.to_numpy(float)), last.to_numpy(float), 1)[0]
    if gain < _WORTHWHILE:
        return (
            f"The curve has flattened: twice the labels added under 1 point of {measure}. More would "
            "mainly narrow the intervals."
        )
    return (
        f"Twice the labels have lately added about {gain:.0f} point{'s' * (round(gain) != 1)} of "
        f"{measure}, so more are likely to help."
    )
