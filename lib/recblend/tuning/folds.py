"""Folds: the parts of the tuning data that are held out one at a time."""

from dataclasses import dataclass

#: Fold indices in ascending order.
FoldSet = tuple[int, ...]


@dataclass(frozen=True)
class Folds:
    """The first window's users are hashed into several folds. Each later window is one more."""

    window_count: int = 1

    @property
    def user_fold_count(self) -> int:
        """The number of folds of the first window, which matter less if later windows follow."""
        return 5 if self.window_count == 1 else 3

    @property
    def all(self) -> FoldSet:
        """Every fold."""
        return tuple(range(self.user_fold_count + self.window_count - 1))

    @property
    def last_window(self) -> FoldSet:
        """The folds that decide the verdict."""
        return self.get_window_folds(self.window_count - 1)

    def get_window_folds(self, window_index: int) -> FoldSet:
        """Return the folds of one window."""
        if window_index == 0:
            return tuple(range(self.user_fold_count))
        return (self.user_fold_count + window_index - 1,)

    def get_training_folds(self, held_out: int | None, within: FoldSet | None = None) -> FoldSet:
        """Return the folds that a blend may learn from if it is scored on `held_out`.

        Those are the other folds of the first window, or all earlier windows. None holds out
        nothing. The result is limited to the folds `within`.
        """
        folds = self.all if within is None else within
        if held_out is None:
            return folds
        end = max(held_out, self.user_fold_count)
        return tuple(fold for fold in folds if fold < end and fold != held_out)

    def get_validation_folds(self, folds: FoldSet) -> FoldSet:
        """Return those of `folds` that blends are compared on: later windows, if there are any."""
        return tuple(fold for fold in folds if fold >= self.user_fold_count) or folds
