"""A finite problem that a user wrote down."""

from dataclasses import dataclass

from td_deep.core.errors import InputError
from td_deep.core.model import FiniteModel
from td_deep.inputs.problem_file import read_problem
from td_deep.inputs.reading import reading
from td_deep.problems.base import FiniteProblem
from td_deep.problems.endings import steps_to_end


@dataclass(frozen=True)
class ProblemFile(FiniteProblem):
    path: str | None = None

    def model(self) -> FiniteModel:
        if not self.path:
            raise InputError("problem.path: problem=file needs the path of a YAML, JSON or .npz file")
        model = read_problem(self.path)
        if model.gamma == 1:
            with reading(self.path):
                steps_to_end(model, model.target_policy)
        return model
