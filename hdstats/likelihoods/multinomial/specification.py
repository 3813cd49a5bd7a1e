"""The model of `hdstats.multinomial`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hdstats.design import Design, listing, quote
from hdstats.engine import Fit, Sample
from hdstats.engine.stacked import StackedSample
from hdstats.families import Family
from hdstats.likelihoods.multinomial.likelihood import MultinomialLikelihood
from hdstats.likelihoods.multinomial.response import Classes, NominalCoding
from hdstats.likelihoods.specification import Description, Specification

MULTINOMIAL = Family("multinomial")
_RARE = 5


@dataclass(frozen=True, kw_only=True)
class MultinomialSpecification(Specification[MultinomialLikelihood]):
    family: Family = MULTINOMIAL
    reference: Any = None

    @property
    def response_coding(self) -> NominalCoding:
        return NominalCoding(self.reference)

    def likelihood(self, sample: Sample, design: Design) -> MultinomialLikelihood:
        if design.random:
            raise ValueError(
                "hd.multinomial takes no random effects. Remove the term with |, and pass each row's subject as "
                "cluster= to the tests and as groups= to cross-validation. Or compare two classes by hd.glmm."
            )
        if design.offset is not None:
            raise ValueError("hd.multinomial takes no offset or exposure, since each class would need its own.")
        return MultinomialLikelihood(StackedSample.of(sample))

    def outcome(self, likelihood: MultinomialLikelihood, fit: Fit) -> Classes:
        return likelihood.response.classes

    def describe(self, likelihood: MultinomialLikelihood, fit: Fit, scale: float) -> Description:
        classes, sample = likelihood.response.classes, likelihood.sample
        counts = np.bincount(sample.y.astype(np.intp), sample.freq_weights, len(classes.levels))
        sizes = listing([f"{level} ({count:.0f})" for level, count in zip(classes.levels, counts, strict=True)], 6)
        reference, notes = classes.levels[classes.reference], []
        if rare := [level for level, count in zip(classes.levels, counts, strict=True) if count < _RARE]:
            notes.append(f"Classes with fewer than {_RARE} rows, whose coefficients say little: {quote(rare)}.")
        units = f"Coefficients are log odds of each class against {reference}, in the data's own units."
        facts = (("Classes", sizes), ("Reference", str(reference)))
        return Description("Multinomial logit model", facts, notes=tuple(notes), units=units)
