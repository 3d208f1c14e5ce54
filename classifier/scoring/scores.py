"""The verdicts on some messages, and how each stage moved them."""

from typing import NamedTuple

from classifier.labels import Evidence
from classifier.scoring.stages import ByLessons, Mail, Stage
from classifier.scoring.verdict import Verdict


class Step(NamedTuple):
    stage: Stage
    before: list[float]
    after: list[float]


class Scores(NamedTuple):
    mail: Mail
    steps: list[Step]  # the model's first
    verdicts: list[Verdict]
    threshold: float  # the one that they were judged by: a user may have their own

    def evidence(self, row: int) -> list[Evidence]:
        """Terms that add up to the log odds."""
        one = self.mail.only(row)
        return [term for step in self.steps for term in step.stage.evidence(step.before[row], one)]

    def after_the_model(self, row: int) -> list[Evidence]:
        """In brief, and quickly: all that lessons add is one term."""
        terms = []
        for stage, before, after in self.steps[1:]:
            if after[row] == before[row]:
                continue
            if isinstance(stage, ByLessons):
                terms.append(Evidence(stage.whose, "lessons", after[row] - before[row]))
            else:
                terms += stage.evidence(before[row], self.mail.only(row))
        return terms
