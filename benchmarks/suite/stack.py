"""The stack's own work: its trees, their constructed columns, and a regressor's distribution."""

from .common import SCALES, Timed, generated, on_any_commit


class Stack(Timed):
    params = SCALES
    param_names = ["scale"]

    @on_any_commit
    def setup(self, scale: int) -> None:
        from esl11bench import StackedRegressor

        self.X, classes = generated(300 * scale, 10, 1.0, 20)
        self.y = classes + self.X[:, 0] / 10
        self.model = StackedRegressor(["boosting", "forest"], n_folds=2, random_state=0).fit(self.X, self.y)

    def time_fit(self, _: int) -> None:
        self.model.fit(self.X, self.y)

    def time_intervals(self, _: int) -> None:
        self.model.predict_interval(self.X)
