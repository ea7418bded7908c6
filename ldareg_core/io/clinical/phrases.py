"""The words under which the literature would speak of a feature, given its description in the records."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

from ldareg_core.checks import check_gensim
from ldareg_core.text.tokenizer import Tokenizer

Phrase = tuple[str, ...]  # words, to be found in any order


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_STOP_WORDS = _words(
    "a an and any as at by due for from in into not of on or other otherwise the to with without"
)
# The wording of classifications, which says nothing about the disease.
_BOILERPLATE = _words(
    "unspecified specified elsewhere classified nos nec site organism mention uncomplicated single episode "
    "native initial encounter nonspecific state total count calculated measured automated functional "
    "absolute status presence insertion placement performance percutaneous approach asymptomatic"
)
_QUALIFIERS = _words(
    "acute chronic subacute severe mild moderate major primary secondary essential benign acquired old pure "
    "paroxysmal persistent recurrent morbid adult obstructive congestive diastolic systolic alcoholic viral "
    "nonrheumatic posthemorrhagic diagnostic continuous invasive open closed whole free direct mellitus "
    "type 1 2 transluminal packed venous"
)
_DOSE_FORMS = _words(
    "tablet tab capsule cap injection solution soln suspension liquid powder gel jelly cream ointment lotion "
    "patch neb inhaler mdi nasal oral rinse flush iv po sl ec xl sr ds er extended immediate delayed release "
    "replacement bag syringe vial iso osmotic sterile human regular"
)
_SALTS = _words(
    "sodium potassium calcium hcl hydrochloride sulfate tartrate succinate citrate bromide fumarate oxalate "
    "propionate gluconate acetate maleate besylate mesylate phosphate"
)
# Alone, these would match prose that is not about the feature.
_VAGUE = _words(
    "blood protein water bands cells cell disease disorder disorders failure pain fall place accidents home "
    "complication type stage care polys appearance smear history use ulcer procedure operation urine "
    "lead vitamin examination infusion count"
)
_SAME = {
    "carcinoma": "cancer",
    "leucocyte": "leukocyte",
    "leucocytes": "leukocyte",
    "haemoglobin": "hemoglobin",
    "pao2": "po2",
    "paco2": "pco2",
    "diabetics": "diabetes",
    "septic": "sepsis",
    "asthmatic": "asthma",
    "anemic": "anemia",
    "kidney": "renal",
    "kidneys": "renal",
    "liver": "hepatic",
    "heart": "cardiac",
    "lung": "pulmonary",
    "ii": "2",
    "hyperpotassemia": "hyperkalemia",
    "hypopotassemia": "hypokalemia",
    "hypoxaemia": "hypoxemia",
    "anaemia": "anemia",
    "asparate": "aspartate",  # as MIMIC spells it
    "atherosclerotic": "atherosclerosis",
    "septicemia": "sepsis",
}
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\]]*\]")
_DOSES = re.compile(r"\d[\d.,/-]*\s*(%|(mg|mcg|gm?|ml|l|meq|mmol|units?)\b)", re.IGNORECASE)
_EXCLUSIONS = re.compile(r"\b(without|except|not)\b.*", re.IGNORECASE)
_CLAUSES = re.compile(r"[,;]|\b(?:with|due to|in|into|for|of other|associated)\b", re.IGNORECASE)
_REWRITES = {
    r"(personal )?history of|long.term +use of|dependence on": "",
    r"malignant neoplasm": "cancer",
    r"white blood cells?|\bwbc\b": "leukocyte",
    r"red (blood )?cells?|\brbc\b": "erythrocyte",
    r"^inr\b|^pt\b": "prothrombin",
    r"^ptt\b": "thromboplastin",
    r"^mcv\b": "corpuscular volume",
    r"^mchc?\b": "corpuscular hemoglobin",
    r"\bhypo-": "hypo",
}
_ALTERNATIVES = re.compile(r"\b(?:and/or|and|or)\b", re.IGNORECASE)
_TOKENIZER = Tokenizer()


@cache
def _stemmer() -> Callable[[str], str]:
    check_gensim("Matching the literature")
    from gensim.parsing.porter import PorterStemmer

    return PorterStemmer().stem


@lru_cache(2**18)
def stem(word: str) -> str:
    return _stemmer()(_SAME.get(word, word))


def literal_phrases(description: str) -> list[Phrase]:
    """The paper's rule: every word but those in brackets, doses and stop words."""
    words = [word for word in _TOKENIZER(_bare(description)) if word not in _STOP_WORDS]
    return [tuple(words)] if words else []


def loose_phrases(description: str, kind: str) -> list[Phrase]:
    """From specific to general: all of it, its main clause, then that without qualifiers."""
    whole = _EXCLUSIONS.sub("", _bare(description))
    for pattern, plain in _REWRITES.items():
        whole = re.sub(pattern, plain, whole, flags=re.IGNORECASE)
    dropped = _STOP_WORDS | _BOILERPLATE | (_DOSE_FORMS if kind == "drug" else frozenset())

    def content(text: str) -> list[str]:
        words = _TOKENIZER(text)  # a closing "a" is no article: hepatitis A
        return [word for word in words if word not in dropped] + ["a"] * (words[-1:] == ["a"])

    head = next((clause for clause in _CLAUSES.split(whole) if content(clause)), "")
    # A test in another fluid is another test.
    wordings = [content(whole), content(whole if kind == "lab" and " in " in whole else head)]
    if kind == "drug":
        wordings.insert(0, [word for n, word in enumerate(wordings[1]) if not (n and word in _SALTS)])
        wordings = wordings[1:] if wordings[0] and wordings[0][0] in (*_SALTS, "magnesium") else wordings
    else:
        for position in range(len(words := wordings[1])):
            wordings.append([word for n, word in enumerate(words) if n > position or word not in _QUALIFIERS])
        if kind == "diagnosis" and all(len(part) == 1 for part in map(content, _ALTERNATIVES.split(head))):
            wordings += [[word] for word in reversed(words)]  # "hyposmolality and/or hyponatremia"
    usable = [
        words
        for words in wordings
        if any(len(word) > 2 or word == "ph" for word in words) and not set(words) <= _VAGUE | _QUALIFIERS
    ]
    return list(dict.fromkeys(tuple(words) for words in usable))


def _bare(description: str) -> str:
    return _DOSES.sub(" ", _BRACKETS.sub(" ", description))
